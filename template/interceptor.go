package template

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/component"
)

// An Interceptor sees every message before it is sent, and its outcome afterwards.
type Interceptor interface {
	// InterceptSend may change the message's tag, keys and headers, or give it
	// another body, but must keep neither it nor its headers. An error refuses the
	// send. If after is not nil it is called once with the outcome, before the sender
	// hears of it. In a transaction, that is the outcome of storing the hidden message.
	InterceptSend(ctx context.Context, message *mq.Message) (after func(Result, error), err error)
}

// Use sets the interceptors. The first sees a message first, and its outcome last.
func (t *Template) Use(interceptors ...Interceptor) {
	interceptors = slices.Clone(interceptors)
	t.interceptors.Store(&interceptors)
}

// An observer waits for the outcome of a call's nth message. It leads to the
// earlier ones, so that one observer needs no memory of its own.
type observer struct {
	after   func(Result, error)
	nth     int
	earlier *observer
}

func (o *observer) push(after func(Result, error), nth int) {
	if o.after != nil {
		o.earlier = new(*o)
	}
	o.after, o.nth = after, nth
}

func (c *call) intercept(ctx context.Context) error {
	interceptors := c.t.interceptors.Load()
	if interceptors == nil || len(*interceptors) == 0 {
		return nil
	}
	for i := range c.messages {
		m := &c.messages[i]
		if len(c.messages) > 1 { // which share the model's
			m.Headers, m.Keys = maps.Clone(m.Headers), slices.Clone(m.Keys)
		}
		if len(c.bodies) > 0 { // which is reused, while an interceptor may keep a body
			m.Body = slices.Clone(m.Body)
		}
		if m.Headers == nil {
			c.lendHeaders(m)
		}
		orderKey := m.OrderKey
		for _, interceptor := range *interceptors {
			after, err := interceptor.InterceptSend(ctx, m)
			if after != nil {
				c.observers.push(after, i)
			}
			if err != nil {
				return err
			}
		}
		if m.OrderKey != orderKey {
			return fmt.Errorf("%w message: an interceptor has changed its ordering key, which only the option OrderBy sets", mq.ErrInvalid)
		}
		if len(m.Headers) == 0 {
			m.Headers = nil
		}
	}
	return nil
}

// lendHeaders gives m an empty map, which serves one message after another until an interceptor writes to it.
func (c *call) lendHeaders(m *mq.Message) {
	if c.spareHeaders == nil || len(c.spareHeaders) > 0 {
		c.spareHeaders = map[string]string{}
	}
	m.Headers = c.spareHeaders
}

// notify tells o and the earlier ones of the outcome.
func (o *observer) notify(logger *slog.Logger, results []Result, err error) {
	for ; o != nil && o.after != nil; o = o.earlier {
		result := &results[o.nth]
		if panicked := component.Guard(func() { o.after(*result, err) }); panicked != nil {
			logger.Error("a send's interceptor panicked", "id", result.ID, component.Attr(panicked))
		}
	}
}
