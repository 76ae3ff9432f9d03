package ledger

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fxmq/fxmq/broker/filter"
	"github.com/fxmq/fxmq/broker/internal/index"
	"github.com/fxmq/fxmq/broker/internal/record"
	"github.com/fxmq/fxmq/broker/internal/state"
	"github.com/fxmq/fxmq/broker/internal/store"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// A pull ends after maxPullSpan bytes of the log, which keeps a topic's queues near each other, so that they share what is
// read from the disk. But a queue with fewer than minSpanned messages in that span is too thin to share, and goes on.
const (
	maxPullSpan = 4 << 20
	minSpanned  = 32
)

// A Pick is the messages that a pull will read. They are chosen inside a view, and read outside it.
type Pick struct {
	// Next is where the pull is to go on.
	Next int64
	// Handed counts the messages that [Ledger.ReadPick] has handed on.
	Handed int

	request  *driver.PullRequest
	selected *filter.Filter
	// rivals take messages that the pull must not pass over.
	rivals []*filter.Filter
	refs   []store.Ref
	// stretches are in order, and each record has at least one.
	stretches       []stretch
	messages, bytes int
	thin            bool
	// redelivered tell how often some of the messages have failed, which their records do not.
	redelivered state.Deferrals
}

// A stretch is offsets within one record, whose own begin at first.
type stretch struct {
	mq.Range
	first int64
}

// Choose replaces the pick by what a request asks for of a queue, before the offset end.
func (p *Pick) Choose(v *View, q *state.Queue, end int64, request *driver.PullRequest, selected *filter.Filter, rivals []*filter.Filter) (err error) {
	*p = Pick{request: request, selected: selected, rivals: rivals, refs: p.refs[:0], stretches: p.stretches[:0]}
	_, c := v.Cursor(record.GroupID(request.Group), record.QueueOf(request.TopicQueue))
	if len(request.Only) > 0 {
		p.Next, err = p.chooseOnly(v, q)
	} else {
		p.Next, err = p.chooseNext(v, q, c, end)
	}
	if c != nil && len(c.Deferred) > 0 {
		p.redelivered = c.Deferred.Redelivered(mq.Range{From: q.Min, To: p.Next})
	}
	return err
}

// chooseNext goes from the request's offset on, and returns where it stopped.
func (p *Pick) chooseNext(v *View, q *state.Queue, c *state.Cursor, limit int64) (next int64, _ error) {
	var done driver.Ranges
	if c != nil && !p.request.Reread {
		done = c.Done
	}
	for next = max(p.request.Offset, q.Min); ; next = q.Holes.Skip(next) {
		if next = done.Gap(next, q.Max).From; q.Holes.At(next) == nil {
			break
		}
	}
	if next >= limit || p.request.MaxMessages <= 0 {
		return next, nil
	}
	limit = wholeFrom(q, next, limit).To
	scanned := 0
	for e, err := range v.index.Scan(index.Entry{List: index.List(q.Serial), Key: uint64(next)}) {
		if err != nil {
			return 0, err
		}
		if e.First() > uint64(next) {
			break
		}
		end := min(int64(e.Key)+1, limit)
		for gap := done.Gap(next, end); gap.From < end && p.mayMatter(e.TagHash); gap = done.Gap(gap.To, end) {
			if reached := p.add(refOf(e), stretch{gap, int64(e.First())}); reached < gap.To {
				return reached, nil
			}
		}
		if next, scanned = end, scanned+1; next == limit || scanned == MaxScan {
			return next, nil
		}
	}
	return 0, errIndexGap
}

// mayMatter reports whether a record with this hash of its tag must be read.
func (p *Pick) mayMatter(tagHash uint32) bool {
	return p.selected.MayMatch(tagHash) || slices.ContainsFunc(p.rivals, func(f *filter.Filter) bool { return f.MayMatch(tagHash) })
}

// chooseOnly takes those of the request's offsets that fit, and returns the offset after them.
func (p *Pick) chooseOnly(v *View, q *state.Queue) (next int64, _ error) {
	for _, offset := range p.request.Only {
		if q.Min <= offset && offset < q.Max && q.Holes.At(offset) == nil {
			place, err := v.Place(q, offset)
			if err != nil || p.add(place.Record, stretch{mq.Range{From: offset, To: offset + 1}, offset - int64(place.Nth)}) == offset {
				return offset, err
			}
		}
		next = offset + 1
	}
	return next, nil
}

