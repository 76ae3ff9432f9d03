package listener

import (
	"context"
	"errors"
	"slices"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/component"
)

// An Interceptor wraps every call of every handler, decoding included.
type Interceptor interface {
	// InterceptHandle calls next, with ctx or a context made from it. A panic
	// inside next is its error. What InterceptHandle returns counts as the
	// handler's result.
	InterceptHandle(ctx context.Context, call Call, next func(context.Context) error) error
}

// A Call describes one call of a handler.
type Call struct {
	Listener, Group string
	// Count is how many messages it has: one, except for OnBatch.
	Count int

	delivery *delivery
}

func (call Call) attempts() []attempt {
	if call.delivery == nil {
		return nil
	}
	return call.delivery.attempts()
}

// Messages returns the call's messages. They are decoded only if someone asks.
func (call Call) Messages() []*mq.Message {
	attempts := call.attempts()
	messages := make([]*mq.Message, len(attempts))
	for i := range attempts {
		messages[i] = attempts[i].message()
	}
	return messages
}

// HasHeaders reports whether a message of the call was sent with any. It is much quicker than [Call.Messages].
func (call Call) HasHeaders() bool {
	attempts := call.attempts()
	for i := range attempts {
		if attempts[i].stored.HasHeaders() {
			return true
		}
	}
	return false
}

// GivesUp reports whether the ith message becomes a dead letter if the call
// ends with err. Ask after next has returned.
func (call Call) GivesUp(i int, err error) bool {
	if i >= len(call.attempts()) {
		return false
	}
	d := call.delivery
	cause := d.cause(i, err)
	return cause != nil && d.invoker.handling.Err() == nil && d.invoker.decideRetry(cause, d.retries(i), d.undecodable(i) != nil).dead
}

var errForeignContext = errors.New("an interceptor called next with a context that is not made from its own")

type deliveryKey struct{}

// chain returns the handler inside the interceptors, or nil if there are none.
// Each link finds the delivery in its context, so a call allocates nothing.
func (v *invoker) chain(interceptors []Interceptor) func(context.Context, *delivery) error {
	if len(interceptors) == 0 {
		return nil
	}
	handle := v.handle
	for _, interceptor := range slices.Backward(interceptors) {
		next := asNext(handle)
		handle = func(ctx context.Context, d *delivery) error {
			return interceptor.InterceptHandle(ctx, Call{v.name, v.group, len(d.attempts()), d}, next)
		}
	}
	return handle
}

func asNext(handle func(context.Context, *delivery) error) func(context.Context) error {
	return func(ctx context.Context) (err error) {
		defer component.Recover(&err)
		d, ok := ctx.Value(deliveryKey{}).(*delivery)
		if !ok {
			return errForeignContext
		}
		return handle(ctx, d)
	}
}
