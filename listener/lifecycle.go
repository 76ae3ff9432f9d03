package listener

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/listener/internal/backoff"
	"github.com/fxmq/fxmq/listener/internal/fetch"
	"github.com/fxmq/fxmq/listener/internal/membership"
)

// JoinBroadcasts has the broker keep, until Start, what is sent from now on to
// the broadcasting listeners. Call it before the app reads the state that they
// keep current. Start reports a listener that cannot join.
func (r *Registry) JoinBroadcasts(ctx context.Context) {
	r.mu.Lock()
	early := slices.DeleteFunc(slices.Clone(r.consumers), func(c *consumer) bool { return r.started || !c.enabled || !c.broadcasting })
	r.early = early
	r.mu.Unlock()
	for _, c := range early {
		_ = r.join(ctx, c)
	}
}

// Start joins each enabled listener to its group and begins to consume. If it
// fails, nothing is left running.
func (r *Registry) Start(ctx context.Context) error {
	r.mu.Lock()
	if r.started {
		r.mu.Unlock()
		return errors.New("fxmq: the listeners have already been started")
	}
	r.started, r.early = true, nil
	var enabled []*consumer
	for _, c := range r.consumers {
		if c.intercepted = c.chain(r.interceptors); c.enabled {
			enabled = append(enabled, c)
		} else {
			c.logger.Info("listener disabled")
		}
	}
	r.mu.Unlock()

	// All join before any consumes, so that one that starts at the end misses nothing that another sends.
	for _, c := range enabled {
		if err := r.join(ctx, c); membership.MayJoinLater(ctx, err) {
			c.logger.Warn("the listener will join its group once the broker can be reached")
		} else if err != nil {
			r.leave(ctx, enabled)
			return fmt.Errorf("fxmq: starting listener %q: %w", c.name, err)
		}
	}
	if !r.run(enabled) {
		r.leave(ctx, enabled)
		return fmt.Errorf("fxmq: the listeners were stopped during their start, and are %w", mq.ErrClosed)
	}
	return nil
}

func (r *Registry) join(ctx context.Context, c *consumer) error {
	from, err := membership.Join(ctx, r.conn, c.member)
	r.mu.Lock()
	defer r.mu.Unlock()
	c.member.From = from
	return err
}

// run starts consumers that have joined, unless Stop came first.
func (r *Registry) run(joined []*consumer) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped {
		return false
	}
	pool := fetch.NewPool()
	for _, c := range joined {
		c.start(pool)
		c.logger.Info("listener started", "group", c.member.Group, "topic", c.topic, "selector", c.selector, "mode", c.mode)
	}
	r.running = joined
	return true
}

// leave undoes a start that failed, perhaps because ctx has ended. Even a Join that failed may have reached the broker.
func (r *Registry) leave(ctx context.Context, joined []*consumer) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), backoff.Broker)
	defer cancel()
	for _, c := range joined {
		_ = r.conn.Leave(ctx, c.member) // the start's error is the one to report
	}
}

// Stop lets the running handlers finish, stores their progress and leaves the
// groups. Handlers that still run near ctx's deadline are cancelled, and their
// messages come again without using up a retry. Stopping again does nothing.
func (r *Registry) Stop(ctx context.Context) error {
	r.mu.Lock()
	early, running := r.early, r.running
	r.early, r.running, r.stopped = nil, nil, r.started
	r.mu.Unlock()
	r.leave(ctx, early)
	errs := make([]error, len(running))
	var stops sync.WaitGroup
	for i, c := range running {
		c.stopFetching()
		stops.Go(func() {
			if err := c.stop(ctx); err != nil {
				errs[i] = fmt.Errorf("fxmq: stopping listener %q: %w", c.name, err)
			}
		})
	}
	stops.Wait()
	return errors.Join(errs...)
}
