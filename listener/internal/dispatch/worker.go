package dispatch

import (
	"slices"
	"sync"
	"time"

	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/stats"
	"github.com/fxmq/fxmq/listener/internal/backoff"
	"github.com/fxmq/fxmq/listener/internal/schedule"
)

// While calls take microseconds, reading the clock would be a tenth of their cost, so a worker does it only for
// one in callsPerReading. A call's start may then seem earlier than it was, by at most [schedule.TimeSlice].
const callsPerReading = 8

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
	// Left is the most calls that follow in the turn.
	Left int

	worker *worker
	// quick is set if the turn's calls are expected to take microseconds.
	quick bool
}

// A worker is a goroutine that takes turns while there are any. Within a turn
// it takes only its own lock, for which nobody contends unless the turn is revoked.
type worker struct {
	dispatcher *Dispatcher
	// The dispatcher's lock guards these two. queue is nil between turns, and placed is set unless the worker has stepped aside.
	queue  *Queue
	placed bool

	// The worker itself uses the rest under either lock, and others under both.
	mu    sync.Mutex
	turn  schedule.Turn
	call  Call
	calls stats.Calls
	// logged is set once the call has been logged as overdue.
	logged bool
}

func (d *Dispatcher) mayStartWorker() bool { return d.placed < d.config.Concurrency && !d.paused }

func (d *Dispatcher) hasWork() bool {
	return d.scheduler.Next() != nil || slices.ContainsFunc(d.reserving, (*worker).hasWorkForOthers)
}

func (w *worker) hasWorkForOthers() bool { return !w.turn.Exclusive() }

// startWorker starts one if it could run. Each starts the next, so that quick handlers need only a few.
func (d *Dispatcher) startWorker() {
	if d.starting || !d.mayStartWorker() || d.rateAlarm.isSet || !d.hasWork() {
		return
	}
	w := &worker{dispatcher: d, placed: true}
	d.workers[w], d.placed, d.starting = struct{}{}, d.placed+1, true
	d.overdueAlarm.set(d.config.OverdueAfter)
	go d.work(w)
}

func (d *Dispatcher) work(w *worker) {
	defer func() {
		if bug := recover(); bug != nil { // ours: the app's are caught earlier
			panic(bug)
		}
		if w.queue != nil { // runtime.Goexit, as in a test's FailNow
			d.mu.Lock()
			d.settle(w, d.Now())
		}
		if delete(d.workers, w); w.placed {
			d.placed--
		}
		add(&d.retired, &w.calls)
		d.startWorker()
		d.offerRoom()
		d.mu.Unlock()
	}()
	now := d.Now()
	d.mu.Lock()
	for d.starting = false; d.take(w, now); d.settle(w, now) {
		source := &w.queue.source
		d.mu.Unlock()
		source.Handle(&w.call)
		now = d.Now()
		d.mu.Lock()
	}
}

// Next makes c the turn's next call. It returns false, and the turn is over, if there is none or c has an outcome.
func (c *Call) Next() bool {
	w, now := c.worker, c.Began
	if c.Left == 0 || c.Outcome.Results != nil || w.queue.hasEnded() {
		return false
	}
	if !c.quick || c.Left%callsPerReading == 0 {
		now = w.dispatcher.Now()
	}
	w.mu.Lock()
	advanced := w.turn.Advance()
	if advanced {
		w.calls.OK++
		w.calls.Times.Add(now-c.Began, 1)
		c.Left, c.Began, w.logged = c.Left-1, now, false
	}
	w.mu.Unlock()
	return advanced
}

// take begins a turn, or returns false if there is no work for now. It may unlock meanwhile.
func (d *Dispatcher) take(w *worker, now time.Duration) bool {
	for w.placed && !d.paused {
		next := d.scheduler.Next()
		if next == nil {
			if !d.steal() {
				return false
			}
			continue
		}
		q := d.queues[next]
		if q.hasEnded() {
			q.drop()
			continue
		}
		if reload := d.scheduler.TakeReload(); reload != nil {
			d.reload(q, reload)
			now = d.Now()
			continue
		}
		if wait := d.scheduler.Pace(now); wait > 0 {
			d.rateAlarm.set(wait)
			return false
		}

		t := &w.turn
		d.scheduler.Take(t, now)
		w.queue, w.logged = q, false
		w.call = Call{
			Messages: t.Messages, Retries: t.Retries, LastError: t.LastError, Began: now, Left: t.Length - 1,
			worker: w, quick: d.scheduler.CallsAreQuick(),
		}
		if t.HasReserved() {
			d.reserving = append(d.reserving, w)
			d.sliceAlarm.set(schedule.TimeSlice)
		}
		d.startWorker()
		q.changed()
		return true
	}
	return false
}

// reload reads the head of a lane again, without the lock.
func (d *Dispatcher) reload(q *Queue, r *schedule.Reload) {
	d.startWorker()
	d.mu.Unlock()
	blocks, err := q.source.Reload(r.Offsets, r.All)
	if err != nil && !q.hasEnded() {
		d.config.Failures.Error("a queue is blocked: it cannot be read", "queue", q.source.Name, "error", err)
	}
	d.mu.Lock()
	if err != nil {
		q.unparkAfter(d.scheduler.ReloadFailed(r), backoff.Broker)
	} else if head := r.Offsets[0]; d.scheduler.Reloaded(r, blocks) {
		d.config.Failures.Error("a held message is gone from its queue", "queue", q.source.Name, "key", r.Key, "offset", head)
		q.source.Finish(driver.Ranges{{From: head, To: head + 1}})
	}
	q.changed()
}

// settle ends a turn with the outcome of its last call.
func (d *Dispatcher) settle(w *worker, now time.Duration) {
	w.count(now)
	d.settled++
	if w.turn.HasReserved() {
		d.unlist(w)
	}
	w.queue.unparkAfter(d.scheduler.Settle(&w.turn, w.call.Outcome, now), w.call.Outcome.Backoff)
	w.report()
	w.queue = nil
}

func (w *worker) count(now time.Duration) {
	w.calls.Times.Add(now-w.call.Began, 1)
	if w.call.Outcome.Results == nil {
		w.calls.OK += uint64(len(w.call.Messages))
	}
	for _, result := range w.call.Outcome.Results {
		switch result {
		case schedule.Acknowledged:
			w.calls.OK++
		case schedule.DeadLettered:
			w.calls.Dead++
		case schedule.SentBack, schedule.Failed:
			w.calls.Retried++
		}
	}
}

// report passes on what the worker's turn has finished.
func (w *worker) report() {
	w.queue.source.Finish(w.turn.Finished)
	w.turn.Finished = w.turn.Finished[:0]
	w.queue.changed()
}
