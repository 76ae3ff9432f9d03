package template

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/component"
	"github.com/fxmq/fxmq/broker/stats"
	"github.com/fxmq/fxmq/template/internal/staged"
)

// Outboxes is a template's side of package outbox, and how metrics and
// fxmqtest find the outboxes that run on it. Apps do not need it.
type Outboxes struct {
	t       *Template
	mu      sync.Mutex
	running []RunningOutbox
}

// A RunningOutbox is an outbox between its start and its stop.
type RunningOutbox interface {
	Flush(context.Context) error
	Stats() stats.Outbox
}

// Outboxes serves fxmq's own packages.
func (t *Template) Outboxes() *Outboxes { return &t.outboxes }

// Broker returns what a relay publishes through, and the template's settings.
func (o *Outboxes) Broker() (mq.Conn, Config) { return o.t.conn, o.t.config }

// Add lists an outbox until remove is called.
func (o *Outboxes) Add(box RunningOutbox) (remove func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.running = append(o.running, box)
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.running = slices.DeleteFunc(o.running, func(other RunningOutbox) bool { return other == box })
	}
}

func (o *Outboxes) list() []RunningOutbox {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.running)
}

// Flush flushes each outbox.
func (o *Outboxes) Flush(ctx context.Context) error {
	for _, box := range o.list() {
		if err := box.Flush(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Stats returns each outbox's.
func (o *Outboxes) Stats() (all []stats.Outbox) {
	for _, box := range o.list() {
		all = append(all, box.Stats())
	}
	return all
}

// Stage is [Template.Send] with store in the broker's place, and never waits for the broker.
// The interceptors hear store's outcome. Every error is an [mq.ErrRefused].
func (o *Outboxes) Stage(ctx context.Context, destination string, payload any, opts []Option,
	store func(context.Context, *staged.Message) error,
) (id string, err error) {
	c := o.t.newCall(ctx, destination, opts)
	if c.add(payload); c.err == nil {
		c.err = c.intercept(ctx)
	}
	if c.err == nil {
		c.err = c.stage(ctx, store)
	}
	if c.err != nil {
		err = sendError(c.request.Topic, mq.Refused(c.err))
	}
	if c.observers.notify(o.t.config.Logger, c.appendResults(nil), err); err != nil {
		return "", err
	}
	return c.messages[0].ID, nil
}

func (c *call) stage(ctx context.Context, store func(context.Context, *staged.Message) error) error {
	if err := c.pack(); err != nil {
		return err
	}
	picks, err := c.picks()
	if err != nil {
		return err
	}
	ctx, cancel := c.bound(ctx)
	defer cancel()
	m := &c.messages[0]
	return store(ctx, &staged.Message{
		Topic: c.request.Topic, Batch: c.request.Batch, Delay: c.request.Delay, Picks: picks, ID: m.ID, OrderKey: m.OrderKey, BornAt: m.BornAt,
	})
}

// guessedQueues is the largest topic for which [SelectQueue] is asked ahead.
const guessedQueues = 256

// picks asks [SelectQueue] for its choice. Where only the broker knows how many
// queues the topic has, it asks for every likely number.
func (c *call) picks() ([]int, error) {
	if c.selectQueue == nil {
		return nil, nil
	}
	if queues, err := c.t.conn.Route(noWait, c.request.Topic); err == nil {
		i := c.selectQueue(len(queues))
		if i < 0 || i >= len(queues) {
			return nil, fmt.Errorf("%w option SelectQueue: it picked queue %d of %d", mq.ErrInvalid, i, len(queues))
		}
		return []int{i}, nil
	}
	picks := slices.Repeat([]int{staged.NoQueue}, guessedQueues)
	for n := 1; n <= guessedQueues; n++ {
		_ = component.Guard(func() { // it may not expect a number that its topic never has
			if i := c.selectQueue(n); 0 <= i && i < n {
				picks[n-1] = i
			}
		})
	}
	if slices.Max(picks) == staged.NoQueue {
		return nil, fmt.Errorf("%w option SelectQueue: it picked no queue that a topic of up to %d has", mq.ErrInvalid, guessedQueues)
	}
	return picks, nil
}
