package template

import (
	"errors"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// A waiter takes the outcome of a synchronous send. The pipeline's lock guards it from its launch until it has ended.
type waiter struct {
	results []Result
	err     error
	// ended gets one signal.
	ended chan struct{}
	// Its flight is the nth of a batch, which is nil once it has ended.
	batch *batch
	nth   int
	// storedLate is called if the message is stored after the caller gave up.
	storedLate func(Result)
	room       [1]Result
}

func (p *pipeline) newWaiter() *waiter {
	if w, ok := p.waiters.Get().(*waiter); ok {
		return w
	}
	return &waiter{ended: make(chan struct{}, 1)}
}

// recycle follows the caller's last look at a waiter. One that has failed may still be in a batch.
func (p *pipeline) recycle(w *waiter) {
	if w.err == nil {
		*w = waiter{ended: w.ended}
		p.waiters.Put(w)
	}
}

func (w *waiter) end(receipts []driver.Receipt, err error) {
	for i := range receipts {
		w.results[i].place(&receipts[i])
	}
	w.err, w.batch = err, nil
	w.ended <- struct{}{}
}

func (w *waiter) refused() bool { return errors.Is(w.err, mq.ErrRefused) }

// giveUp ends a flight that is still under way. It keeps its room until the broker answers.
func (p *pipeline) giveUp(w *waiter, cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if b := w.batch; b != nil {
		_ = p.fail(b.destination, &b.flights[w.nth], mq.OutcomeUnknown(cause)) // the waiter has it
	}
}

// reportLate follows the storing of a message whose waiter has given up.
func (p *pipeline) reportLate(w *waiter, stored Result) {
	if w.storedLate == nil {
		return
	}
	p.transactions++
	go func() {
		defer p.countTransactions(-1)
		w.storedLate(stored)
	}()
}
