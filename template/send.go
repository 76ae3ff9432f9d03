package template

import (
	"context"
	"fmt"
	"reflect"

	"github.com/fxmq/fxmq/broker/mq"
)

// Send returns once the message is durable. If ctx ends or the timeout passes
// after the message has left, the outcome is unknown.
func (t *Template) Send(ctx context.Context, destination string, payload any, opts ...Option) (Result, error) {
	c := t.newCall(ctx, destination, opts)
	c.add(payload)
	w := c.send(ctx)
	defer t.pipeline.recycle(w)
	return w.results[0], w.err
}

// SendBatch sends each element of the slice payloads as a message of its own.
// They go to one queue, in order, and are stored whole or not at all.
func (t *Template) SendBatch(ctx context.Context, destination string, payloads any, opts ...Option) ([]Result, error) {
	c := t.newCall(ctx, destination, opts)
	switch list := reflect.ValueOf(payloads); {
	case list.Kind() != reflect.Slice || list.Type().Elem().Kind() == reflect.Uint8:
		c.fail(fmt.Errorf("%w batch: want a slice of payloads, not %T", mq.ErrInvalid, payloads))
	case list.Len() == 0 && c.err == nil:
		return nil, nil
	default:
		for i := 0; i < list.Len() && c.err == nil; i++ {
			if c.add(list.Index(i).Interface()); c.err != nil {
				c.err = fmt.Errorf("message %d of the batch: %w", i, c.err)
			}
		}
	}
	w := c.send(ctx)
	if w.refused() {
		return nil, w.err
	}
	return w.results, w.err
}

// SendAsync starts a send and returns; it waits only while the buffer is full,
// and ctx bounds only that wait. It calls done exactly once, when the message is
// durable or the send has failed. With a nil done, a failure is logged.
//
// Callbacks run one at a time on a goroutine of the template's, so a slow one
// delays the others. They may send again.
//
// Sends with one ordering key from one goroutine keep their order. When one
// fails, so do those made after it until its done is called, with [mq.ErrOutOfOrder].
//
// If ctx is a handler's, the handler's message is acknowledged only once this
// one is durable, and is retried if this one fails.
func (t *Template) SendAsync(ctx context.Context, destination string, payload any, done func(Result, error), opts ...Option) {
	_ = t.sendAsync(ctx, destination, payload, done, opts) // done hears of it
}

// SendOneWay is [Template.SendAsync] without a callback. It returns an error if
// the message is refused at once, and logs every failure. With a handler's ctx,
// it too holds the acknowledgement.
func (t *Template) SendOneWay(ctx context.Context, destination string, payload any, opts ...Option) error {
	return t.sendAsync(ctx, destination, payload, nil, opts)
}

func (t *Template) sendAsync(ctx context.Context, destination string, payload any, done func(Result, error), opts []Option) error {
	c := t.newCall(context.Background(), destination, opts)
	c.add(payload)
	return c.start(ctx, done)
}

// Cancel withdraws a delayed message. It returns nil if the message will never
// be delivered, also when it had been cancelled before, and [mq.ErrFired] if it
// was too late.
func (t *Template) Cancel(ctx context.Context, sent Result) error {
	ctx, cancel := t.withTimeout(ctx)
	defer cancel()
	if err := t.conn.Cancel(ctx, sent.ID, sent.Handle); err != nil {
		return fmt.Errorf("fxmq: cancel: %w", err)
	}
	return nil
}

func (t *Template) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, t.config.SendTimeout)
}
