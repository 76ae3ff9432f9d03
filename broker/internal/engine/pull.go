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
		if result.Bounds = q.Bounds(); !request.AnyOrder {
			result.Bounds.To = v.OrderedEnd(request.Group, record.QueueOf(request.TopicQueue), q)
		}
		from, paused := max(request.Offset, q.Min), v.IsPaused(request.Group.Name)
		if paused {
			result.Bounds.To = min(result.Bounds.To, from)
		}
		switch waits := request.Wait && len(request.Only) == 0; {
		case waits && paused:
			grew = r.traffic.Reconfigured.Next()
		case waits && from == q.Max:
			grew = r.traffic.Grew(q)
		case waits && result.Bounds.To <= from && from < q.Max:
			grew = r.traffic.Progressed.Next()
		default:
			counted = r.traffic.TallyForPull(v.State, request)
			return pick.Choose(v, q, result.Bounds.To, request, selected, r.rivals(v, request, selected))
		}
		return nil
	})
	if err == nil && grew == nil {
		err = r.ledger.ReadPick(pick, take)
		result.Next = pick.Next
		counted.Deliver(pick.Handed, pick.Next)
	}
	return grew, err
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
