package dispatch

import (
	"math"
	"time"

	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/listener/internal/schedule"
)

// While calls take microseconds, reading the clock would be a tenth of their cost, so a worker does it only for
// one in callsPerReading. A call's start may then seem earlier than it was, by at most [schedule.TimeSlice].
const callsPerReading = 16

// A Call is one call of a handler. It belongs to the worker, which uses it
// again, so the handler copies what it keeps and changes only the outcome.
type Call struct {
	Messages []driver.Ref
	// Retries counts how often the messages have failed at the head of their lane, and LastError is the latest reason.
	Retries   int
	LastError string
	// Began is by [Dispatcher.Now].
	Began   time.Duration
	Outcome schedule.Outcome

	worker   *worker
	reserved schedule.Cursor
	// quick is set if the turn's calls are expected to take microseconds.
	quick bool
}

// beginTurn prepares the first call of a turn that has just been taken.
func (w *worker) beginTurn(now time.Duration, quick bool) {
	t, c := &w.turn, &w.call
	clear(c.Messages)
	*c = Call{
		Messages: append(c.Messages[:0], t.Messages...), Retries: t.Retries, LastError: t.LastError, Began: now,
		worker: w, reserved: c.reserved, quick: quick,
	}
	c.reserved.Reset(t)
	w.unbooked.Store(0)
}

// Left is the most calls that follow in the turn.
func (c *Call) Left() int { return c.reserved.Left() }

// Next makes c the turn's next call. It returns false, and the turn is over, if there is none or c has an outcome.
func (c *Call) Next() (began bool) {
	switch w := c.worker; {
	case c.Left() == 0 || c.Outcome.Results != nil || w.queue.hasEnded():
	case c.quick && c.Left()%callsPerReading != 0:
		began = w.unbooked.Add(1) > 0
	default:
		began = w.beginTimedCall()
	}
	if began {
		c.Messages[0] = c.reserved.Next()
	}
	return began
}

// beginTimedCall begins a reserved call, unless they have been revoked, and books all the time since the last reading.
func (w *worker) beginTimedCall() bool {
	now := w.dispatcher.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.unbooked.Load() < 0 {
		return false
	}
	w.catchUp(false)
	w.book(1, now-w.call.Began)
	w.call.Began = now
	return true
}

// catchUp brings the turn and the counts up to the worker's current call, which may be made the turn's last.
// The caller holds the locks for that.
func (w *worker) catchUp(last bool) {
	if w.unbooked.Load() < 0 {
		return
	}
	var next int32
	if last {
		next = math.MinInt32
	}
	if calls := w.unbooked.Swap(next); calls > 0 {
		w.book(int(calls), 0)
	}
}

// book counts calls that have succeeded and were followed by others.
func (w *worker) book(calls int, each time.Duration) {
	w.turn.Advance(calls)
	w.calls.OK += uint64(calls)
	w.calls.Times.Add(each, uint64(calls))
	w.logged = false
}
