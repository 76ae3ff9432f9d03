package schedule

import (
	"slices"

	"github.com/fxmq/fxmq/broker/mq/driver"
)

// A lane whose head was evicted is read again this many messages at a time.
const reloadMessages = 32

// evict keeps only the offsets of a lane's spans that begin after its first keep messages.
func (s *Scheduler) evict(l *Lane, keep int) {
	for i := range l.spans.len {
		messages := l.spans.at(i)
		if keep <= 0 && messages.loaded() {
			s.unload(l.queue, messages)
		}
		keep -= messages.len()
	}
}

// MakeRoom evicts messages of q until it has demand, so that other keys can
// pass slow ones. It takes from the long lanes first. The queue's turns must have been revoked.
func (s *Scheduler) MakeRoom(q *Queue) {
	for _, keep := range []int{s.config.Batch + reloadMessages, 0} {
		for _, l := range q.lanes {
			s.evict(l, keep)
		}
		if s.HasDemand(q) {
			return
		}
	}
}

// A Reload asks for the evicted messages at the head of a lane, which waits for
// [Scheduler.Reloaded] or [Scheduler.ReloadFailed].
type Reload struct {
	Key     string
	Offsets []int64
	// All is set for a batch that failed, which is retried whole.
	All bool

	lane *Lane
}

// TakeReload returns nil unless the next turn's first message has to be read
// again before it. [Scheduler.Next] must have returned a queue.
func (s *Scheduler) TakeReload() *Reload {
	if s.ready.first.headLoaded() {
		return nil
	}
	l, limit := s.ready.pop(), s.config.Batch
	l.busy = true
	if l.failure != nil {
		limit = l.failure.messages
	} else if !s.Full() {
		limit = max(limit, reloadMessages)
	}
	r := &Reload{Key: l.key, All: l.failure != nil, lane: l}
	for i := 0; i < l.spans.len && len(r.Offsets) < limit && !l.spans.at(i).loaded(); i++ {
		evicted := l.spans.at(i)
		for n := range min(evicted.len(), limit-len(r.Offsets)) {
			r.Offsets = append(r.Offsets, evicted.offset+int64(n))
		}
	}
	return r
}

// Reloaded takes over the messages that were read. If the first one asked for
// is not among them, it has expired: the lane goes on without it, and Reloaded returns true.
func (s *Scheduler) Reloaded(r *Reload, blocks driver.Blocks) (expired bool) {
	l, q := r.lane, r.lane.queue
	if q.dropped {
		return false
	}
	l.busy = false
	var spans []span
	for m := range blocks.Refs {
		if len(spans) == len(r.Offsets) || m.Offset() != r.Offsets[len(spans)] {
			break
		}
		spans = append(spans, spanOf(m, 1))
	}
	if len(spans) == 0 {
		l.cut(1)
		l.failure = nil
		q.waiting--
		s.offer(l)
		return true
	}

	for range spans {
		l.cut(1)
	}
	for _, loaded := range slices.Backward(spans) {
		s.load(q, loaded)
		l.pushFront(loaded)
	}
	s.ready.pushFront(l)
	return false
}

// ReloadFailed parks the lane, and returns it unless its queue has been dropped.
func (s *Scheduler) ReloadFailed(r *Reload) *Lane { return s.park(r.lane) }
