package listener

import (
	"context"

	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/listener/internal/claim"
	"github.com/fxmq/fxmq/listener/internal/commit"
	"github.com/fxmq/fxmq/listener/internal/dispatch"
	"github.com/fxmq/fxmq/listener/internal/fetch"
)

// A heldQueue is a queue under a consumer's lease. It is the source of a buffer in
// the dispatcher, and the sink of the cursor or claimer that fills that.
type heldQueue struct {
	*dispatch.Queue
	consumer *consumer
	lease    driver.Lease
	// retries is set for the group's retry queue.
	retries bool
	// Once held has ended, no handler starts.
	held   context.Context
	cancel context.CancelFunc
	done   func(driver.Lease, bool)

	progress *commit.Progress
	// One of these is nil.
	cursor  *fetch.Cursor
	claimer *claim.Claimer
}

// serve implements [membership.Config.Serve].
func (c *consumer) serve(ctx context.Context, lease driver.Lease, done func(driver.Lease, bool)) (lose func()) {
	held, cancel := context.WithCancel(ctx)
	q := &heldQueue{consumer: c, lease: lease, retries: lease.Topic != c.topic, held: held, cancel: cancel, done: done}
	lose = q.lose
	q.progress = c.committer.Track(&q.lease, lose)
	q.Queue = c.dispatcher.Open(held, q)
	if lease.Shared {
		q.claimer = q.newClaimer()
		go func() {
			q.claimer.Run(held, q.Queue)
			q.Close()
		}()
	} else {
		q.cursor = c.fetcher.Open(held, &q.lease, q)
		q.cursor.Start()
	}
	return lose
}

func (q *heldQueue) newClaimer() *claim.Claimer {
	c := q.consumer
	queues := max(1, int(c.queues.Load()))
	return &claim.Claimer{
		Broker: c.conn, Member: c.member, Lease: q.lease, Workers: (c.concurrency + queues - 1) / queues, Batch: c.batch,
		Skip: q.Skip, Lose: q.lose, Flush: func() { q.progress.Flush(c.committing) }, Logger: c.logger,
		Read: func(ctx context.Context, offsets []int64) (driver.Blocks, int64, error) {
			return c.fetcher.Read(ctx, q.lease.TopicQueue, offsets, false)
		},
	}
}

// lose ends the lease.
func (q *heldQueue) lose() {
	if q.cancel(); q.cursor != nil {
		q.cursor.Wake()
	}
}

// Name implements [dispatch.Source].
func (q *heldQueue) Name() driver.TopicQueue { return q.lease.TopicQueue }

// Handle implements [dispatch.Source].
func (q *heldQueue) Handle(call *dispatch.Call) { q.consumer.takeTurn(q, call) }

// Reload implements [dispatch.Source].
func (q *heldQueue) Reload(offsets []int64, all bool) (driver.Blocks, error) {
	blocks, _, err := q.consumer.fetcher.Read(q.consumer.handling, q.lease.TopicQueue, offsets, all)
	return blocks, err
}

// Finish implements [dispatch.Source].
func (q *heldQueue) Finish(offsets driver.Ranges) {
	if q.claimer != nil {
		q.claimer.Count(offsets)
	}
	q.progress.Finish(offsets)
}

// Skip implements [fetch.Sink].
func (q *heldQueue) Skip(offsets driver.Ranges) { q.progress.Finish(offsets) }

// Close implements [fetch.Sink]: it drains and commits, so that the queue can be handed over. If ordered
// handlers have been abandoned, it keeps the lease, and gives that back itself once they have returned.
func (q *heldQueue) Close() {
	c := q.consumer
	drained := q.drain(c.draining)
	if q.progress.Flush(c.committing); drained || !c.ordered() || c.broadcasting {
		q.done(q.lease, true)
		return
	}
	if q.claimer != nil {
		q.claimer.KeepRunning(c.committing, q.Queue) // before the app closes its connection
	}
	c.kept.Add(1)
	c.abandoned.Go(func() {
		q.drain(context.Background())
		q.progress.Flush(c.committing)
		_ = c.conn.Unlock(context.Background(), c.member, []driver.Lease{q.lease}) // or else leaving ends it
	})
	q.done(q.lease, false)
}

func (q *heldQueue) drain(ctx context.Context) (drained bool) {
	if q.claimer != nil {
		return q.claimer.Drain(ctx, q.Queue)
	}
	return q.Queue.Close(ctx)
}
