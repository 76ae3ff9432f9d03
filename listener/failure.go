package listener

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/component"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/listener/internal/backoff"
	"github.com/fxmq/fxmq/listener/internal/dispatch"
	"github.com/fxmq/fxmq/listener/internal/schedule"
)

// A failure is a message of a delivery that was not acknowledged.
type failure struct {
	*attempt
	index   int
	queue   *heldQueue
	cause   error
	retries int

	decision retryDecision
	// reason is the cause's text.
	reason string
	result schedule.Result
}

// failAll sends each message back, to be retried or dead-lettered.
func (v *invoker) failAll(call *dispatch.Call, d *delivery, failed []*failure) {
	for _, f := range failed {
		f.decision = v.decideRetry(f.cause, f.retries, d.undecodable(f.index) != nil)
		v.report(f)
	}
	call.StepAside(func() {
		var others sync.WaitGroup
		defer others.Wait()
		for _, f := range failed[1:] { // so that a batch shares a flush
			others.Go(func() { v.sendBack(f) })
		}
		v.sendBack(failed[0])
	})
}

// failInOrder dead-letters the head of a lane, or returns why and after how long it is to be retried in place.
func (v *invoker) failInOrder(failed []*failure) (reason string, wait time.Duration) {
	head := failed[0]
	head.decision = v.decideRetry(head.cause, head.retries, false)
	for _, f := range failed {
		f.cause, f.reason, f.decision = head.cause, head.reason, head.decision
		v.report(f)
	}
	if head.decision.dead {
		for _, f := range failed {
			if !v.sendBack(f) {
				break
			}
		}
	} else {
		v.reportInPlace(head)
	}
	return head.reason, head.decision.delay.For
}

// request returns what every send-back of the failure has.
func (v *invoker) request(f *failure) driver.SendBack {
	return driver.SendBack{
		Group: v.member.Group, Lease: f.queue.lease, Offset: f.stored.Offset(), Handle: f.stored.Handle(),
		Retries: f.retries + 1, Error: f.reason,
	}
}

// reportInPlace tells the broker why a queue or a key is blocked. Only an operator would miss that.
func (v *invoker) reportInPlace(f *failure) {
	ctx, cancel := context.WithTimeout(v.handling, backoff.Broker)
	defer cancel()
	request := v.request(f)
	request.InPlace = true
	_ = v.conn.SendBack(ctx, request)
}

// report logs a failure and tells the listener's OnFailure.
func (v *invoker) report(f *failure) {
	log, text := v.logger.Warn, "a message failed and will be retried"
	if f.decision.dead {
		log, text = v.logger.Error, "a message failed and becomes a dead letter"
	} else if v.ordered() {
		log, text = v.logger.Error, "a message failed, and blocks those behind it until a retry succeeds"
	}
	if v.failures.Allow(text) {
		attrs := []any{"id", f.message().ID, "queue", f.queue.lease.TopicQueue, "offset", f.stored.Offset(), "retries", f.retries}
		if f.message().OrderKey != "" {
			attrs = append(attrs, "key", f.message().OrderKey)
		}
		log(text, append(attrs, component.Attr(f.cause))...)
	}
	if v.onFailure == nil {
		return
	}
	// The handler's own context may be what has run out.
	ctx, cancel := context.WithTimeout(context.WithValue(v.handling, currentKey{}, f.message()), v.timeout)
	defer cancel()
	var apart sync.WaitGroup // so that a runtime.Goexit does not take the worker with it
	defer apart.Wait()
	apart.Go(func() {
		if err := component.Guard(func() { v.onFailure(ctx, f.message(), f.cause) }); err != nil {
			v.logger.Error("OnFailure panicked", "id", f.message().ID, component.Attr(err))
		}
	})
}

// triesOnAFullDisk gives the broker's compaction time to make room. After that, only a handler that succeeds can.
const triesOnAFullDisk = 30

// sendBack keeps trying for as long as the queue is held, and reports whether it succeeded.
func (v *invoker) sendBack(f *failure) bool {
	request := v.request(f)
	if request.Dead, request.Delay = f.decision.dead, f.decision.delay; request.Dead {
		request.Retries = f.retries
	}
	for tries := 1; ; tries++ {
		err := v.conn.SendBack(v.committing, request)
		switch {
		case err == nil && request.Dead:
			f.result = schedule.DeadLettered
			v.answer(f.attempt, driver.Reply{Error: cmp.Or(request.Error, "rejected")})
			return true
		case err == nil:
			f.result = schedule.SentBack
			return true
		case errors.Is(err, mq.ErrFenced):
			f.queue.lose()
		case errors.Is(err, mq.ErrDiskFull) && tries >= triesOnAFullDisk:
			v.failures.Error("the broker has no room for a failed message, which will be handled again from its queue", "id", f.message().ID)
			f.queue.lose()
		default:
			v.failures.Error("cannot hand a failed message back to the broker", "id", f.message().ID, "error", err)
		}
		select {
		case <-f.queue.held.Done():
			return false
		case <-time.After(backoff.Broker):
		}
	}
}
