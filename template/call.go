package template

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fxmq/fxmq/broker/filter"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// A call is a send while it is being put together. Its first error sticks.
type call struct {
	draft
	// The rest serves one call after another.
	t     *Template
	clock wallClock
	ids   idBlock
	// bodies is the memory in which payloads are encoded.
	bodies []byte
	// lastTopic spares a look-up, and spareHeaders is for interceptors.
	lastTopic    *topic
	spareHeaders map[string]string
}

// A draft is what belongs to one call only.
type draft struct {
	request driver.SendRequest
	// messages are packed into the request once the interceptors have seen them.
	messages []mq.Message
	// first is the memory of the first message. The others begin as copies of it.
	first       [1]mq.Message
	topic       *topic // nil until it has been found
	selectQueue func(queues int) int
	// The request is for the nth of so many queues.
	nth, queues int
	// began is by the pipeline's clock, and timeout is zero if only the caller's context ends the call.
	began, timeout time.Duration
	observers      observer
	size           int
	// hurries is set if the Conn is to be told that enough has gathered.
	hurries bool
	err     error
}

// model is what the options give all the call's messages.
func (d *draft) model() *mq.Message { return &d.first[0] }

// newCall begins a call, which has the template's timeout unless ctx or an option gives it one.
func (t *Template) newCall(ctx context.Context, destination string, opts []Option) *call {
	c, ok := t.calls.Get().(*call)
	if !ok {
		c = &call{t: t}
	}
	m := c.model()
	m.BornAt, c.began = c.clock.now(t.pipeline.epoch)
	var tagged bool
	if m.Topic, m.Tag, tagged = strings.Cut(destination, ":"); tagged && m.Tag == "" {
		c.fail(fmt.Errorf("%w destination %q: want topic or topic:tag", mq.ErrInvalid, destination))
	}
	c.request.Topic = m.Topic
	if c.lastTopic == nil || c.lastTopic.name != m.Topic {
		c.lastTopic = t.knownTopic(m.Topic)
	}
	if c.topic = c.lastTopic; c.topic == nil {
		c.fail(driver.CheckTopic(m.Topic))
	}
	if _, ok := ctx.Deadline(); !ok {
		c.timeout = t.config.SendTimeout
	}
	for _, option := range opts {
		if option != nil {
			option(c)
		}
	}
	return c
}

func (c *call) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// add makes a message of a payload.
func (c *call) add(payload any) {
	if c.messages == nil {
		c.messages = c.first[:]
	} else {
		c.messages = append(c.messages, *c.model())
	}
	m := &c.messages[len(c.messages)-1]
	m.ID = c.t.ids.next(&c.ids)
	if c.err != nil {
		return
	}
	m.Body, c.err = c.t.config.Payloads.EncodeIn(&c.bodies, payload)
	if c.size += m.Size(); c.size > driver.MaxBodySize { // stop a huge batch early
		c.fail(driver.CheckMessages(c.messages))
	}
}

// bound returns a context that also ends with the call's timeout.
func (c *call) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if c.timeout == 0 {
		return ctx, func() {}
	}
	return context.WithDeadline(ctx, c.t.pipeline.epoch.Add(c.deadline()))
}

// deadline is by the pipeline's clock, and zero without a timeout.
func (c *call) deadline() time.Duration {
	if c.timeout == 0 {
		return 0
	}
	return c.began + min(c.timeout, longestTimeout)
}

func (c *call) destination() destination { return destination{c.request.TopicQueue, c.topic} }

// appendResults appends what is known of each message before it is stored. A call without any has one result too.
func (c *call) appendResults(results []Result) []Result {
	to := c.destination()
	if len(c.messages) == 0 {
		return append(results, to.result(""))
	}
	results = slices.Grow(results, len(c.messages))
	for i := range c.messages {
		results = append(results, to.result(c.messages[i].ID))
	}
	return results
}

