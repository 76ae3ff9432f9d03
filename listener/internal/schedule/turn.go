package schedule

import (
	"slices"
	"time"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

const (
	// TimeSlice is how long a turn may keep messages reserved. After that the caller is to revoke them.
	TimeSlice = 2 * time.Millisecond
	// maxTurnLength is enough calls to make the scheduler's share of each negligible.
	maxTurnLength = 512
	// Only calls of a few microseconds let turns grow to quickTurn.
	quickTurn = 128
)

// A Turn is one worker's share of a queue: the call that it is making, and the
// messages that are reserved for its next calls. The worker goes through those
// with a [Cursor], and [Turn.Advance] follows it. Neither touches anything that other
// turns use. The zero Turn is ready for [Scheduler.Take], and so is one that has been settled.
type Turn struct {
	// Messages are the call's.
	Messages []driver.Ref
	// Retries counts how often they have failed at the head of their lane, and LastError is the latest reason.
	Retries   int
	LastError string
	// Finished collects the offsets that need no more handling. The caller empties it.
	Finished driver.Ranges

	began time.Duration
	// lane is the call's, and firstLane that of the turn's first call.
	lane, firstLane *Lane
	// Of the reserved messages, those before the index started of reserved[next] have been handed out.
	reserved      []reservation
	next, started int
	// full is set if the turn has as many calls as it may, and exclusive if no other worker could make any.
	full, exclusive bool
}

type reservation struct {
	lane *Lane
	span
}

// Key is the ordering key of the call's lane.
func (t *Turn) Key() string { return t.lane.key }

// Began is when the turn was taken.
func (t *Turn) Began() time.Duration { return t.began }

// HasReserved reports whether there is anything to revoke.
func (t *Turn) HasReserved() bool { return len(t.reserved) > 0 }

// Exclusive reports whether the whole turn is in one ordered lane, so that revoking it gives other workers nothing to do.
func (t *Turn) Exclusive() bool { return t.exclusive }

// CallsAreQuick reports whether turns have grown long, which takes calls of a few microseconds.
func (s *Scheduler) CallsAreQuick() bool { return s.turnLength >= quickTurn }

// Take begins a turn. [Scheduler.Next] has returned a queue, and neither a reload nor the rate stands in the way.
func (s *Scheduler) Take(t *Turn, now time.Duration) {
	l := s.ready.pop()
	q, limit := l.queue, s.config.Batch
	t.began, t.lane, t.firstLane, t.Retries, t.LastError, t.full = now, l, l, 0, "", false
	if f := l.failure; f != nil { // a batch is retried as it was
		limit, t.Retries, t.LastError = f.messages, f.retries, f.lastError
	} else if s.config.Rate > 0 {
		limit = max(1, min(limit, int(s.config.Rate)))
	}
	for len(t.Messages) < limit && l.headLoaded() {
		messages := l.cut(limit - len(t.Messages))
		for i := range messages.len() {
			t.Messages = append(t.Messages, messages.at(i))
		}
		s.unload(q, &messages)
	}
	n := len(t.Messages)
	q.waiting, q.inHand, q.calls = q.waiting-n, q.inHand+n, q.calls+1
	l.busy, l.taken, l.takenAt = s.ordered(), true, t.Messages[0].Offset()
	s.pacer.spend(n, now)
	if s.config.Batch == 1 && s.config.Rate == 0 && l.failure == nil {
		s.reserve(t)
	}
	s.offer(l)
}

// reserve fills a turn from its lane and from the queue's lanes that are next in line, evenly.
func (s *Scheduler) reserve(t *Turn) {
	l, q := t.lane, t.lane.queue
	share := max(1, s.turnLength/(q.listed+1))
	left := s.turnLength - 1 - t.reserveFrom(l, share-1)
	for t.exclusive = s.ordered(); left > 0; t.exclusive = false {
		if l = s.ready.first; l == nil || l.queue != q || l.failure != nil || !l.headLoaded() {
			break
		}
		s.ready.pop().busy = true
		left -= t.reserveFrom(l, min(share, left))
	}
	t.full = left == 0
}

func (t *Turn) reserveFrom(l *Lane, limit int) (n int) {
	for n < limit && l.headLoaded() {
		messages := l.cut(limit - n)
		t.reserved = append(t.reserved, reservation{l, messages})
		n += messages.len()
	}
	return n
}

// Advance books so many calls as having succeeded, each of which was followed by one for the next reserved message.
func (t *Turn) Advance(calls int) {
	for calls > 0 {
		r := &t.reserved[t.next]
		n, first := min(calls, r.len()-t.started), r.at(t.started).Offset()
		t.finish(t.Messages[0].Offset(), 1)
		t.finish(first, n-1)
		t.lane, t.Messages[0], calls = r.lane, r.at(t.started+n-1), calls-n
		if t.started += n; t.started == r.len() {
			t.next, t.started = t.next+1, 0
		}
	}
}

func (t *Turn) finish(offset int64, messages int) {
	if n := len(t.Finished); n > 0 && t.Finished[n-1].To == offset {
		t.Finished[n-1].To += int64(messages)
	} else {
		t.Finished.Add(mq.Range{From: offset, To: offset + int64(messages)})
	}
}

// Revoke leaves a turn only the call that it is making. It books the calls
// before that one, and gives the other reserved messages back to their lanes.
func (s *Scheduler) Revoke(t *Turn) {
	if !t.HasReserved() {
		return
	}
	q, handedOut, unused := t.lane.queue, t.reserved[:t.next], t.reserved[t.next:]
	for i := range handedOut {
		q.waiting -= handedOut[i].len()
		s.unload(q, &handedOut[i].span)
	}
	if t.started > 0 {
		part := unused[0].cut(t.started)
		q.waiting -= part.len()
		s.unload(q, &part)
	}
	t.firstLane.taken = false
	t.lane.taken, t.lane.takenAt = true, t.Messages[0].Offset()

	for _, r := range slices.Backward(unused) {
		if r.lane.pushFront(r.span); r.lane != t.lane {
			r.lane.busy = false
		}
		if !r.lane.busy && !r.lane.listed {
			s.ready.pushFront(r.lane)
		}
	}
	s.leave(t, t.firstLane)
	for _, r := range handedOut {
		s.leave(t, r.lane)
	}
	clear(t.reserved)
	t.reserved, t.next, t.started, t.firstLane, t.full = t.reserved[:0], 0, 0, t.lane, false
}

// leave lets other workers have a lane that a turn has gone past.
func (s *Scheduler) leave(t *Turn, l *Lane) {
	if l.busy && l != t.lane {
		l.busy = false
		s.offer(l)
	}
}

// Preempt revokes a turn that has outlasted its time slice or that keeps work from a free worker, and makes later turns shorter.
func (s *Scheduler) Preempt(t *Turn) {
	s.Revoke(t)
	s.turnLength = max(1, s.turnLength/2)
}

// A Result is what a call made of one message.
type Result uint8

// The results. All but Failed finish the message.
const (
	Acknowledged Result = iota
	// SentBack is for a message that the broker will bring again.
	SentBack
	DeadLettered
	// Failed leaves an ordered lane's message at its head, and any other to the queue's next holder.
	Failed
)

// An Outcome is how a call ended. The zero Outcome acknowledges all its messages.
type Outcome struct {
	// Results are those of the first messages. An ordered lane gets the others back untried.
	Results []Result
	// Error is why messages failed, and Backoff how long their ordered lane is to stay parked.
	Error   string
	Backoff time.Duration
}

// Settle ends a turn with the outcome of its call. If that parks a lane, it
// returns the lane, which the caller is to unpark after the outcome's backoff.
func (s *Scheduler) Settle(t *Turn, outcome Outcome, now time.Duration) (parked *Lane) {
	switch took := now - t.began; {
	case took >= TimeSlice:
		s.turnLength = 1
	case took < TimeSlice/4 && t.full:
		s.turnLength = min(2*s.turnLength, maxTurnLength)
	}
	s.Revoke(t)

	l, q := t.lane, t.lane.queue
	tried, finished := len(t.Messages), 0
	if outcome.Results != nil {
		tried = len(outcome.Results)
	}
	for i := range tried {
		if outcome.Results == nil || outcome.Results[i] != Failed {
			t.finish(t.Messages[i].Offset(), 1)
			finished++
		}
	}
	q.inHand, q.calls, l.taken = q.inHand-len(t.Messages), q.calls-1, false
	if s.ordered() {
		parked = s.resume(l, t.Messages[finished:], finished, tried-finished, outcome.Error)
	}
	clear(t.Messages)
	t.Messages = t.Messages[:0]
	return parked
}

// resume gives an ordered lane back what a call has not finished, of which the first ones may have failed.
func (s *Scheduler) resume(l *Lane, unfinished []driver.Ref, finished, failed int, reason string) (parked *Lane) {
	for i := range slices.Backward(unfinished) {
		l.pushFront(span{offset: unfinished[i].Offset(), n: 1})
	}
	l.queue.waiting += len(unfinished)
	if finished > 0 {
		l.failure = nil
	}
	if failed == 0 {
		l.busy = false
		s.offer(l)
		return nil
	}
	retries := 1
	if l.failure != nil {
		retries += l.failure.retries
	}
	l.failure = &failure{messages: failed, retries: retries, lastError: reason}
	return s.park(l)
}
