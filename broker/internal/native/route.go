package native

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fxmq/fxmq/broker/internal/wire"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// routeRefresh is how often the client looks whether a topic has grown.
const routeRefresh = 30 * time.Second

type route struct {
	queues   []mq.Queue
	readOnly bool
	fullKeys []uint64
}

// Route implements [driver.Sender].
func (c *Client) Route(ctx context.Context, topic string) ([]mq.Queue, error) {
	if known := c.routes.Get(topic); known != nil {
		return known.queues, nil
	}
	return c.fetchRoute(ctx, topic, false)
}

func (c *Client) fetchRoute(ctx context.Context, topic string, existing bool) ([]mq.Queue, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	out, err := c.call(ctx, &wire.Call{Op: wire.OpRoute, Name: topic, Existing: existing})
	if errors.Is(err, mq.ErrNotFound) { // it has been deleted
		c.routes.Delete(topic)
	}
	if err == nil && len(out.Route) == 0 {
		err = fmt.Errorf("%w route of topic %q", wire.ErrMalformed, topic)
	}
	if out.MixesKeys {
		c.mixesKeys.Store(true)
	}
	if err == nil && !driver.IsRetryTopic(topic) {
		c.routes.Put(topic, route{out.Route, out.ReadOnly, out.FullKeys})
	}
	if len(out.FullKeys) > 0 {
		c.askForFullKeys(topic)
	}
	return out.Route, err
}

// refreshRoutes looks again at intervals, and after each new link.
func (c *Client) refreshRoutes() {
	for {
		var changed <-chan struct{}
		c.update(func() { changed = c.changed })
		select {
		case <-time.After(routeRefresh):
		case <-changed:
		case <-c.running.Done():
			return
		}
		for topic := range c.routes.Names {
			if _, err := c.fetchRoute(c.running, topic, true); errors.Is(err, mq.ErrUnreachable) {
				break
			}
		}
	}
}

// MixesKeys implements [driver.Sender].
func (c *Client) MixesKeys() bool { return c.mixesKeys.Load() }