// send launches the call and waits for its end.
func (c *call) send(ctx context.Context) *waiter { return c.await(ctx, c.t.pipeline.newWaiter()) }

func (c *call) await(ctx context.Context, w *waiter) *waiter {
	c.fail(context.Cause(ctx))
	c.prepare(ctx, false)
	w.results = c.appendResults(w.room[:0])
	p, observers := &c.t.pipeline, c.observers
	_ = c.launch(ctx, &flight{id: w.results[0].ID, waiter: w}) // w has it too
	select {
	case <-w.ended:
	case <-ctx.Done():
		p.giveUp(w, context.Cause(ctx))
		<-w.ended
	}
	observers.notify(p.logger, w.results, w.err)
	return w
}

// start launches a call of one message, and returns why it is refused at once, if it is.
func (c *call) start(ctx context.Context, done func(Result, error)) error {
	c.prepare(ctx, true)
	// The handler begins to wait for it no earlier, where the app's code may panic.
	if followUps := driver.FollowUpsOf(ctx); followUps != nil || c.observers.after != nil {
		done = c.t.pipeline.watched(done, c.observers, followUps)
	}
	return c.launch(ctx, &flight{id: c.messages[0].ID, done: done})
}

// prepare completes the request.
func (c *call) prepare(ctx context.Context, async bool) {
	if c.err == nil {
		c.err = c.intercept(ctx)
	}
	if c.err == nil {
		c.err = c.pack()
	}
	if c.err == nil {
		c.err = c.pickQueue(ctx, async)
	}
}

// launch hands the call to the broker, or ends f with the error that it
// returns. The call must not be used again.
func (c *call) launch(ctx context.Context, f *flight) error {
	p := &c.t.pipeline
	f.orderKey, f.size, f.began, f.deadline = c.model().OrderKey, int32(len(c.request.Batch.Bytes)), c.began, c.deadline()
	err := p.launch(ctx, f, c)
	if c.hurries {
		p.conn.Hurry()
	}
	spareBytes := c.request.Batch.Bytes[:0]
	c.draft = draft{}
	c.request.Batch.Bytes, c.bodies = spareBytes, c.bodies[:0]
	c.t.calls.Put(c)
	return err
}

// pack gives the messages the form in which they stay until a listener opens them.
func (c *call) pack() error {
	if err := c.request.Delay.Check(); err != nil {
		return err
	}
	if err := driver.CheckMessages(c.messages); err != nil {
		return err
	}
	for i := range c.messages {
		c.request.Batch.Add(&c.messages[i])
	}
	return nil
}

// noWait is a context that has ended.
var noWait = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// route lists the topic's queues. Only if the Conn has to create the topic or
// ask a broker does the call pay for a timer.
func (c *call) route(ctx context.Context, async bool) ([]mq.Queue, error) {
	if c.topic != nil {
		if queues, err := c.t.conn.Route(noWait, c.request.Topic); err == nil {
			return queues, nil
		}
	}
	if async {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := c.bound(ctx)
	defer cancel()
	return c.t.conn.Route(ctx, c.request.Topic)
}

func (c *call) pickQueue(ctx context.Context, async bool) error {
	queues, err := c.route(ctx, async)
	if err != nil {
		return err
	}
	if c.topic == nil {
		c.topic = c.t.addTopic(c.request.Topic)
	}

	var i int
	switch {
	case c.model().OrderKey != "":
		i = filter.QueueForKey(c.model().OrderKey, len(queues))
	case c.selectQueue != nil:
		if i = c.selectQueue(len(queues)); i < 0 || i >= len(queues) {
			return fmt.Errorf("%w option SelectQueue: it picked queue %d of %d", mq.ErrInvalid, i, len(queues))
		}
	default:
		i = c.topic.nextQueue(len(queues), c.t.pipeline.underWay.Load())
	}
	c.nth, c.queues = i, len(queues)
	c.request.Queue, c.request.Pinned = queues[i], c.model().OrderKey != "" || c.selectQueue != nil
	return nil
}
