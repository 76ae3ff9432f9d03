package dispatch

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/stats"
	"github.com/fxmq/fxmq/listener/internal/backoff"
	"github.com/fxmq/fxmq/listener/internal/schedule"
)

// A worker is a goroutine that takes turns while there are any. Within a turn it mostly
// just counts the calls that it begins, and whoever needs the turn's state catches up with that.
type worker struct {
	dispatcher *Dispatcher
	// The dispatcher's lock guards these two. queue is nil between turns, and placed is set unless the worker has stepped aside.
	queue  *Queue
	placed bool

	// call is the worker's own, except that it changes Began only under either lock, and others read that under both.
	call Call
	// unbooked counts the reserved calls that have begun since the turn last caught up. It is negative once no more may.
	unbooked atomic.Int32

	// The worker itself uses the rest under either lock, and others under both.
	mu    sync.Mutex
	turn  schedule.Turn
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
		source := w.queue.source
		d.mu.Unlock()
		source.Handle(&w.call)
		now = d.Now()
		d.mu.Lock()
	}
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
		w.beginTurn(now, d.scheduler.CallsAreQuick())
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
		d.config.Failures.Error("a queue is blocked: it cannot be read", "queue", q.source.Name(), "error", err)
	}
	d.mu.Lock()
	if err != nil {
		q.unparkAfter(d.scheduler.ReloadFailed(r), backoff.Broker)
	} else if head := r.Offsets[0]; d.scheduler.Reloaded(r, blocks) {
		d.config.Failures.Error("a held message is gone from its queue", "queue", q.source.Name(), "key", r.Key, "offset", head)
		q.source.Finish(driver.Ranges{{From: head, To: head + 1}})
	}
	q.changed()
}

// settle ends a turn with the outcome of its last call.
func (d *Dispatcher) settle(w *worker, now time.Duration) {
	w.catchUp(true)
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
