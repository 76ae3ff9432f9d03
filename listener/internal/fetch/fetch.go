// Package fetch reads a consumer's queues ahead of its handlers, as fast as their buffers empty.
package fetch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/wake"
	"github.com/fxmq/fxmq/listener/internal/backoff"
)

const (
	maxPullBytes = 1 << 20
	// maxReloadBytes is more than a consumer holds, and so enough for any batch that it has had.
	maxReloadBytes = 64 << 20
	// fewQueues is how many can all wait for messages with memory set aside for the answer.
	fewQueues = 16
)

// A Broker is the part of [mq.Conn] that returns messages.
type Broker interface {
	Pull(ctx context.Context, request driver.PullRequest) (driver.PullResult, error)
}

// A Buffer takes one queue's messages. Its waits also end with their context.
type Buffer interface {
	// AwaitDemand returns once the buffer is empty enough for a pull to be worth making.
	AwaitDemand(ctx context.Context)
	// AwaitSpace returns how much fits, once the consumer as a whole has memory to spare.
	AwaitSpace(ctx context.Context) (messages, bytes int)
	// Add takes over a pull's messages.
	Add(blocks driver.Blocks)
}

// A Fetcher pulls for one member of a group. Goroutines may share it.
type Fetcher struct {
	// AnyOrder is that of its pulls. It is set before the first.
	AnyOrder bool

	broker   Broker
	member   driver.Member
	logger   *slog.Logger
	throttle throttle
	queues   atomic.Int64
}

// New returns a fetcher of the messages that member selects.
func New(broker Broker, member driver.Member, logger *slog.Logger) *Fetcher {
	return &Fetcher{broker: broker, member: member, logger: logger, throttle: throttle{slots: make(wake.Slots, pullsAtOnce)}}
}

// SetQueues tells the fetcher how many queues it is to read.
func (f *Fetcher) SetQueues(n int) { f.queues.Store(int64(n)) }

func (f *Fetcher) hasFewQueues() bool { return f.queues.Load() <= fewQueues }

// A cursor reads one queue.
type cursor struct {
	*Fetcher
	buffer  Buffer
	skip    func(driver.Ranges)
	request driver.PullRequest
	// reached is the handle of the last block of the last pull, or zero if that had none.
	reached mq.Handle
}

// Run fills a buffer from a leased queue until ctx ends. It tells skip of the offsets that the broker left out.
func (f *Fetcher) Run(ctx context.Context, lease driver.Lease, buffer Buffer, skip func(driver.Ranges)) {
	c := &cursor{Fetcher: f, buffer: buffer, skip: skip}
	c.request = driver.PullRequest{TopicQueue: lease.TopicQueue, Offset: lease.Offset, Group: f.member.Group, AnyOrder: f.AnyOrder}
	if lease.Topic == f.member.Topic { // a retry was selected the first time
		c.request.Selector = f.member.Selector
	}
	for atEnd, failing := true, false; ctx.Err() == nil; {
		var err error
		switch c.request.Wait = atEnd; {
		case !atEnd:
			atEnd, err = c.pullBacklog(ctx)
		case f.hasFewQueues():
			buffer.AwaitDemand(ctx)
			atEnd, err = c.pull(ctx)
		default: // wait without setting memory aside, which thousands of queues could not all do
			c.request.MaxMessages = 0
			_, err = f.broker.Pull(ctx, c.request)
			atEnd = err != nil
		}
		switch {
		case errors.Is(err, mq.ErrClosed):
			<-ctx.Done()
		case err != nil && wake.After(ctx, backoff.Broker) && !failing: // a rebalance may have been about to end the lease
			f.logger.Error("a queue is blocked: it cannot be read", "queue", lease.TopicQueue, "error", err)
		}
		failing = err != nil
	}
}

// pullBacklog pulls from a queue that has messages, once its buffer and the throttle allow.
func (c *cursor) pullBacklog(ctx context.Context) (atEnd bool, err error) {
	c.buffer.AwaitDemand(ctx)
	at := position{c.request.Queue.Broker, c.reached}
	if err := c.throttle.acquire(ctx, at); err != nil {
		return false, err
	}
	defer c.throttle.release(at)
	if c.hasFewQueues() {
		return c.pull(ctx)
	}
	// Reading grows the stack, which each of thousands of goroutines would then keep.
	var pulling sync.WaitGroup
	pulling.Go(func() { atEnd, err = c.pull(ctx) })
	pulling.Wait()
	return atEnd, err
}

// pull fetches what fits, and reports whether it reached the queue's end.
func (c *cursor) pull(ctx context.Context) (atEnd bool, err error) {
	messages, bytes := c.buffer.AwaitSpace(ctx)
	c.request.MaxMessages, c.request.MaxBytes = max(1, messages), min(bytes, maxPullBytes)
	result, err := c.broker.Pull(ctx, c.request)
	if err != nil {
		return false, err
	}
	c.skip(driver.Ranges{{From: c.request.Offset, To: result.Next}}.Without(result.Blocks.Offsets()))
	c.request.Offset, c.reached = result.Next, 0
	if n := len(result.Blocks); n > 0 {
		c.reached = result.Blocks[n-1].Handle
		c.buffer.Add(result.Blocks)
	}
	return result.Next >= result.Bounds.To, nil
}

// Read returns the messages at some offsets, leaving out any that have expired, and the offset
// at which it has stopped. Unless all are needed, it stops at the size of an ordinary pull.
func (f *Fetcher) Read(ctx context.Context, queue mq.TopicQueue, offsets []int64, all bool) (_ driver.Blocks, next int64, _ error) {
	request := driver.PullRequest{TopicQueue: queue, Group: f.member.Group, AnyOrder: true, Only: offsets, MaxMessages: len(offsets), MaxBytes: maxPullBytes}
	if all {
		request.MaxBytes = maxReloadBytes
	}
	result, err := f.broker.Pull(ctx, request)
	if err != nil {
		return nil, 0, err
	}
	if next = min(result.Next, result.Bounds.To); offsets[0] >= next {
		return nil, 0, fmt.Errorf("the broker has not reached offset %d, which it had delivered", offsets[0])
	}
	return result.Blocks, next, nil
}
