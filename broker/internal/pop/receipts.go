package pop

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/fxmq/fxmq/broker/internal/service"
)

// find returns the delivery that has a receipt in a group, or nil. It begins a piece
// of its member's work, so that the member cannot leave meanwhile. The caller holds mu.
func (cs *Consumers) find(group, receipt string) *delivery {
	if d := cs.out[receipt]; d != nil && d.member.key.Group.Name == group && d.member.caller.Begin() {
		return d
	}
	return nil
}

// Acknowledge starts finishing messages. Repeating it does no harm. Unless it fails, it calls done
// with how that went for each, maybe before it returns. Neither waits.
func (cs *Consumers) Acknowledge(c service.Caller, group string, receipts []string, done func([]error)) error {
	if err := c.MayJoin(group); err != nil {
		return err
	}
	a := &acknowledgement{errs: make([]error, len(receipts)), done: done}
	a.left.Store(1)
	defer a.countDown()
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for i, receipt := range receipts {
		if d := cs.find(group, receipt); d != nil {
			a.add(i, d)
		} else if group == "" || cs.acknowledged.Get(receipt) != group {
			a.errs[i] = ErrStale
		}
	}
	return nil
}

// An acknowledgement collects the outcomes of one call of Acknowledge.
type acknowledgement struct {
	errs []error
	done func([]error)
	// left counts the messages whose progress is not stored yet, and the call itself until it has added all.
	left atomic.Int32
}

// add finishes a delivery that has been found. The caller holds mu.
func (a *acknowledgement) add(i int, d *delivery) {
	m := d.member
	m.take(d)
	m.attempts.Delete(d.inGroup())
	m.acknowledged.Set(d.receipt, m.key.Group.Name)
	if m.pace.count(); d.pushed && !d.ordered {
		m.unhurried++
	}
	a.left.Add(1)
	m.finish(d.share, only(d.offset), func(err error) {
		if a.errs[i] = staleIfFenced(err); err != nil {
			m.mu.Lock()
			m.acknowledged.Delete(d.receipt)
			m.mu.Unlock()
		}
		m.caller.End()
		a.countDown()
	})
}

func (a *acknowledgement) countDown() {
	if a.left.Add(-1) == 0 {
		a.done(a.errs)
	}
}

// Hide sets how long from now a message stays hidden. Its receipt stays the same.
//
// That is also how a push consumer says that it has failed. Unless it must keep its place, the message
// then becomes a retry, which outlasts the consumer, and waits at least for its backoff.
func (cs *Consumers) Hide(c service.Caller, group, receipt string, invisible time.Duration) error {
	return cs.change(c, group, receipt, func(d *delivery) (then func() error) {
		if d.pushed && !d.ordered {
			d.member.take(d)
			return func() error { return d.fail(max(invisible, backoffs[min(d.attempt, len(backoffs))-1]), reasonFailed) }
		}
		d.renewUntil = time.Time{}
		d.hideFor(invisible)
		return func() error { return nil }
	})
}

// GiveUp makes a dead letter of a message that its consumer has tried so many times by itself.
func (cs *Consumers) GiveUp(c service.Caller, group, receipt string, attempts int) error {
	err := cs.change(c, group, receipt, func(d *delivery) (then func() error) {
		d.member.take(d)
		d.last, d.attempt = true, max(d.attempt, attempts)
		return func() error { return d.fail(0, reasonFailed) }
	})
	if errors.Is(err, ErrStale) { // the message comes again, and the clients would repeat this call for ever
		return nil
	}
	return err
}

// change calls edit under the lock, and what that returns after it.
func (cs *Consumers) change(c service.Caller, group, receipt string, edit func(*delivery) (then func() error)) error {
	if err := c.MayJoin(group); err != nil {
		return err
	}
	cs.mu.Lock()
	d := cs.find(group, receipt)
	if d == nil {
		cs.mu.Unlock()
		return ErrStale
	}
	defer d.member.caller.End()
	then := edit(d)
	cs.mu.Unlock()
	return then()
}
