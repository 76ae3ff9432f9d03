package fetch

import (
	"context"
	"log/slog"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/wake"
)

// A scriptedBroker has something to notify of when grew fires.
type scriptedBroker struct {
	pull func(context.Context, driver.PullRequest) (driver.PullResult, error)
	grew wake.Signal
	// failure is what it notifies of.
	failure error
}

func (b *scriptedBroker) Pull(ctx context.Context, request driver.PullRequest) (driver.PullResult, error) {
	return b.pull(ctx, request)
}

func (b *scriptedBroker) Notify(_ driver.PullRequest, ready func(error)) func() bool {
	return b.grew.Then(func() { ready(b.failure) })
}

// A roomySink always has space for ten messages.
type roomySink struct {
	added   []driver.Blocks
	skipped driver.Ranges
	closes  int
}

func (*roomySink) AwaitDemand(context.Context)  {}
func (*roomySink) AwaitRoom(context.Context)    {}
func (*roomySink) Space() (int, int)            { return 10, 1 << 30 }
func (s *roomySink) Add(blocks driver.Blocks)   { s.added = append(s.added, blocks) }
func (s *roomySink) Skip(offsets driver.Ranges) { s.skipped.Merge(offsets) }
func (s *roomySink) Close()                     { s.closes++ }

// read starts a fetcher of so many queues, each at offset 5. stop checks that it closes each sink once.
func read(t *testing.T, broker Broker, pool *Pool, queues int) (sinks []roomySink, stop func()) {
	f := New(broker, pool, driver.Member{}, slog.New(slog.DiscardHandler))
	f.SetQueues(queues)
	ctx, cancel := context.WithCancel(t.Context())
	sinks = make([]roomySink, queues)
	var cursors []*Cursor
	for i := range sinks {
		cursors = append(cursors, f.Open(ctx, &driver.Lease{Offset: 5}, &sinks[i]))
		cursors[i].Start()
	}
	synctest.Wait()
	return sinks, func() {
		cancel()
		for _, c := range cursors {
			c.Wake()
			c.Wake()
		}
		synctest.Wait()
		for i := range sinks {
			require.Equal(t, 1, sinks[i].closes)
		}
	}
}

// stalling counts its pulls, and answers none.
func stalling(pulls *atomic.Int64) *scriptedBroker {
	return &scriptedBroker{pull: func(ctx context.Context, _ driver.PullRequest) (driver.PullResult, error) {
		pulls.Add(1)
		<-ctx.Done()
		return driver.PullResult{}, ctx.Err()
	}}
}

func TestAPullGoesToTheSinkWholeAndWhatItLeavesOutIsSkipped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requests [][]any
		selected := driver.BlocksOf([]mq.Message{{Offset: 6}, {Offset: 7}, {Offset: 9}}...)
		sinks, stop := read(t, &scriptedBroker{pull: func(_ context.Context, r driver.PullRequest) (driver.PullResult, error) {
			switch requests = append(requests, []any{r.Offset, r.Wait, r.MaxMessages, r.MaxBytes}); len(requests) {
			case 1:
				return driver.PullResult{Blocks: selected, Next: 12, Bounds: mq.Range{To: 20}}, nil
			case 2:
				return driver.PullResult{Next: 20, Bounds: mq.Range{To: 20}}, nil
			}
			return driver.PullResult{}, mq.ErrClosed
		}}, NewPool(), 1)
		stop()

		require.Equal(t, [][]any{{int64(5), true, 10, maxPullBytes}, {int64(12), false, 10, maxPullBytes}, {int64(20), true, 10, maxPullBytes}}, requests)
		require.Equal(t, []driver.Blocks{selected}, sinks[0].added)
		require.Equal(t, driver.Ranges{{From: 5, To: 6}, {From: 8, To: 9}, {From: 10, To: 20}}, sinks[0].skipped)
	})
}

func TestManyQueuesWaitForMessagesAndForTheirTurnsWithoutGoroutines(t *testing.T) {
	for _, haveMessages := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var pulls atomic.Int64
			broker, before := stalling(&pulls), runtime.NumGoroutine()
			_, stop := read(t, broker, NewPool(), 1000)
			defer stop()
			require.Zero(t, pulls.Load())
			if haveMessages {
				broker.grew.Fire()
				synctest.Wait()
				require.EqualValues(t, pullsAtOnce, pulls.Load())
			}
			require.Less(t, runtime.NumGoroutine()-before, 100)
		})
	}
}

func TestAWaitThatFailsIsRepeatedAfterAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pulls atomic.Int64
		broker := stalling(&pulls)
		_, stop := read(t, broker, NewPool(), fewQueues+1)
		defer stop()
		for _, broker.failure = range []error{mq.ErrUnreachable, nil} {
			broker.grew.Fire()
			synctest.Wait()
		}
		require.Zero(t, pulls.Load())

		time.Sleep(time.Minute)
		broker.grew.Fire()
		synctest.Wait()
		require.EqualValues(t, pullsAtOnce, pulls.Load())
	})
}

func TestAnAppHasFewPullsAtOnceUnlessTheyStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pulls atomic.Int64
		broker, pool := stalling(&pulls), NewPool()
		for range 2 * poolPulls / pullsAtOnce {
			_, stop := read(t, broker, pool, fewQueues+1)
			defer stop()
		}
		broker.grew.Fire()
		synctest.Wait()
		require.EqualValues(t, poolPulls, pulls.Load())

		time.Sleep(stalledAfter)
		synctest.Wait()
		require.EqualValues(t, 2*poolPulls, pulls.Load())
	})
}
