package listener

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/loglimit"
	"github.com/fxmq/fxmq/listener/internal/commit"
	"github.com/fxmq/fxmq/listener/internal/dispatch"
	"github.com/fxmq/fxmq/listener/internal/fetch"
	"github.com/fxmq/fxmq/listener/internal/membership"
	"github.com/fxmq/fxmq/listener/internal/schedule"
)

// MaxHeld is how many messages of one queue may wait behind their keys in
// keyed mode. At that, the queue pauses and the blocking key is logged.
const MaxHeld = schedule.MaxHeld

const (
	// blockedAfter is how long an ordered listener's handler may run before that is logged.
	blockedAfter = time.Minute
	// Each kind of failure is logged only this many times per period.
	logBurst, logPeriod = 10, 10 * time.Second
)

var orders = map[Mode]schedule.Order{Concurrent: schedule.Unordered, Orderly: schedule.ByQueue, Keyed: schedule.ByKey}

var memberOrders = map[Mode]driver.Order{Concurrent: driver.Unordered, Orderly: driver.ByQueue, Keyed: driver.ByKey}

// A consumer runs one listener. For each queue that its membership holds, the
// fetcher or a claimer fills a buffer of the dispatcher, whose workers run the invoker, and
// the committer stores what they have finished.
type consumer struct {
	invoker
	owner string

	fetcher    *fetch.Fetcher
	dispatcher *dispatch.Dispatcher
	committer  *commit.Committer
	// queues is how many it is to hold.
	queues atomic.Int64

	// leases are those that it has yet to give back when it has drained. Besides them
	// it has kept so many for abandoned handlers, which abandoned waits for.
	leases    []driver.Lease
	kept      atomic.Int64
	abandoned sync.WaitGroup

	// Stopping has stages: fetching ends, then handlers are cancelled, then
	// those that still run are abandoned, and last commits end.
	stopFetching, cancelHandlers, abandon, stopCommits context.CancelFunc
	draining                                           context.Context
	drained, committed                                 chan struct{}
}

// prepare lets a consumer whose settings are known be paused and asked about before it starts.
func (c *consumer) prepare(budget *dispatch.Budget) {
	overdueAfter := c.timeout + time.Second
	if c.ordered() {
		overdueAfter = min(overdueAfter, blockedAfter)
	}
	c.failures = loglimit.New(c.logger, logBurst, logPeriod)
	c.dispatcher = dispatch.New(dispatch.Config{
		Schedule: schedule.Config{Order: orders[c.mode], Batch: c.batch, Rate: c.rate},
		Budget:   budget, Concurrency: c.concurrency, OverdueAfter: overdueAfter, Logger: c.logger, Failures: c.failures,
	})
	c.now = c.dispatcher.Now
}

// start begins to consume. The member has joined.
func (c *consumer) start(pool *fetch.Pool) {
	background := context.Background()
	var fetching context.Context
	fetching, c.stopFetching = context.WithCancel(background)
	c.handling, c.cancelHandlers = context.WithCancel(background)
	c.draining, c.abandon = context.WithCancel(background)
	c.committing, c.stopCommits = context.WithCancel(background)
	c.drained, c.committed = make(chan struct{}), make(chan struct{})
	c.fetcher, c.committer = fetch.New(c.conn, pool, c.member, c.logger), commit.New(c.conn, c.member.Group, c.logger)
	c.fetcher.AnyOrder = c.mode == Concurrent

	config := membership.Config{
		Conn: c.conn, Member: c.member, Allocate: c.allocation, TakesRetries: true, Logger: c.logger,
		LimitRetries: c.groupRetries.Store,
		Expect: func(queues int) {
			c.queues.Store(int64(queues))
			c.fetcher.SetQueues(queues)
			c.dispatcher.SetQueues(queues)
		},
		Serve: c.serve,
	}
	go func() {
		defer close(c.drained)
		c.leases = membership.Run(fetching, config)
	}()
	go func() {
		defer close(c.committed)
		c.committer.Run(c.committing)
	}()
}

// stop drains and leaves the group. If ctx has a deadline, handlers get four
// fifths of the time before they are cancelled, and a tenth more to return.
func (c *consumer) stop(ctx context.Context) error {
	c.stopFetching()
	if deadline, ok := ctx.Deadline(); ok {
		tenth := time.Until(deadline) / 10
		defer time.AfterFunc(8*tenth, c.cancelStragglers).Stop()
		defer time.AfterFunc(9*tenth, c.abandon).Stop()
	}
	select {
	case <-c.drained:
	case <-ctx.Done():
	}
	c.cancelHandlers()
	c.abandon()
	c.stopCommits()
	<-c.drained
	<-c.committed
	c.dispatcher.Stop()
	if err := c.leave(ctx); !errors.Is(err, mq.ErrClosed) {
		return err
	}
	return nil
}

// leave ends the membership. While abandoned handlers of an ordered listener run, it keeps their leases,
// so that nobody overtakes them, and leaves once they have returned. If the process ends first, the broker drops it.
func (c *consumer) leave(ctx context.Context) error {
	if c.kept.Load() == 0 {
		return c.conn.Leave(ctx, c.member)
	}
	c.logger.Warn("handlers outlast the stop; their queues or keys wait until they return, or the process has gone", "queues", c.kept.Load())
	leaving := c.member
	leaving.Leaving = true
	err := errors.Join(c.conn.Join(ctx, leaving), c.conn.Unlock(ctx, leaving, c.leases))
	go func() {
		c.abandoned.Wait()
		_ = c.conn.Leave(context.Background(), leaving) // the Conn may have been closed, which has the same effect
	}()
	return err
}

func (c *consumer) cancelStragglers() {
	if running := c.dispatcher.Workers(); running > 0 {
		c.logger.Warn("cancelling handlers that outlast the stop; their messages will come again", "handlers", running)
	}
	c.cancelHandlers()
}
