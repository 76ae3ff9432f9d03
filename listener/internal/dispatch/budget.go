package dispatch

import "sync/atomic"

const (
	budgetBytes = 16 << 20
	// minAllowance keeps pulls worth making, however much the others hold.
	minAllowance = 16 << 10
)

// A Budget is the memory for the messages that all an app's dispatchers have fetched ahead. Each may hold half of what
// the others leave. So a lone busy one has plenty, and those that are stuck leave some for the next. The zero one is unused.
type Budget struct {
	held atomic.Int64
}

// rebudget tells the others what the dispatcher holds, and the scheduler what it may.
func (d *Dispatcher) rebudget() {
	own := d.scheduler.Loaded().Bytes
	all := int(d.config.Budget.held.Add(int64(own - d.budgeted)))
	d.budgeted = own
	d.scheduler.SetAllowance(max(minAllowance, (budgetBytes-all+own)/2))
}
