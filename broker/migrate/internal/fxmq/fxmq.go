// Package fxmq is an fxmq broker as either side of a migration. It is the client of package transfer.
package fxmq

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/fxmq/fxmq/broker/internal/native"
	"github.com/fxmq/fxmq/broker/internal/transfer"
	"github.com/fxmq/fxmq/broker/migrate/internal/endpoint"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// A Broker is a server, a cluster's node or an app's port, as either side.
type Broker struct {
	client *native.Client
	// next numbers the sends, so that one is stored once through a failover, and none after one that failed.
	next driver.Number
}

// New returns the broker that a client reaches.
func New(client *native.Client) *Broker {
	return &Broker{client, driver.Number{Producer: rand.Uint64() | 1}}
}

func (f *Broker) ask(ctx context.Context, request transfer.Request) (answer transfer.Answer, err error) {
	encoded, err := json.Marshal(request)
	if err == nil {
		encoded, err = f.client.Transfer(ctx, encoded)
	}
	if err == nil {
		err = json.Unmarshal(encoded, &answer)
	}
	return answer, err
}

// Identity implements [endpoint.Reader].
func (f *Broker) Identity(ctx context.Context) (string, error) {
	answer, err := f.ask(ctx, transfer.Request{})
	if errors.Is(err, mq.ErrUnsupported) {
		err = fmt.Errorf("%w: this fxmq is too old to take part in a migration; upgrade it first", mq.ErrUnsupported)
	}
	return answer.Identity, err
}

// Settle has nothing to wait for, since fxmq acknowledges only what it has applied.
func (*Broker) Settle(context.Context) error { return nil }

// Topics implements [endpoint.Source].
func (f *Broker) Topics(ctx context.Context) ([]string, error) {
	answer, err := f.ask(ctx, transfer.Request{Topics: true})
	return answer.Topics, err
}

// Queues implements [endpoint.Reader].
func (f *Broker) Queues(ctx context.Context, topic string) ([]transfer.Queue, error) {
	answer, err := f.ask(ctx, transfer.Request{Queues: topic})
	return answer.Queues, err
}

// OffsetAt implements [endpoint.Source].
func (f *Broker) OffsetAt(ctx context.Context, queue mq.TopicQueue, t time.Time) (int64, error) {
	return f.client.OffsetAt(ctx, queue, t)
}

// Read implements [endpoint.Reader].
func (f *Broker) Read(ctx context.Context, queue mq.TopicQueue, offsets mq.Range, bytes int) ([]endpoint.Stored, int64, error) {
	const most = 4096
	result, err := f.client.Pull(ctx, driver.PullRequest{
		TopicQueue: queue, Offset: offsets.From, AnyOrder: true, MaxMessages: int(min(offsets.To-offsets.From, most)), MaxBytes: bytes,
	})
	page := make([]endpoint.Stored, 0, result.Blocks.Count())
	for m := range result.Blocks.Refs {
		if m.Offset() < offsets.To {
			page = append(page, endpoint.Stored{Parcel: m.Parcel()})
		}
	}
	return page, min(result.Next, offsets.To), err
}

// Subscriptions implements [endpoint.Reader].
func (f *Broker) Subscriptions(ctx context.Context, topics []string) (all []transfer.Subscription, _ error) {
	for _, topic := range topics {
		answer, err := f.ask(ctx, transfer.Request{Subscriptions: topic})
		if err != nil {
			return nil, err
		}
		all = append(all, answer.Subscriptions...)
	}
	return all, nil
}

// DeadLetters implements [endpoint.Source].
func (f *Broker) DeadLetters(ctx context.Context) (all []transfer.Queue, err error) {
	topics, err := f.Topics(ctx)
	for i := 0; i < len(topics) && err == nil; i++ {
		if driver.IsDeadLetterTopic(topics[i]) {
			var queues []transfer.Queue
			queues, err = f.Queues(ctx, topics[i])
			all = append(all, queues...)
		}
	}
	return all, err
}

// Timers implements [endpoint.Source].
func (f *Broker) Timers(ctx context.Context, visit func(transfer.Pending, error) error) error {
	for next := new(transfer.Bookmark); next != nil; {
		answer, err := f.ask(ctx, transfer.Request{Timers: next})
		for i := 0; i < len(answer.Timers) && err == nil; i++ {
			err = visit(answer.Timers[i], nil)
		}
		if next = answer.Next; err != nil {
			return err
		}
	}
	return nil
}

// Transactions implements [endpoint.Source].
func (f *Broker) Transactions(ctx context.Context) ([]transfer.Transaction, error) {
	answer, err := f.ask(ctx, transfer.Request{Transactions: true})
	return answer.Transactions, err
}

// Settings implements [endpoint.Source].
func (f *Broker) Settings(ctx context.Context) (transfer.Settings, error) {
	answer, err := f.ask(ctx, transfer.Request{Settings: true})
	return answer.Settings, err
}

// Caveats has none, since fxmq shows all that it has.
func (*Broker) Caveats(context.Context, []string) ([]string, error) { return nil, nil }

// Configure implements [endpoint.Target].
func (f *Broker) Configure(ctx context.Context, settings transfer.Settings) error {
	_, err := f.ask(ctx, transfer.Request{Configure: &settings})
	return err
}

// Limits keeps a group's progress small enough for one record.
func (f *Broker) Limits(ctx context.Context) (endpoint.Limits, error) {
	answer, err := f.ask(ctx, transfer.Request{Settings: true})
	return endpoint.Limits{Gaps: 64 << 10, Delay: math.MaxInt64, Brokers: 1, NoSettings: answer.NoSettings}, err
}

// Create implements [endpoint.Target].
func (f *Broker) Create(ctx context.Context, topic string, queues int) error {
	if _, err := f.ask(ctx, transfer.Request{Create: &transfer.Topic{Name: topic, Queues: queues}}); err != nil {
		return err
	}
	_, err := f.client.Route(ctx, topic) // which tells the client whether batches may mix keys
	return err
}

// Append implements [endpoint.Target].
func (f *Broker) Append(ctx context.Context, parts []endpoint.Part) (err error) {
	mixes := f.client.MixesKeys()
	joins := func(batch *driver.Batch, first, next *driver.Parcel) bool {
		return batch.Count < driver.BatchMessages && len(batch.Bytes)+endpoint.PackedSize(next) <= driver.BatchBytes && (mixes || first.OrderKey() == next.OrderKey())
	}
	var request driver.SendRequest
	var outcomes []endpoint.Outcome
	f.next.Oldest = f.next.Sequence
	for _, p := range parts {
		for len(p.Parcels) > 0 && err == nil {
			sent := endpoint.NewOutcome(p.Queue, p.Cut(&request, joins))
			request.Number = f.next
			if err = f.client.Send(&request, sent); err == nil {
				outcomes, f.next.Sequence = append(outcomes, sent), f.next.Sequence+uint64(request.Batch.Count)
			}
		}
	}
	for _, sent := range outcomes {
		if err := sent.Wait(ctx); err != nil {
			return err
		}
	}
	return err
}

// Subscribe implements [endpoint.Target].
func (f *Broker) Subscribe(ctx context.Context, sub transfer.Subscription) error {
	_, err := f.ask(ctx, transfer.Request{Subscribe: &sub})
	return err
}

// Store implements [endpoint.Target].
func (f *Broker) Store(ctx context.Context, messages []transfer.Pending) (int, error) {
	answer, err := f.ask(ctx, transfer.Request{Store: messages})
	return answer.Stored, err
}
