package dispatch

import "github.com/fxmq/fxmq/listener/internal/schedule"

// Workers step aside only while they hold less than this together, so a broker that is away stops the handlers in the end.
const (
	asideMessages = 512
	asideBytes    = 8 << 20
)

// StepAside runs wait, which must call none of the app's code, while another worker has this one's place among the
// concurrent handlers. So a storm of failures shares a few flushes. The call's messages stay unfinished meanwhile.
func (c *Call) StepAside(wait func()) {
	w, size := c.worker, schedule.SizeOf(c.Messages)
	if d := w.dispatcher; d.vacate(w, size) {
		defer d.rejoin(w, size)
	}
	wait()
}

func (d *Dispatcher) vacate(w *worker, size schedule.Size) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.aside.Messages >= asideMessages || d.aside.Bytes >= asideBytes {
		return false
	}
	if w.turn.HasReserved() {
		d.revoke(w, d.scheduler.Revoke)
	}
	d.aside, d.placed, w.placed = d.aside.Plus(size), d.placed-1, false
	d.startWorker()
	d.offerRoom()
	return true
}

// rejoin gives a worker a place if one is free. Without it, the worker ends after its call.
func (d *Dispatcher) rejoin(w *worker, size schedule.Size) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.aside = d.aside.Minus(size); d.placed < d.config.Concurrency {
		d.placed, w.placed = d.placed+1, true
	}
}
