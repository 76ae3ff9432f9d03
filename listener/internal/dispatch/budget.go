package dispatch

import "sync/atomic"

const (
	budgetBytes = 16 << 20
	// minAllowance keeps pulls worth making, however many share the budget.
	minAllowance = 16 << 10
)

// A Budget is the memory for the messages that all an app's dispatchers have fetched ahead. Each may hold half of what
// the others leave, so a lone busy one has plenty. And each may hold half of an even share, so stuck ones starve no other.
type Budget struct {
	held, sharers atomic.Int64
}

// rebudget tells the others what the dispatcher holds, and the scheduler what it may.
func (d *Dispatcher) rebudget() {
	b, own := d.config.Budget, d.scheduler.Loaded().Bytes
	others := int(b.held.Add(int64(own-d.budgeted))) - own
	d.budgeted = own
	d.scheduler.SetAllowance(max(minAllowance, max(budgetBytes-others, budgetBytes/int(b.sharers.Load()))/2))
}
