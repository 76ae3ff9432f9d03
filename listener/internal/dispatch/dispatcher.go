// Package dispatch runs a consumer's handlers. It puts a lock, workers and
// timers around the decisions of package schedule.
//
// It does not know on what terms messages are held: each queue's context says when that
// ends, and its [Source] where finished offsets go.
//
// The dispatcher's lock comes before a worker's, and before any that [Source.Finish] takes.
package dispatch

import (
	"log/slog"
	"sync"
	"time"

	"github.com/fxmq/fxmq/broker/mq/loglimit"
	"github.com/fxmq/fxmq/broker/mq/wake"
	"github.com/fxmq/fxmq/broker/stats"
	"github.com/fxmq/fxmq/listener/internal/schedule"
)

// Config configures a [Dispatcher]. Every field is required.
type Config struct {
	Schedule schedule.Config
	Budget   *Budget
	// Concurrency is the most handlers at once.
	Concurrency int
	// OverdueAfter is how long a handler may run before that is logged.
	OverdueAfter time.Duration
	Logger       *slog.Logger
	// Failures is for the lines that could come with every message.
	Failures *loglimit.Logger
}

// A Dispatcher hands the messages of its queues to workers, which exist only while there is work. Goroutines may share it.
type Dispatcher struct {
	config Config
	epoch  time.Time
	// room is fired when those who wait for the consumer's memory may go on.
	room wake.Signal

	mu        sync.Mutex
	scheduler *schedule.Scheduler
	queues    map[*schedule.Queue]*Queue
	// budgeted is what the budget has last been told that the scheduler holds.
	budgeted int
	paused   bool
	workers  map[*worker]struct{}
	// placed counts the workers that may call handlers, and aside is what the others hold.
	placed int
	aside  schedule.Size
	// starting is set until the newest worker has looked for work.
	starting bool
	// reserving are the workers whose turns have reserved messages, oldest first.
	reserving []*worker
	// retired counts the calls of the workers that have ended.
	retired stats.Calls
	// settled counts the turns that have ended.
	settled uint64

	rateAlarm, sliceAlarm, overdueAlarm alarm
}

// New returns a dispatcher without queues.
func New(config Config) *Dispatcher {
	d := &Dispatcher{
		config: config, epoch: time.Now(), scheduler: schedule.New(config.Schedule),
		queues: map[*schedule.Queue]*Queue{}, workers: map[*worker]struct{}{},
	}
	config.Budget.sharers.Add(1)
	d.rebudget()
	d.rateAlarm.init(&d.mu, d.startWorker)
	d.sliceAlarm.init(&d.mu, d.preemptSlowTurns)
	d.overdueAlarm.init(&d.mu, d.logOverdue)
	return d
}

// Now is the clock of [Call.Began]. It costs half of time.Now, since it reads only the monotonic clock.
func (d *Dispatcher) Now() time.Duration { return time.Since(d.epoch) }

// SetQueues divides the consumer's memory among so many queues.
func (d *Dispatcher) SetQueues(n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.scheduler.SetQueues(n)
}

// SetPaused stops or resumes the starting of handlers.
func (d *Dispatcher) SetPaused(paused bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.paused = paused
	d.revokeIf(func(*worker) bool { return paused })
	d.startWorker()
	d.offerRoom()
}

// Paused reports what [Dispatcher.SetPaused] has set.
func (d *Dispatcher) Paused() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.paused
}

// Workers counts the goroutines that run handlers.
func (d *Dispatcher) Workers() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.placed
}

// Stats counts the calls that have ended.
func (d *Dispatcher) Stats() stats.Calls {
	d.mu.Lock()
	defer d.mu.Unlock()
	total := d.retired
	for w := range d.workers {
		w.mu.Lock()
		w.catchUp(false)
		add(&total, &w.calls)
		w.mu.Unlock()
	}
	return total
}

func add(total, more *stats.Calls) {
	total.OK, total.Retried, total.Dead = total.OK+more.OK, total.Retried+more.Retried, total.Dead+more.Dead
	total.Times = total.Times.Plus(more.Times)
}

// Stop ends the dispatcher's timers. Its queues have been closed.
func (d *Dispatcher) Stop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.rateAlarm.stop()
	d.sliceAlarm.stop()
	d.overdueAlarm.stop()
}

// logOverdue logs the handlers that hold a worker, and perhaps a queue, for too long.
func (d *Dispatcher) logOverdue() {
	now, next := d.Now(), d.config.OverdueAfter
	for w := range d.workers {
		w.mu.Lock()
		w.catchUp(false)
		switch age := now - w.call.Began; {
		case w.queue == nil || w.logged || !w.placed:
		case age < d.config.OverdueAfter:
			next = min(next, d.config.OverdueAfter-age)
		default:
			w.logged = true
			first := w.turn.Messages[0].Parcel()
			d.config.Logger.Error("a handler has not returned, and blocks its place",
				"queue", w.queue.source.Name(), "key", w.turn.Key(), "offset", first.Offset, "id", first.ID(), "for", age)
		}
		w.mu.Unlock()
	}
	if len(d.workers) > 0 {
		d.overdueAlarm.set(next)
	}
}
