// Package fetch reads a consumer's queues ahead of its handlers, as fast as their buffers empty.
package fetch

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/wake"
)

const (
	maxPullBytes = 1 << 20
	// maxReloadBytes is more than a consumer holds, and so enough for any batch that it has had.
	maxReloadBytes = 64 << 20
	// fewQueues is how many can all wait in a pull, which spares a round trip but takes a goroutine and may bring much at once.
	fewQueues = 16
)

// A Broker is the part of [mq.Conn] that returns messages.
type Broker interface {
	Pull(ctx context.Context, request driver.PullRequest) (driver.PullResult, error)
	Notify(request driver.PullRequest, ready func(error)) (stop func() bool)
}

// A Sink takes one queue's messages. Its waits also end with their context.
type Sink interface {
	// AwaitDemand returns once the sink is empty enough for a pull to be worth making.
	AwaitDemand(ctx context.Context)
	// AwaitRoom returns once the consumer as a whole has memory to spare, and Space how much fits in the sink.
	AwaitRoom(ctx context.Context)
	Space() (messages, bytes int)
	// Add takes over a pull's messages, and Skip is told of the offsets that the broker has left out.
	Add(blocks driver.Blocks)
	Skip(offsets driver.Ranges)
	// Close is the last call, and may wait.
	Close()
}

// A Fetcher pulls for one member of a group. Goroutines may share it.
type Fetcher struct {
	// AnyOrder is that of its pulls. It is set before the first.
	AnyOrder bool

	broker   Broker
	member   driver.Member
	logger   *slog.Logger
	pool     *Pool
	throttle throttle
	starter  wake.Starter
	queues   atomic.Int64
}

// New returns a fetcher of the messages that member selects.
func New(broker Broker, pool *Pool, member driver.Member, logger *slog.Logger) *Fetcher {
	return &Fetcher{broker: broker, pool: pool, member: member, logger: logger}
}

// SetQueues tells the fetcher how many queues it is to read.
func (f *Fetcher) SetQueues(n int) { f.pool.queues.Add(int64(n) - f.queues.Swap(int64(n))) }

func (f *Fetcher) hasFewQueues() bool {
	return f.queues.Load() <= fewQueues && f.pool.queues.Load() <= poolQueues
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
