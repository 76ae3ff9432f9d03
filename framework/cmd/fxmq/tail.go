package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/fxmq/fxmq/broker/admin"
	"github.com/fxmq/fxmq/broker/filter"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

var errEnough = errors.New("enough messages have been printed")

func newTail() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "tail TOPIC",
		Short:   "Print a topic's messages as they come, without consuming them",
		Example: "  fxmq tail orders --tags 'created || paid'\n  fxmq tail %DLQ%billing --from first --follow=false",
		Args:    cobra.ExactArgs(1),
	}
	addClientFlags(cmd)
	t, flags := &tail{from: place{last: true, text: "last"}}, cmd.Flags()
	flags.StringVar(&t.selector.Tags, "tags", "", "only these tags, as 'a || b'")
	flags.StringVar(&t.selector.SQL, "sql", "", "only what this SQL92 selector picks")
	flags.IntVar(&t.left, "count", 0, "stop after this many messages")
	flags.BoolVar(&t.follow, "follow", true, "wait for new messages")
	flags.Int("queue", 0, "only this queue")
	t.from.addFlag(cmd, "from", placesHelp)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		_, badSelector := filter.Parse(t.selector)
		if err := errors.Join(driver.CheckReadableTopic(args[0]), badSelector); err != nil {
			return misuse{err}
		}
		if t.out, t.queue = newPrinter(cmd), optional(cmd, "queue"); t.from.offset != nil && t.queue == nil {
			return misusef("--from: an offset needs --queue")
		}
		return asClient(cmd, func() error { return t.run(cmd.Context(), args[0]) }, &t.conn)
	}
	return cmd
}

// A tail reads the queues of a topic, in no group.
type tail struct {
	conn     mq.Conn
	selector mq.Selector
	from     place
	queue    *int
	follow   bool

	mu   sync.Mutex
	out  printer
	left int // without a limit, it starts at zero and never returns there
	done bool
}

func (t *tail) run(ctx context.Context, topic string) error {
	queues, err := t.conn.Route(ctx, topic)
	if err != nil {
		return err
	}
	if t.queue != nil {
		if queues = slices.DeleteFunc(slices.Clone(queues), func(q mq.Queue) bool { return q.ID != *t.queue }); len(queues) == 0 {
			return fmt.Errorf("queue %d of topic %q: %w", *t.queue, topic, mq.ErrNotFound)
		}
	}
	readers, reading := errgroup.WithContext(ctx)
	for _, queue := range queues {
		readers.Go(func() error { return t.read(reading, mq.TopicQueue{Topic: topic, Queue: queue}) })
	}
	if err := readers.Wait(); ctx.Err() == nil && !errors.Is(err, errEnough) {
		return err
	}
	return nil
}

func (t *tail) read(ctx context.Context, queue mq.TopicQueue) error {
	bounds, err := t.conn.Bounds(ctx, queue)
	request := driver.PullRequest{TopicQueue: queue, Offset: bounds.From, Selector: t.selector, MaxMessages: 256, MaxBytes: 1 << 20, Wait: t.follow}
	switch {
	case t.from.last:
		request.Offset = bounds.To
	case t.from.offset != nil:
		request.Offset = min(max(*t.from.offset, bounds.From), bounds.To)
	case err == nil && !t.from.time.IsZero():
		request.Offset, err = t.conn.OffsetAt(ctx, queue, t.from.time)
	}
	for err == nil && (t.follow || request.Offset < bounds.To) {
		var result driver.PullResult
		result, err = t.conn.Pull(ctx, request)
		messages := result.Messages()
		for i := 0; err == nil && i < len(messages); i++ {
			err = t.print(queue.Topic, &messages[i])
		}
		request.Offset = result.Next
	}
	return err
}

func (t *tail) print(topic string, read *mq.Message) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.done {
		return errEnough
	}
	m := admin.Message{
		ID: read.ID, Topic: read.Topic, Tag: read.Tag, Keys: read.Keys, OrderKey: read.OrderKey, Headers: read.Headers,
		Body: read.Body, Size: len(read.Body), In: topic, Queue: read.Queue.ID, Offset: read.Offset, Handle: read.Handle,
		Retries: read.Retries, LastError: read.LastError, BornAt: read.BornAt, StoredAt: read.StoredAt,
	}
	err := t.out.result(m, func() {
		cells := []any{m.StoredAt, position(m), m.ID, destination(m), string(m.Body)}
		if m.LastError != "" {
			cells = append(cells, "failed: "+plain(m.LastError))
		}
		t.out.row(cells...)
	})
	if t.left--; t.left == 0 && err == nil {
		t.done, err = true, errEnough
	}
	return err
}
