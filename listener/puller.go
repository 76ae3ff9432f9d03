package listener

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/fxmq/fxmq/broker/filter"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/wake"
	"github.com/fxmq/fxmq/listener/internal/commit"
	"github.com/fxmq/fxmq/listener/internal/membership"
)

// PullConfig configures a [Puller]. A zero field has its default.
type PullConfig struct {
	// Group and Topic are required.
	Group, Topic string
	Selector     mq.Selector
	// Queues assigns these queues, by id. Without it the group's members share
	// the topic's queues by Allocation, which defaults to [Average].
	Queues     []int
	Allocation Allocation
	// From matters only if the group has no progress in the topic.
	From mq.Start
	// Batch is the most messages that one Poll returns. The default is 32.
	Batch int
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// A Puller is a consumer that the app drives: it polls, and commits when it has
// dealt with what it got. Nothing is retried or dead-lettered for it. What is
// not committed when a queue changes hands goes to the next holder.
//
// Only one goroutine may poll, commit or seek at a time.
type Puller struct {
	conn   mq.Conn
	member driver.Member
	batch  int
	// polled are the queues that have something to commit.
	polled []*pulledQueue

	stop    context.CancelFunc
	stopped chan struct{}

	mu      sync.Mutex
	queues  map[mq.Queue]*pulledQueue
	ready   []*pulledQueue // that have messages, in turn
	changed chan struct{}
}

type pulledQueue struct {
	lease driver.Lease
	lose  func()
	// Offsets from committed up to next have been polled.
	committed, next int64
	// interrupt, unless nil, ends the latest wait for a message, and reports whether that still lasted.
	interrupt func() bool
	lost      bool
}

// NewPuller joins a group, now or once the broker can be reached; with Queues it
// waits for that. Close the puller to leave the group.
func NewPuller(ctx context.Context, conn mq.Conn, config PullConfig) (*Puller, error) {
	p := &Puller{
		conn: conn, batch: cmp.Or(max(config.Batch, 0), 32),
		member:  driver.Member{Group: mq.Group{Name: config.Group}, Topic: config.Topic, Client: membership.NewClientID(), Selector: config.Selector, From: config.From},
		stopped: make(chan struct{}), queues: map[mq.Queue]*pulledQueue{}, changed: make(chan struct{}, 1),
	}
	_, wrongSelector := filter.Parse(config.Selector)
	allocation, err := config.allocation(ctx, conn)
	if err = cmp.Or(wrongSelector, err); err == nil {
		if p.member.From, err = membership.Join(ctx, conn, p.member); membership.MayJoinLater(ctx, err) {
			err = nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("fxmq: pulling from %q: %w", config.Topic, err)
	}
	m := membership.Config{
		Conn: conn, Member: p.member, Allocate: allocation, Expect: func(int) {}, Serve: p.serve,
		Logger: cmp.Or(config.Logger, slog.Default()).With("group", config.Group, "topic", config.Topic),
	}
	var running context.Context
	running, p.stop = context.WithCancel(context.Background())
	go func() {
		defer close(p.stopped)
		membership.Run(running, m)
	}()
	return p, nil
}

func (c PullConfig) allocation(ctx context.Context, conn mq.Conn) (Allocation, error) {
	switch {
	case len(c.Queues) == 0 && c.Allocation == nil:
		return Average, nil
	case len(c.Queues) == 0:
		return c.Allocation, nil
	case c.Allocation != nil:
		return nil, fmt.Errorf("%w configuration: give Queues or Allocation, not both", mq.ErrInvalid)
	}
	queues, err := conn.Route(ctx, c.Topic)
	if err != nil {
		return nil, err
	}
	var assigned []mq.Queue
	for _, id := range c.Queues {
		if id < 0 || id >= len(queues) {
			return nil, fmt.Errorf("%w queue %d: the topic has %d", mq.ErrInvalid, id, len(queues))
		}
		assigned = append(assigned, queues[id])
	}
	return func(string, []string, []mq.Queue) []mq.Queue { return assigned }, nil
}

// serve implements [membership.Config.Serve]. It only lists the queue as ready.
func (p *Puller) serve(_ context.Context, lease driver.Lease, done func(driver.Lease, bool)) (lose func()) {
	q := &pulledQueue{lease: lease, committed: lease.Offset, next: lease.Offset}
	q.lose = sync.OnceFunc(func() {
		p.update(func() {
			q.lost = true
			delete(p.queues, lease.Queue)
			p.endWait(q)
		})
		done(lease, true)
	})
	p.update(func() { p.queues[lease.Queue], p.ready = q, append(p.ready, q) })
	return q.lose
}

// awaitMessage lists a queue as ready once a pull would find more. Whatever ends the wait, the next Poll looks, and reports any error.
func (p *Puller) awaitMessage(q *pulledQueue, request driver.PullRequest) {
	ready := func(error) { p.update(func() { p.ready = append(p.ready, q) }) }
	interrupt := p.conn.Notify(request, ready)
	if interrupt == nil {
		ready(nil)
	}
	p.update(func() {
		if q.interrupt = interrupt; q.lost {
			p.endWait(q)
		}
	})
}

// endWait needs the lock.
func (p *Puller) endWait(q *pulledQueue) {
	if q.interrupt != nil && q.interrupt() && !q.lost {
		p.ready = append(p.ready, q)
	}
}

func (p *Puller) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	wake.One(p.changed)
}

// await returns with the lock held once a condition holds, and without it on an error.
func (p *Puller) await(ctx context.Context, holds func() bool) error {
	for {
		if p.mu.Lock(); holds() {
			return nil
		}
		p.mu.Unlock()
		select {
		case <-p.changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-p.stopped:
			return fmt.Errorf("the puller is %w", mq.ErrClosed)
		}
	}
}

// Poll waits until there are messages, or until ctx ends. Those that it returns
// come from one queue, in order. The template's Payloads decodes their bodies.
func (p *Puller) Poll(ctx context.Context) ([]mq.Message, error) {
	for {
		if err := p.await(ctx, func() bool { return len(p.ready) > 0 }); err != nil {
			return nil, err
		}
		q := p.ready[0]
		p.ready = p.ready[1:]
		lost, request := q.lost, driver.PullRequest{
			TopicQueue: q.lease.TopicQueue, Offset: q.next, Selector: p.member.Selector, Group: p.member.Group,
			AnyOrder: true, MaxMessages: p.batch, MaxBytes: driver.MaxBodySize,
		}
		p.mu.Unlock()
		if lost {
			continue
		}

		result, err := p.conn.Pull(ctx, request)
		drained := err == nil && result.Next >= result.Bounds.To
		p.update(func() {
			if err == nil {
				q.next = result.Next
			}
			if !drained {
				p.ready = append(p.ready, q)
			}
			if q.next > q.committed && !slices.Contains(p.polled, q) {
				p.polled = append(p.polled, q)
			}
		})
		if request.Offset = result.Next; drained {
			p.awaitMessage(q, request)
		}
		if err != nil || len(result.Blocks) > 0 {
			return result.Messages(), err
		}
	}
}

// Commit stores as finished all that Poll has returned. It returns an
// [mq.ErrFenced] if a queue has changed hands, after storing the rest.
func (p *Puller) Commit(ctx context.Context) error {
	if len(p.polled) == 0 {
		return nil
	}
	commits := make([]driver.Commit, len(p.polled))
	for i, q := range p.polled {
		commits[i] = driver.Commit{Lease: q.lease, Finished: driver.Ranges{{From: q.committed, To: q.next}}}
	}
	var fenced, failure error
	var left []*pulledQueue
	for i, err := range commit.Each(ctx, p.conn, p.member.Group, commits) {
		switch q := p.polled[i]; {
		case err == nil:
			q.committed = q.next
		case errors.Is(err, mq.ErrFenced):
			fenced = err
			q.lose()
		default:
			failure, left = err, append(left, q)
		}
	}
	p.polled = left
	return errors.Join(failure, fenced)
}

// Seek makes offset the next to be polled from a queue, and the group's stored
// progress there. It waits until the puller holds the queue, or ctx ends.
func (p *Puller) Seek(ctx context.Context, queue mq.Queue, offset int64) error {
	id := mq.TopicQueue{Topic: p.member.Topic, Queue: queue}
	bounds, err := p.conn.Bounds(ctx, id)
	if err != nil {
		return err
	}
	if offset < bounds.From || offset > bounds.To {
		return fmt.Errorf("%w offset %d: %v has the offsets from %d up to %d", mq.ErrInvalid, offset, id, bounds.From, bounds.To)
	}
	if err := p.await(ctx, func() bool { return p.queues[queue] != nil && !p.queues[queue].lost }); err != nil {
		return fmt.Errorf("waiting to hold %v: %w", id, err)
	}
	q := p.queues[queue]
	p.mu.Unlock()
	if err := p.conn.Commit(ctx, p.member.Group, []driver.Commit{{Lease: q.lease, Finished: driver.Ranges{{To: offset}}, Replace: true}}); err != nil {
		if errors.Is(err, mq.ErrFenced) {
			q.lose()
		}
		return err
	}
	p.update(func() {
		q.committed, q.next = offset, offset
		p.endWait(q)
	})
	return nil
}

// SeekTime is [Puller.Seek] to the first message stored at or after t.
func (p *Puller) SeekTime(ctx context.Context, queue mq.Queue, t time.Time) error {
	offset, err := p.conn.OffsetAt(ctx, mq.TopicQueue{Topic: p.member.Topic, Queue: queue}, t)
	if err != nil {
		return err
	}
	return p.Seek(ctx, queue, offset)
}

// Close leaves the group, without committing.
func (p *Puller) Close(ctx context.Context) error {
	p.stop()
	<-p.stopped
	return p.conn.Leave(ctx, p.member)
}
