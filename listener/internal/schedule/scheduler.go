// Package schedule decides which of a consumer's fetched messages is handled
// next, and how many it may hold. It has no lock, clock, goroutine or I/O: the
// caller reports what has happened, and is told what to do.
//
// Messages wait in lanes. A worker takes a [Turn], which is one call of the
// handler and, while calls are quick, some more that are reserved for it.
package schedule

import (
	"math"
	"time"

	"github.com/fxmq/fxmq/broker/mq/driver"
)

// An Order says which messages must not be handled at the same time.
type Order int

// The orders.
const (
	Unordered Order = iota
	ByQueue
	ByKey
)

// Config is what a [Scheduler] must know about its listener.
type Config struct {
	Order Order
	// Batch is the most messages in one call.
	Batch int
	// Rate is the most messages per second, or zero for no limit.
	Rate float64
}

// A Scheduler holds a consumer's fetched messages until they are handled.
type Scheduler struct {
	config Config
	// window is how much of one queue may be in memory, and memory how much of all queues is.
	window, memory    Size
	queues, allowance int
	ready             laneList
	pacer             pacer
	// turnLength is how many calls the next turn may have.
	turnLength int
}

// New returns a scheduler without messages, and without a limit on their bytes.
func New(config Config) *Scheduler {
	s := &Scheduler{config: config, pacer: newPacer(config.Rate), turnLength: 1, allowance: math.MaxInt}
	s.SetQueues(1)
	return s
}

func (s *Scheduler) ordered() bool { return s.config.Order != Unordered }

// A Queue is the messages that come from one of the broker's queues. The zero Queue is empty. It must not be copied.
type Queue struct {
	// lanes are for the order by key, and only for the others.
	lanes map[string]*Lane
	only  Lane
	// waiting counts the messages that have not reached a handler, and loaded is those of them that are in memory.
	waiting int
	loaded  Size
	// listed counts the lanes that wait for a worker, calls the handlers that run, and inHand their messages.
	listed, calls, inHand int
	dropped               bool
}

// Calls counts the handlers that run on q's messages.
func (q *Queue) Calls() int { return q.calls }

// Add takes over a pull's messages. Behind a message that is held up, only their offsets are kept.
func (s *Scheduler) Add(q *Queue, blocks driver.Blocks) {
	switch {
	case q.dropped:
	case s.config.Order == ByKey:
		for m := range blocks.Refs {
			s.add(q.lane(m.OrderKey()), spanOf(m, 1))
		}
	default:
		for _, b := range blocks {
			s.add(q.onlyLane(), spanOf(driver.Ref{Block: b}, b.Len()))
		}
	}
}

func (s *Scheduler) add(l *Lane, next span) {
	if s.load(l.queue, next); l.parked || s.config.Order == ByKey && l.len > s.config.Batch && !l.spans.last().loaded() {
		s.unload(l.queue, &next)
	} else if s.config.Order == ByKey && s.lags(l, next) {
		next.block = next.at(0).Alone().Block
	}
	l.pushBack(next)
	l.queue.waiting += next.len()
	s.offer(l)
}

// lags reports whether a key is more than a window behind its next message. That message would then
// outlive its neighbours, and keep their memory alive without its being counted.
func (s *Scheduler) lags(l *Lane, next span) bool {
	if l.len == 0 {
		return false
	}
	lag := int(next.offset - l.spans.at(0).offset)
	return lag > max(s.window.Messages, quickPullMessages) || lag*next.size().Bytes > max(s.window.Bytes, quickPullBytes)
}

// offer lists a lane that has work, and forgets one that is empty.
func (s *Scheduler) offer(l *Lane) {
	switch {
	case l.busy || l.listed || l.queue.dropped:
	case l.len > 0:
		s.ready.pushBack(l)
	case s.config.Order == ByKey:
		l.queue.forget(l, s.queues)
	default:
		l.spans.reset() // or each of thousands of queues would keep an array
	}
}

// Next returns the queue that the next turn comes from, or nil if no message can be handled now.
func (s *Scheduler) Next() *Queue {
	for s.ready.first != nil {
		if q := s.ready.first.queue; !q.dropped {
			return q
		}
		s.ready.pop()
	}
	return nil
}

// Pace returns how long the rate holds the next turn up.
func (s *Scheduler) Pace(now time.Duration) time.Duration { return s.pacer.wait(now) }

// park holds a busy lane up, without a worker and without memory. It returns nil if the lane has been dropped.
func (s *Scheduler) park(l *Lane) *Lane {
	if l.queue.dropped {
		return nil
	}
	s.evict(l, 0)
	l.parked = true
	return l
}

// Unpark lets a parked lane go on.
func (s *Scheduler) Unpark(l *Lane) {
	l.parked, l.busy = false, false
	s.offer(l)
}

// Drop forgets all of q that has not reached a handler, and all that is added
// later. The queue's next holder gets it. Its turns must have been revoked.
func (s *Scheduler) Drop(q *Queue) {
	for _, l := range q.lanes {
		s.evict(l, 0)
	}
	s.evict(&q.only, 0)
	q.dropped, q.lanes = true, nil
}
