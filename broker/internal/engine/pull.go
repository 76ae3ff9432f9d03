package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/fxmq/fxmq/broker/filter"
	"github.com/fxmq/fxmq/broker/internal/clock"
	"github.com/fxmq/fxmq/broker/internal/ledger"
	"github.com/fxmq/fxmq/broker/internal/presence"
	"github.com/fxmq/fxmq/broker/internal/record"
	"github.com/fxmq/fxmq/broker/internal/state"
	"github.com/fxmq/fxmq/broker/internal/traffic"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/wake"
)

// A reader implements [driver.Reader].
type reader struct {
	ledger   *ledger.Ledger
	clock    *clock.Clock
	filters  *filter.Cache
	traffic  *traffic.Traffic
	presence *presence.Presence
}

var picks = sync.Pool{New: func() any { return new(ledger.Pick) }}

// Pull implements [driver.Reader]. Thousands of goroutines may wait in it, so it keeps their stacks small.
func (r *reader) Pull(ctx context.Context, request driver.PullRequest) (result driver.PullResult, err error) {
	var own driver.Copier
	err = r.pull(ctx, &request, &result, own.Add)
	result.Blocks = own.Blocks
	return result, err
}

// PullEach is Pull for a server, which gets each run in the log's memory and must not keep it.
func (r *reader) PullEach(ctx context.Context, request driver.PullRequest, take func(driver.Run)) (result driver.PullResult, err error) {
	err = r.pull(ctx, &request, &result, func(run driver.Run, _ int) { take(run) })
	return result, err
}

func (r *reader) pull(ctx context.Context, request *driver.PullRequest, result *driver.PullResult, take ledger.Taker) error {
	selected, err := r.filters.Compile(request.Selector)
	for err == nil {
		var grew <-chan struct{}
		if grew, err = r.try(request, selected, result, take); grew != nil {
			err = r.clock.Wait(ctx, grew, 0)
		} else if errors.Is(err, ledger.ErrExpired) {
			err = nil
		} else {
			break
		}
	}
	return err
}

// try returns a channel instead of a result if the request is to wait for it.
func (r *reader) try(request *driver.PullRequest, selected *filter.Filter, result *driver.PullResult, take ledger.Taker) (grew <-chan struct{}, _ error) {
	pick := picks.Get().(*ledger.Pick)
	defer picks.Put(pick)
	var counted *traffic.Tally
	err := r.ledger.ViewQueue(record.QueueOf(request.TopicQueue), func(v *ledger.View, q *state.Queue) error {
		var awaited *wake.Signal
		if result.Bounds, awaited = r.reach(v, q, request); awaited != nil && request.Wait && len(request.Only) == 0 {
			grew = awaited.Next()
			return nil
		}
		counted = r.traffic.TallyForPull(v.State, request)
		return pick.Choose(v, q, result.Bounds.To, request, selected, r.rivals(v, request, selected))
	})
	if err == nil && grew == nil {
		err = r.ledger.ReadPick(pick, take)
		result.Next = pick.Next
		counted.Deliver(pick.Handed, pick.Next)
	}
	return grew, err
}

// reach returns the offsets that a request may read. If it is at their end, awaited fires when that may have changed.
func (r *reader) reach(v *ledger.View, q *state.Queue, request *driver.PullRequest) (bounds mq.Range, awaited *wake.Signal) {
	if bounds = q.Bounds(); !request.AnyOrder {
		bounds.To = v.OrderedEnd(request.Group, record.QueueOf(request.TopicQueue), q)
	}
	switch from := max(request.Offset, q.Min); {
	case v.IsPaused(request.Group.Name):
		bounds.To, awaited = min(bounds.To, from), &r.traffic.Reconfigured
	case from == q.Max:
		awaited = r.traffic.Grew(q)
	case bounds.To <= from && from < q.Max:
		awaited = &r.traffic.Progressed
	}
	return bounds, awaited
}

// Notify implements [driver.Reader], without a goroutine. It has nothing to tell once the engine has closed.
func (r *reader) Notify(request driver.PullRequest, ready func(error)) (stop func() bool) {
	_ = r.ledger.ViewQueue(record.QueueOf(request.TopicQueue), func(v *ledger.View, q *state.Queue) error { // a pull gets the same error
		if _, awaited := r.reach(v, q, &request); awaited != nil {
			stop = awaited.Then(func() { ready(nil) })
		}
		return nil
	})
	return stop
}

// Bounds implements [driver.Reader].
func (r *reader) Bounds(_ context.Context, id mq.TopicQueue) (bounds mq.Range, err error) {
	err = r.ledger.ViewQueue(record.QueueOf(id), func(_ *ledger.View, q *state.Queue) error {
		bounds = q.Bounds()
		return nil
	})
	return bounds, err
}

// OffsetAt implements [driver.Reader].
func (r *reader) OffsetAt(ctx context.Context, id mq.TopicQueue, t time.Time) (int64, error) {
	bounds, err := r.Bounds(ctx, id)
	if err != nil {
		return 0, err
	}
	return r.ledger.OffsetAt(record.QueueOf(id), bounds, record.At(t))
}
