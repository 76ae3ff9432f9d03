package wire

import (
	"slices"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/packed"
)

// A List is runs of messages as a server sends them to fxmq's client. Each is
//
//	flags | [topic | broker | queue | retries | last error | instance]
//	offset | handle | stored at | properties | body | [count | the messages that follow, as one text]
//
// The three numbers are differences from those of the message before.
type List struct {
	Bytes []byte
	// Count is that of the messages.
	Count int
	// Runs is set for a client that reads [hasMore]. Others get each message by itself.
	Runs bool

	last driver.Parcel
}

// The flags of a run say which optional parts it has. Without an origin, it has that of the one before.
const (
	hasOrigin = 1 << iota
	hasMore
)

// listStep is the most by which a list grows beyond what it needs.
const listStep = 1 << 20

// SizeOf is about the size of the [List] of some messages.
func SizeOf(blocks driver.Blocks) int {
	size := blocks.Size()
	for _, b := range blocks {
		size += b.Len() * (len(b.Origin.Topic) + 64)
	}
	return size
}

// Reset empties the list, and keeps its memory.
func (l *List) Reset() { *l = List{Bytes: l.Bytes[:0]} }

// Add appends a run, and keeps none of its memory.
func (l *List) Add(r driver.Run) {
	if l.Runs {
		l.add(&r.Parcel, r.More)
		return
	}
	for more := true; more; more = r.Next() {
		l.add(&r.Parcel, driver.Batch{})
	}
}

func (l *List) add(p *driver.Parcel, more driver.Batch) {
	b, flagsAt, last := l.Bytes, len(l.Bytes), &l.last
	if size := len(p.Body) + len(more.Bytes); cap(b)-len(b) < size { // append grows by only a quarter, and each step is fresh memory
		b = slices.Grow(b, max(size, min(3*len(b), listStep)))
	}
	b = append(b, 0)
	if o := p.Origin; last.Origin == nil || *last.Origin != *o {
		b[flagsAt], last.Origin = hasOrigin, o.Clone()
		b = packed.AppendNumber(packed.AppendText(packed.AppendText(b, o.Topic), o.Queue.Broker), uint64(o.Queue.ID))
		b = packed.AppendText(packed.AppendText(packed.AppendNumber(b, uint64(o.Retries)), o.LastError), o.Instance)
	}
	b = appendNumbers(b, uint64(p.Offset-last.Offset), uint64(p.Handle-last.Handle), uint64(p.StoredAt-last.StoredAt))
	if b = packed.AppendText(packed.AppendText(b, p.Properties), p.Body); more.Count > 0 {
		b[flagsAt] |= hasMore
		b = packed.AppendText(packed.AppendNumber(b, uint64(more.Count)), more.Bytes)
	}
	last.Offset, last.Handle, last.StoredAt = p.Offset+int64(more.Count), p.Handle+mq.Handle(more.Count), p.StoredAt
	l.Bytes, l.Count = b, l.Count+1+more.Count
}

// readList reads so many of a [List]'s messages, into memory of their own.
func readList(in *packed.Reader, count int) driver.Blocks {
	var own driver.Copier
	for p := (driver.Parcel{Origin: new(driver.Origin)}); count > 0 && !in.Failed; {
		flags := in.Number()
		if flags&hasOrigin != 0 {
			*p.Origin = driver.Origin{
				Topic: in.Text(), Queue: mq.Queue{Broker: in.Text(), ID: int(in.Number())},
				Retries: int(in.Number()), LastError: in.Text(), Instance: in.Text(),
			}
		}
		p.Offset += int64(in.Number())
		p.Handle += mq.Handle(in.Number())
		p.StoredAt += int64(in.Number())
		p.Properties, p.Body = in.Text(), in.Bytes()
		var more driver.Batch
		if flags&hasMore != 0 {
			more = driver.Batch{Count: in.Count(), Bytes: in.Bytes()}
		}
		if in.Failed = in.Failed || more.Count >= count; !in.Failed {
			own.Add(driver.Run{Parcel: p, More: more}, count)
		}
		p.Offset, p.Handle, count = p.Offset+int64(more.Count), p.Handle+mq.Handle(more.Count), count-1-more.Count
	}
	in.Failed = in.Failed || own.Malformed
	return own.Blocks
}
