package dispatch

import (
	"context"
	"time"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/loglimit"
	"github.com/fxmq/fxmq/listener/internal/schedule"
)

// evictAfter is how long a keyed queue's window may stay full of messages that cannot run.
const evictAfter = 10 * time.Millisecond

// A Source is where a [Queue]'s messages come from, and what is done with them.
type Source interface {
	Name() mq.TopicQueue
	// Handle makes a turn's calls, for as long as [Call.Next] finds another. It sets
	// the outcome of each unless all went well. It may end its goroutine.
	Handle(call *Call)
	// Reload reads evicted messages again: all that still exist, or else at least the first.
	Reload(offsets []int64, all bool) (driver.Blocks, error)
	// Finish is told of offsets that need no more handling. It must neither wait nor keep the list.
	Finish(offsets driver.Ranges)
}

// A Queue buffers one source's messages. Only one goroutine at a time may call its methods.
type Queue struct {
	dispatcher *Dispatcher
	source     Source
	held       context.Context

	// The dispatcher's lock guards the rest.
	messages schedule.Queue
	parked   map[*schedule.Lane]*time.Timer
	// awaited is what the queue's goroutine waits for, and wakeUp tells it that this holds.
	awaited func() bool
	wakeUp  chan struct{}
	// stalledUntil is the dispatcher's count of settled turns that shows a worker to have come free since a take-back.
	stalledUntil uint64
	// pauses is nil until the queue has reached its limit.
	pauses *loglimit.Logger
}

// Open returns an empty queue, which must be closed. Once held has ended, no handler starts on its messages.
func (d *Dispatcher) Open(held context.Context, source Source) *Queue {
	q := &Queue{dispatcher: d, source: source, held: held}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queues[&q.messages] = q
	return q
}

// Add takes over a pull's messages.
func (q *Queue) Add(blocks driver.Blocks) {
	d := q.dispatcher
	d.mu.Lock()
	defer d.mu.Unlock()
	d.scheduler.Add(&q.messages, blocks)
	d.rebudget()
	d.startWorker()
}

// Close forgets the messages that have not reached a handler. It returns true once the
// others have left theirs, or false when ctx ends. It may be called again to wait on.
func (q *Queue) Close(ctx context.Context) (drained bool) {
	d := q.dispatcher
	d.mu.Lock()
	defer d.mu.Unlock()
	q.drop()
	q.await(ctx, nil, func() bool { return q.messages.Calls() == 0 })
	delete(d.queues, &q.messages)
	return q.messages.Calls() == 0
}

// AwaitDemand returns when the queue's window is half empty, or ctx ends. If
// slow keys keep it full while others could be handled, their messages are evicted.
func (q *Queue) AwaitDemand(ctx context.Context) {
	d, s := q.dispatcher, q.dispatcher.scheduler
	d.mu.Lock()
	defer d.mu.Unlock()
	hasDemand := func() bool { return s.HasDemand(&q.messages) }
	if d.config.Schedule.Order != schedule.ByKey {
		q.await(ctx, nil, hasDemand)
		return
	}
	if s.AtLimit(&q.messages) {
		q.logPause()
		q.await(ctx, nil, func() bool { return !s.AtLimit(&q.messages) })
	}
	if !hasDemand() {
		q.await(ctx, time.After(evictAfter), hasDemand)
	}
	starves := func() bool { return q.messages.Blocked() && q.messages.Calls() < d.config.Concurrency }
	for !hasDemand() && ctx.Err() == nil {
		q.await(ctx, nil, func() bool { return hasDemand() || starves() })
		if q.revoke(); !hasDemand() && starves() {
			s.MakeRoom(&q.messages)
			d.offerRoom()
		}
	}
}

func (q *Queue) logPause() {
	const text = "a queue is paused: too many messages wait behind their keys"
	logger := q.dispatcher.config.Logger
	if q.pauses == nil {
		q.pauses = loglimit.New(logger, 1, time.Minute)
	}
	if q.pauses.Allow(text) {
		q.revoke()
		line := q.messages.LongestLine()
		logger.Error(text, "queue", q.source.Name(), "waiting", schedule.MaxHeld, "key", line.Key, "offset", line.Offset, "behind", line.Behind)
	}
}

// AwaitRoom returns once the consumer as a whole has room, or ctx has ended.
func (q *Queue) AwaitRoom(ctx context.Context) {
	d := q.dispatcher
	d.mu.Lock()
	defer d.mu.Unlock()
	d.rebudget()
	for !d.hasRoom() && ctx.Err() == nil {
		room := d.room.Next()
		d.mu.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
		}
		d.mu.Lock()
	}
}

// Space returns what fits in the queue's window.
func (q *Queue) Space() (messages, bytes int) {
	d := q.dispatcher
	d.mu.Lock()
	defer d.mu.Unlock()
	d.rebudget()
	space := d.scheduler.Space(&q.messages)
	return space.Messages, space.Bytes
}

// hasRoom reports whether a pull may begin: there is memory for it, or a worker that would otherwise have nothing to do.
func (d *Dispatcher) hasRoom() bool { return !d.scheduler.Full() || d.mayStartWorker() && !d.hasWork() }

func (d *Dispatcher) offerRoom() {
	if d.rebudget(); d.hasRoom() {
		d.room.Fire()
	}
}

// await unlocks the dispatcher until a condition holds, the timeout comes or ctx ends.
func (q *Queue) await(ctx context.Context, timeout <-chan time.Time, holds func() bool) {
	for timedOut := false; !holds() && !timedOut && ctx.Err() == nil; q.awaited, q.wakeUp = nil, nil {
		wakeUp := make(chan struct{}) // which thousands of queues would otherwise keep
		q.awaited, q.wakeUp = holds, wakeUp
		q.dispatcher.mu.Unlock()
		select {
		case <-wakeUp:
		case <-timeout:
			timedOut = true
		case <-ctx.Done():
		}
		q.dispatcher.mu.Lock()
	}
}

// changed follows each change to the queue's messages, and wakes whoever has waited for it.
func (q *Queue) changed() {
	if q.awaited != nil && q.awaited() {
		q.awaited = nil
		close(q.wakeUp)
	}
	q.dispatcher.offerRoom()
}

func (q *Queue) hasEnded() bool { return q.held.Err() != nil }

// revoke takes back what workers have reserved of the queue.
func (q *Queue) revoke() {
	q.dispatcher.revokeIf(func(w *worker) bool { return w.queue == q })
	q.dispatcher.startWorker()
}

func (q *Queue) drop() {
	q.dispatcher.revokeIf(func(w *worker) bool { return w.queue == q })
	q.dispatcher.scheduler.Drop(&q.messages)
	for _, timer := range q.parked {
		timer.Stop()
	}
	q.changed()
}

// unparkAfter lets a parked lane go on after a wait. It ignores nil.
func (q *Queue) unparkAfter(lane *schedule.Lane, wait time.Duration) {
	if lane == nil {
		return
	}
	if q.parked == nil {
		q.parked = map[*schedule.Lane]*time.Timer{}
	}
	d := q.dispatcher
	q.parked[lane] = time.AfterFunc(wait, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(q.parked, lane)
		d.scheduler.Unpark(lane)
		d.startWorker()
	})
}
