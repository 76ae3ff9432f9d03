package apache

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// private gives a test its own topics, groups and checkers on the shared broker, by a suffix to their names.
type private struct {
	mq.Conn
	suffix string
}

func newSuffix() string { return fmt.Sprintf("_%08x", rand.Uint32()) }

func (p private) name(name string) string {
	if name == "" || driver.IsRetryTopic(name) { // a retry topic's name comes from a view, as it is
		return name
	}
	return name + p.suffix
}

func (p private) plain(topic string) string {
	if driver.IsRetryTopic(topic) {
		return topic
	}
	return strings.TrimSuffix(topic, p.suffix)
}

func (p private) group(g mq.Group) mq.Group {
	return mq.Group{Name: p.name(g.Name), Instance: g.Instance}
}

func (p private) queue(q mq.TopicQueue) mq.TopicQueue {
	return mq.TopicQueue{Topic: p.name(q.Topic), Queue: q.Queue}
}

func (p private) member(m driver.Member) driver.Member {
	m.Group, m.Topic = p.group(m.Group), p.name(m.Topic)
	return m
}

func (p private) lease(l driver.Lease) driver.Lease {
	l.Topic = p.name(l.Topic)
	return l
}

func (p private) message(m mq.Message) mq.Message {
	m.Topic = p.plain(m.Topic)
	return m
}

func mapped[T any](items []T, change func(T) T) []T {
	items = slices.Clone(items)
	for i := range items {
		items[i] = change(items[i])
	}
	return items
}

type sent chan sendResult

type sendResult struct {
	offset int64
	err    error
}

func (s sent) Sent(receipts []driver.Receipt, err error) {
	if err != nil {
		s <- sendResult{err: err}
	} else {
		s <- sendResult{offset: receipts[0].Offset}
	}
}

// settle returns when all that the broker has acknowledged can be read. It
// indexes its log a moment later and in order, so this waits for a further message.
func (p private) settle(ctx context.Context) error {
	const topic = "settle"
	queues, err := p.Conn.Route(ctx, topic)
	if err != nil {
		return err
	}
	queue, done := mq.TopicQueue{Topic: topic, Queue: queues[0]}, make(sent, 1)
	if err := p.Conn.Send(&driver.SendRequest{TopicQueue: queue, Batch: driver.BatchOf(mq.Message{Body: []byte{0}})}, done); err != nil {
		return err
	}
	marker := <-done
	for ; marker.err == nil; time.Sleep(time.Millisecond) {
		if bounds, err := p.Conn.Bounds(ctx, queue); err != nil || bounds.To > marker.offset {
			return err
		}
	}
	return marker.err
}

func (p private) Route(ctx context.Context, topic string) ([]mq.Queue, error) {
	return p.Conn.Route(ctx, p.name(topic))
}

func (p private) Send(request *driver.SendRequest, done driver.SendWaiter) error {
	own := *request
	own.TopicQueue, own.Checker = p.queue(own.TopicQueue), p.name(own.Checker)
	return p.Conn.Send(&own, done)
}

func (p private) NextCheck(ctx context.Context, checker string) (mq.Message, error) {
	m, err := p.Conn.NextCheck(ctx, p.name(checker))
	return p.message(m), err
}

func (p private) Pull(ctx context.Context, request driver.PullRequest) (driver.PullResult, error) {
	if request.Group.Name == "" && !request.Wait && request.Only == nil && request.Offset == 0 { // a test looks at what is stored
		if err := p.settle(ctx); err != nil {
			return driver.PullResult{}, err
		}
	}
	request.TopicQueue, request.Group = p.queue(request.TopicQueue), p.group(request.Group)
	if part := request.Part; part != nil {
		request.Part = func(result driver.PullResult) { part(p.pulled(result)) }
	}
	result, err := p.Conn.Pull(ctx, request)
	return p.pulled(result), err
}

func (p private) pulled(result driver.PullResult) driver.PullResult {
	result.Blocks = driver.BlocksOf(mapped(result.Messages(), p.message)...)
	return result
}

func (p private) Bounds(ctx context.Context, queue mq.TopicQueue) (mq.Range, error) {
	if err := p.settle(ctx); err != nil {
		return mq.Range{}, err
	}
	return p.Conn.Bounds(ctx, p.queue(queue))
}

func (p private) OffsetAt(ctx context.Context, queue mq.TopicQueue, t time.Time) (int64, error) {
	return p.Conn.OffsetAt(ctx, p.queue(queue), t)
}

func (p private) Join(ctx context.Context, m driver.Member) error {
	if err := p.settle(ctx); err != nil {
		return err
	}
	return p.Conn.Join(ctx, p.member(m))
}

func (p private) Leave(ctx context.Context, m driver.Member) error {
	return p.Conn.Leave(ctx, p.member(m))
}

func (p private) Watch(ctx context.Context, m driver.Member, seen uint64) (driver.View, error) {
	view, err := p.Conn.Watch(ctx, p.member(m), seen)
	view.Queues = mapped(view.Queues, func(q mq.TopicQueue) mq.TopicQueue { return mq.TopicQueue{Topic: m.Topic, Queue: q.Queue} })
	return view, err
}

func (p private) Lock(ctx context.Context, m driver.Member, queues []mq.TopicQueue) ([]driver.Lease, error) {
	leases, err := p.Conn.Lock(ctx, p.member(m), mapped(queues, p.queue))
	for i := range leases {
		leases[i].Topic = p.plain(leases[i].Topic)
	}
	return leases, err
}

func (p private) Unlock(ctx context.Context, m driver.Member, leases []driver.Lease) error {
	return p.Conn.Unlock(ctx, p.member(m), mapped(leases, p.lease))
}

func (p private) Commit(ctx context.Context, group mq.Group, commits []driver.Commit) error {
	return p.Conn.Commit(ctx, p.group(group), mapped(commits, func(c driver.Commit) driver.Commit {
		c.Lease = p.lease(c.Lease)
		return c
	}))
}

func (p private) Progress(ctx context.Context, group mq.Group, queue mq.TopicQueue) (driver.Ranges, error) {
	return p.Conn.Progress(ctx, p.group(group), p.queue(queue))
}

func (p private) SendBack(ctx context.Context, request driver.SendBack) error {
	request.Group, request.Lease = p.group(request.Group), p.lease(request.Lease)
	return p.Conn.SendBack(ctx, request)
}

func (p private) Find(ctx context.Context, query mq.Query) ([]mq.Message, error) {
	if err := p.settle(ctx); err != nil {
		return nil, err
	}
	query.Topic = p.name(query.Topic)
	found, err := p.Conn.Find(ctx, query)
	return mapped(found, p.message), err
}
