package fetch

import (
	"context"
	"errors"
	"sync"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/wake"
	"github.com/fxmq/fxmq/listener/internal/backoff"
)

// A Cursor reads one queue. While it waits for the throttle, or among many for a message,
// it sleeps without a goroutine. So thousands of queues cost little memory.
type Cursor struct {
	fetcher *Fetcher
	ctx     context.Context
	lease   *driver.Lease
	sink    Sink

	offset int64
	// reached is the handle of the last block of the last pull, or zero if that had none.
	reached        mq.Handle
	atEnd, failing bool

	// mu guards interrupt, which ends the latest sleep and reports whether that still lasted.
	mu        sync.Mutex
	interrupt func() bool
}

// Open returns a cursor that fills a sink from a leased queue, from [Cursor.Start] until ctx ends and [Cursor.Wake] is called.
func (f *Fetcher) Open(ctx context.Context, lease *driver.Lease, sink Sink) *Cursor {
	return &Cursor{fetcher: f, ctx: ctx, lease: lease, sink: sink, offset: lease.Offset, atEnd: true}
}

// Start does not wait.
func (c *Cursor) Start() { c.fetcher.starter.Go(func() { c.proceed(nil) }) }

// Wake has the cursor notice that its context has ended. It does not wait.
func (c *Cursor) Wake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.interrupt != nil && c.interrupt() {
		c.fetcher.starter.Go(c.sink.Close)
	}
}

// proceed follows a pull or a wait that has ended with err, and goes on until the cursor sleeps or has ended.
func (c *Cursor) proceed(err error) {
	for ; ; err = c.pull(true) {
		c.backOff(err)
		if c.sink.AwaitDemand(c.ctx); !c.atEnd || !c.fetcher.hasFewQueues() || c.ctx.Err() != nil {
			break
		}
	}
	if !c.sleep() {
		c.sink.Close()
	}
}

func (c *Cursor) backOff(err error) {
	switch {
	case errors.Is(err, mq.ErrClosed):
		<-c.ctx.Done()
	case err != nil && wake.After(c.ctx, backoff.Broker) && !c.failing: // a rebalance may have been about to end the lease
		c.fetcher.logger.Error("a queue is blocked: it cannot be read", "queue", c.lease.TopicQueue, "error", err)
	}
	c.failing = err != nil
}

// sleep leaves the cursor to the broker until its queue has a message, and then to the throttle. It returns false if the context has ended.
func (c *Cursor) sleep() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return false
	}
	if c.interrupt = nil; c.atEnd {
		c.interrupt = c.fetcher.broker.Notify(c.request(), c.notified)
	}
	if c.interrupt == nil {
		c.interrupt = c.fetcher.throttle.enter(c.position(), c.takeTurn)
	}
	return true
}

// notified must not wait.
func (c *Cursor) notified(err error) {
	c.mu.Lock() // the sleep may only now be beginning
	c.atEnd = err != nil
	c.mu.Unlock()
	if err != nil || !c.sleep() {
		c.fetcher.starter.Go(func() { c.proceed(err) })
	}
}

func (c *Cursor) takeTurn() {
	at := c.position()
	err := c.pull(false)
	c.fetcher.throttle.release(at)
	c.proceed(err)
}

func (c *Cursor) position() position { return position{c.lease.Queue.Broker, c.reached} }

func (c *Cursor) request() driver.PullRequest {
	member := &c.fetcher.member
	request := driver.PullRequest{TopicQueue: c.lease.TopicQueue, Offset: c.offset, Group: member.Group, AnyOrder: c.fetcher.AnyOrder}
	if c.lease.Topic == member.Topic { // a retry was selected the first time
		request.Selector = member.Selector
	}
	return request
}

// pull fetches what fits, and may wait for that at the queue's end.
func (c *Cursor) pull(wait bool) error {
	c.sink.AwaitRoom(c.ctx)
	request, pool := c.request(), c.fetcher.pool
	if request.Wait, request.MaxBytes = wait, maxPullBytes; wait {
		request.MaxBytes, request.Part = pool.bytesForWaiting(), c.advance
	} else {
		leave, err := pool.enter(c.ctx)
		if err != nil {
			return err
		}
		defer leave()
	}
	messages, bytes := c.sink.Space()
	request.MaxMessages, request.MaxBytes = max(1, messages), max(1, min(bytes, request.MaxBytes))
	result, err := c.fetcher.broker.Pull(c.ctx, request)
	if err != nil {
		c.atEnd = false
		return err
	}
	c.advance(result)
	return nil
}

// advance gives the sink what has come from the cursor's offset on.
func (c *Cursor) advance(result driver.PullResult) {
	c.sink.Skip(driver.Ranges{{From: c.offset, To: result.Next}}.Without(result.Blocks.Offsets()))
	c.offset, c.reached, c.atEnd = result.Next, 0, result.Next >= result.Bounds.To
	if n := len(result.Blocks); n > 0 {
		c.reached = result.Blocks[n-1].Handle
		c.sink.Add(result.Blocks)
	}
}
