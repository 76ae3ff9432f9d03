package dispatch

import (
	"slices"

	"github.com/fxmq/fxmq/listener/internal/schedule"
)

// A worker whose handler is slow cannot give back the messages that it has
// reserved, nor report those that it has finished. So others do that for it: a
// free worker at once, and otherwise an alarm when the turn's time slice is over.

// steal preempts the oldest turn that has work for others, and reports whether there was one.
func (d *Dispatcher) steal() bool {
	i := slices.IndexFunc(d.reserving, (*worker).hasWorkForOthers)
	if i >= 0 {
		d.revoke(d.reserving[i], d.scheduler.Preempt)
	}
	return i >= 0
}

func (d *Dispatcher) preemptSlowTurns() {
	for now := d.Now(); len(d.reserving) > 0; {
		oldest := d.reserving[0]
		if now-oldest.turn.Began() < schedule.TimeSlice {
			d.sliceAlarm.set(schedule.TimeSlice)
			break
		}
		d.revoke(oldest, d.scheduler.Preempt)
	}
	d.startWorker()
}

func (d *Dispatcher) revokeIf(matches func(*worker) bool) {
	for _, w := range slices.Backward(slices.Clone(d.reserving)) { // the newest first, which restores the lanes' order
		if matches(w) {
			d.revoke(w, d.scheduler.Revoke)
		}
	}
}

func (d *Dispatcher) revoke(w *worker, how func(*schedule.Turn)) {
	d.unlist(w)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.catchUp(true)
	how(&w.turn)
	w.report()
}

func (d *Dispatcher) unlist(w *worker) {
	i := slices.Index(d.reserving, w)
	d.reserving = slices.Delete(d.reserving, i, i+1)
}
