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
	"github.com/fxmq/fxmq/listener/internal/claim"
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
	drained, committed                                 chan struct{}
}

// prepare lets a consumer whose settings are known be paused and asked about before it starts.
func (c *consumer) prepare() {
	overdueAfter := c.timeout + time.Second
	if c.ordered() {
		overdueAfter = min(overdueAfter, blockedAfter)
	}
	c.failures = loglimit.New(c.logger, logBurst, logPeriod)
	c.dispatcher = dispatch.New(dispatch.Config{
		Schedule:    schedule.Config{Order: orders[c.mode], Batch: c.batch, Rate: c.rate},
		Concurrency: c.concurrency, OverdueAfter: overdueAfter, Logger: c.logger, Failures: c.failures,
	})
	c.now = c.dispatcher.Now
}

// start begins to consume. The member has joined.
func (c *consumer) start() {
	background := context.Background()
	var fetching, draining context.Context
	fetching, c.stopFetching = context.WithCancel(background)
	c.handling, c.cancelHandlers = context.WithCancel(background)
	draining, c.abandon = context.WithCancel(background)
	c.committing, c.stopCommits = context.WithCancel(background)
	c.drained, c.committed = make(chan struct{}), make(chan struct{})
	c.fetcher, c.committer = fetch.New(c.conn, c.member, c.logger), commit.New(c.conn, c.member.Group, c.logger)
	c.fetcher.AnyOrder = c.mode == Concurrent

	config := membership.Config{
		Conn: c.conn, Member: c.member, Allocate: c.allocation, TakesRetries: true, Logger: c.logger,
		LimitRetries: c.groupRetries.Store,
		Expect: func(queues int) {
			c.queues.Store(int64(queues))
			c.fetcher.SetQueues(queues)
			c.dispatcher.SetQueues(queues)
		},
		Serve: func(held context.Context, lose context.CancelFunc, lease driver.Lease) bool {
			return c.serve(held, draining, &heldQueue{lease, lease.Topic != c.topic, lose, held.Done()})
		},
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

// serve consumes a queue while it is held, and returns when it can be handed over. If ordered
// handlers have been abandoned, it returns false, and gives the lease back itself once they have returned.
func (c *consumer) serve(held, draining context.Context, q *heldQueue) (free bool) {
	progress := c.committer.Track(q.lease, q.lose)
	source := dispatch.Source{
		Name: q.lease.TopicQueue, Ended: q.ended, Finish: progress.Finish,
		Handle: func(call *dispatch.Call) { c.takeTurn(q, call) },
		Reload: func(offsets []int64, all bool) (driver.Blocks, error) {
			blocks, _, err := c.fetcher.Read(c.handling, q.lease.TopicQueue, offsets, all)
			return blocks, err
		},
	}
	var drain func(context.Context) bool
	keepRunning := func() {}
	if q.lease.Shared {
		claimer := c.newClaimer(q, progress)
		source.Finish = func(offsets driver.Ranges) {
			claimer.Count(offsets)
			progress.Finish(offsets)
		}
		buffer := c.dispatcher.Open(source)
		claimer.Run(held, buffer)
		drain = func(ctx context.Context) bool { return claimer.Drain(ctx, buffer) }
		keepRunning = func() { claimer.KeepRunning(c.committing, buffer) }
	} else {
		buffer := c.dispatcher.Open(source)
		c.fetcher.Run(held, q.lease, buffer, progress.Finish)
		drain = buffer.Close
	}
	drained := drain(draining)
	if progress.Flush(c.committing); drained || !c.ordered() || c.broadcasting {
		return true
	}
	keepRunning() // before the app closes its connection
	c.kept.Add(1)
	c.abandoned.Go(func() {
		drain(context.Background())
		progress.Flush(c.committing)
		_ = c.conn.Unlock(context.Background(), c.member, []driver.Lease{q.lease}) // or else leaving ends it
	})
	return false
}

func (c *consumer) newClaimer(q *heldQueue, progress *commit.Progress) *claim.Claimer {
	queues := max(1, int(c.queues.Load()))
	return &claim.Claimer{
		Broker: c.conn, Member: c.member, Lease: q.lease, Workers: (c.concurrency + queues - 1) / queues, Batch: c.batch,
		Skip: progress.Finish, Lose: q.lose, Flush: func() { progress.Flush(c.committing) }, Logger: c.logger,
		Read: func(ctx context.Context, offsets []int64) (driver.Blocks, int64, error) {
			return c.fetcher.Read(ctx, q.lease.TopicQueue, offsets, false)
		},
	}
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
