package template

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// A request that was sent can fail in these two ways.
var (
	// ErrNoReply means that the wait ended first. The request is stored, and may still be handled.
	ErrNoReply = errors.New("no reply")
	// ErrRejected means that the listener gave up on the request, which is now a dead letter.
	ErrRejected = errors.New("the listener rejected the request")
)

// Request sends a message and waits for a listener's OnRequest to answer it. It
// decodes the first answer into what reply points to, or drops it if reply is
// nil. The timeout covers the whole exchange.
func (t *Template) Request(ctx context.Context, destination string, payload, reply any, opts ...Option) error {
	c := t.newCall(ctx, destination, opts)
	if v := reflect.ValueOf(reply); reply != nil && (v.Kind() != reflect.Pointer || v.IsNil()) {
		c.fail(fmt.Errorf("%w place for the reply: want a pointer, not %T", mq.ErrInvalid, reply))
	}
	c.add(payload)
	m := &c.messages[0]
	m.ReplyTo = rand.Text() // whoever knows it can answer, and ids can be guessed
	answers := make(chan driver.Reply, 1)
	defer t.conn.AwaitReply(m.ReplyTo, func(r driver.Reply) { answers <- r })()
	ctx, cancel := c.bound(ctx)
	defer cancel()
	if w := c.send(ctx); w.err != nil {
		return w.err
	}

	answer, err := t.awaitAnswer(ctx, answers)
	switch {
	case err != nil:
		err = fmt.Errorf("%w: %w", ErrNoReply, err)
	case answer.Error != "":
		err = fmt.Errorf("%w: %s", ErrRejected, answer.Error)
	case reply != nil:
		err = t.config.Payloads.DecodeReply(answer.Body, reply)
	}
	if err != nil {
		return fmt.Errorf("fxmq: request to %q: %w", destination, err)
	}
	return nil
}

// awaitAnswer prefers an answer that has arrived to the end of the wait.
func (t *Template) awaitAnswer(ctx context.Context, answers <-chan driver.Reply) (_ driver.Reply, err error) {
	select {
	case answer := <-answers:
		return answer, nil
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-t.pipeline.drained:
		err = errClosed
	}
	if len(answers) > 0 {
		return <-answers, nil
	}
	return driver.Reply{}, err
}