// add takes as much of a stretch as fits, and returns where that ends.
func (p *Pick) add(ref store.Ref, s stretch) (reached int64) {
	n := len(p.refs)
	if s.To = s.From + min(s.To-s.From, int64(p.request.MaxMessages-p.messages)); s.To <= s.From {
		return s.From
	}
	if n == 0 || ref != p.refs[n-1] || s.From < p.stretches[len(p.stretches)-1].To {
		far := n > 0 && len(p.request.Only) == 0 && ref.Handle > p.refs[0].Handle+maxPullSpan
		if p.thin = p.thin || far && p.messages < minSpanned; far && !p.thin || n > 0 && p.bytes+int(ref.Size) > p.request.MaxBytes {
			return s.From
		}
		p.refs, p.bytes = append(p.refs, ref), p.bytes+int(ref.Size)
		p.stretches = append(p.stretches, s)
	} else if last := &p.stretches[len(p.stretches)-1]; last.To == s.From {
		last.To = s.To
	} else {
		p.stretches = append(p.stretches, stretch{s.Range, continued})
	}
	p.messages += int(s.To - s.From)
	return s.To
}

// continued stands for the first offset in a stretch that is in the same record as the one before.
const continued = -1

// A Taker gets each run of a pull, in the log's memory. With it, at most so many messages are left.
type Taker func(run driver.Run, left int)

// ReadPick hands on the picked messages that match. It fails with [ErrExpired] if the pick
// is to be made again. If it could read only some, it lowers p.Next, and the next pull meets the error.
func (l *Ledger) ReadPick(p *Pick, take Taker) error {
	if len(p.refs) == 0 {
		return nil
	}
	r := pickReader{Pick: p, rest: p.stretches, left: p.messages, room: p.request.MaxBytes, take: take}
	err := l.Log.Read(p.refs, r.readRecord)
	switch p.Handed = p.messages - r.left; {
	case r.rival != nil && p.Next == p.request.Offset:
		return mq.Refused(fmt.Errorf("offset %d of %v waits for a member of group %v with the selector %v",
			p.Next, p.request.TopicQueue, p.request.Group, r.rival.Selector()))
	case err == nil || errors.Is(err, errNoRoom):
		return nil
	case len(r.rest) < len(p.stretches):
		p.Next = r.rest[0].From
		return nil
	}
	return l.explain(err, record.QueueOf(p.request.TopicQueue), r.rest[0].From)
}

var errNoRoom = errors.New("the pull can take no more")

type pickReader struct {
	*Pick
	take Taker
	rest []stretch
	// So many messages and bytes may follow.
	left, room int
	// rival takes the message at which the pull has stopped.
	rival *filter.Filter

	record record.Message
	origin driver.Origin
	view   mq.Message
}

func (r *pickReader) readRecord(ref store.Ref, body []byte) error {
	if err := r.record.Parse(body); err != nil {
		return err
	}
	run, takesAll := r.record.Run(&r.origin, ref.Handle, r.rest[0].first), r.selected.Selector() == mq.Selector{} && r.redelivered == nil
	for more := true; more; more = len(r.rest) > 0 && r.rest[0].first == continued {
		s := r.rest[0]
		for r.rest = r.rest[1:]; run.Offset < s.From && run.Next(); { //nolint:revive // its condition does the work
		}
		if count := int(s.To - s.From); takesAll && count == 1+run.More.Count && len(body) <= r.room {
			r.hand(run, count, len(body))
		} else if err := r.handEach(&run, s.To); err != nil {
			return err
		}
	}
	return nil
}

// handEach goes through a run one message at a time, up to an offset.
func (r *pickReader) handEach(run *driver.Run, end int64) error {
	for more := true; more; more = run.Offset+1 < end && run.Next() {
		if run.Size() > r.room && r.left < r.messages {
			r.Next = run.Offset
			return errNoRoom
		}
		if r.redelivered != nil {
			r.countFailures(run.Offset)
		}
		if run.View(&r.view); r.selected.Match(&r.view) {
			r.hand(driver.Run{Parcel: run.Parcel}, 1, run.Size())
		} else if i := slices.IndexFunc(r.rivals, func(f *filter.Filter) bool { return f.Match(&r.view) }); i >= 0 {
			r.Next, r.rival = run.Offset, r.rivals[i]
			return errNoRoom
		}
	}
	return nil
}

// countFailures makes the origin that of the current record's message at an offset.
func (r *pickReader) countFailures(offset int64) {
	r.origin.Retries, r.origin.LastError = r.record.Failure.Retries, r.record.Failure.LastError
	if d := r.redelivered.At(offset); d != nil {
		r.origin.Retries, r.origin.LastError = d.Retries, d.Error
	}
}

func (r *pickReader) hand(run driver.Run, messages, bytes int) {
	r.take(run, r.left)
	r.left, r.room = r.left-messages, r.room-bytes
}
