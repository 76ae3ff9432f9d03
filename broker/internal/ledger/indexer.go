package ledger

import (
	"github.com/cespare/xxhash/v2"

	"github.com/fxmq/fxmq/broker/filter"
	"github.com/fxmq/fxmq/broker/internal/index"
	"github.com/fxmq/fxmq/broker/internal/record"
	"github.com/fxmq/fxmq/broker/internal/state"
	"github.com/fxmq/fxmq/broker/internal/store"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/packed"
)

// A message record has these entries in the index. One entry spans the keys of a whole batch.
//
//	list                       key              handle          tag hash
//	the queue's                offsets          the record's    of the tag
//	timers                     due time         the record's    a timerTag
//	batches                    handles          the record's
//	hash of an id's front      the ids' ends    the record's
//	hash of a topic and a key  time stored      the message's   the message's place in its batch
//
// If a batch has several tags, its queue has an entry for each run of one tag, so that a selector need not read what
// it rejects. Each spans back to the batch's first offset. An offset belongs to the first entry that does not end before it.

// lookups are the part of a record's entries that does not depend on the state.
type lookups struct {
	hashed []index.Entry
	// tagHash is the last message's. earlierTags has the span and the hash of each run before its run.
	tagHash     uint32
	earlierTags []index.Entry
	// bodyBytes and unordered, which says that no message has an ordering key, are found on the way.
	bodyBytes int
	unordered bool
}

// collect makes the entries for ids and business keys, in memory that it appends to room.
func (x *lookups) collect(room []index.Entry, ref store.Ref, v *record.Message) []index.Entry {
	var lastTag, front string
	var mixed bool
	start, ids, nth := len(room), -1, 0 // ids is the index of the entry for front
	x.bodyBytes, x.unordered = 0, true
	for properties, body := range v.Each {
		var h driver.Head
		keys, at := packed.CountAt(properties, h.Read(properties))
		x.bodyBytes, x.unordered = x.bodyBytes+len(body), x.unordered && h.OrderKey == ""
		lastTag, mixed = h.Tag, mixed || nth > 0 && h.Tag != lastTag
		if own, end := splitID(h.ID); ids >= 0 && own == front {
			first, last := min(room[ids].First(), end), max(room[ids].Key, end)
			room[ids].Key, room[ids].Span = last, uint32(last-first)
		} else {
			front, ids, room = own, len(room), append(room, index.Entry{List: idList(own), Key: end, Handle: ref.Handle, Size: ref.Size})
		}
		for range keys {
			var key string
			key, at = packed.TextAt(properties, at)
			room = append(room, index.Entry{
				List: keyList(v.FirstTopic(), key), Key: uint64(v.StoredAt), Handle: ref.Handle + mq.Handle(nth), Size: ref.Size, TagHash: uint32(nth),
			})
		}
		nth++
	}
	end := len(room)
	if mixed {
		room = appendTagRuns(room, v)
	}
	x.hashed, x.earlierTags, x.tagHash = room[start:end], room[end:], filter.HashTag(lastTag)
	return room
}

// appendTagRuns appends an entry for each of a batch's runs of one tag, except the last.
func appendTagRuns(runs []index.Entry, v *record.Message) []index.Entry {
	tag, nth := driver.TagIn(v.Properties), uint32(0)
	for more := v.More; more.Count > 0; nth++ {
		properties, _ := more.Pop()
		if next := driver.TagIn(properties); next != tag {
			runs, tag = append(runs, index.Entry{Span: nth, TagHash: filter.HashTag(tag)}), next
		}
	}
	return runs
}

// addTo indexes a record that is bound for a queue, and has its first offset if it is there now.
func (x *lookups) addTo(to *index.Index, ref store.Ref, v *record.Message, queue state.Serial, offset int64) {
	to.AddHashed(x.hashed)
	e := index.Entry{Handle: ref.Handle, Size: ref.Size, Span: uint32(v.More.Count)}
	if e.Span > 0 {
		e.List, e.Key = index.Batches, uint64(ref.Handle)+uint64(e.Span)
		to.Add(e)
	}
	switch {
	case v.IsTimer():
		e.List, e.Key, e.TagHash = index.Timers, uint64(v.Due), uint32(newTimerTag(queue, v.Level, driver.OrderKeyIn(v.Properties) != ""))
		to.Add(e)
	case offset >= 0:
		for _, run := range x.earlierTags {
			run.List, run.Key, run.Handle, run.Size = index.List(queue), uint64(offset)+uint64(run.Span), ref.Handle, ref.Size
			to.Add(run)
		}
		e.List, e.Key, e.TagHash = index.List(queue), uint64(offset)+uint64(e.Span), x.tagHash
		to.Add(e)
	}
}

// splitID makes neighbours of ids that count up, so that a batch's mostly share one entry.
func splitID(id string) (front string, end uint64) {
	cut := max(0, len(id)-2)
	for _, b := range []byte(id[cut:]) {
		end = end<<8 | uint64(b)
	}
	return id[:cut], end
}

func idList(front string) index.List { return index.Hashed(xxhash.Sum64String(front)) }

func keyList(topic, key string) index.List {
	return index.Hashed(xxhash.Sum64String(topic)*31 + xxhash.Sum64String(key))
}

// refOf returns the record that an entry points at.
func refOf(e *index.Entry) store.Ref {
	if e.List.IsHashed() {
		return store.Ref{Handle: e.Handle - mq.Handle(e.TagHash), Size: e.Size}
	}
	return store.Ref{Handle: e.Handle, Size: e.Size}
}
