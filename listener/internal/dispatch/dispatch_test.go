package dispatch_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/loglimit"
	"github.com/fxmq/fxmq/listener/internal/dispatch"
	"github.com/fxmq/fxmq/listener/internal/schedule"
)

const (
	messages = 1000
	// slow comes after so many quick calls that it is in the middle of a long turn.
	slow = 300
)

// A rig has one queue, whose messages each have a key of their own.
type rig struct {
	*testing.T
	*dispatch.Dispatcher
	queue    *dispatch.Queue
	end      context.CancelFunc
	released chan struct{}
	// release lets the slow message's handler return.
	release func()

	mu       sync.Mutex
	started  []int64
	finished driver.Ranges
}

type source struct{ *rig }

func (source) Name() mq.TopicQueue                         { return mq.TopicQueue{} }
func (source) Reload([]int64, bool) (driver.Blocks, error) { return nil, mq.ErrUnsupported }

func (s source) Handle(call *dispatch.Call) {
	for more := true; more; more = call.Next() {
		s.mu.Lock()
		s.started = append(s.started, call.Messages[0].Offset())
		s.mu.Unlock()
		if call.Messages[0].Offset() == slow {
			<-s.released
		}
	}
}

func (s source) Finish(offsets driver.Ranges) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finished.Merge(offsets)
}

// withSlowMessage runs a test from the moment when nothing more happens without time passing.
func withSlowMessage(t *testing.T, order schedule.Order, concurrency int, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		logger, released := slog.New(slog.DiscardHandler), make(chan struct{})
		held, end := context.WithCancel(t.Context())
		r := &rig{T: t, released: released, end: end, release: sync.OnceFunc(func() { close(released) })}
		r.Dispatcher = dispatch.New(dispatch.Config{
			Schedule: schedule.Config{Order: order, Batch: 1}, Concurrency: concurrency, OverdueAfter: time.Hour,
			Budget: new(dispatch.Budget), Logger: logger, Failures: loglimit.New(logger, 1, time.Second),
		})
		r.queue = r.Open(held, source{r})
		defer r.Stop()
		defer r.queue.Close(t.Context())
		defer r.release()
		var pulled []mq.Message
		for offset := range int64(messages) {
			pulled = append(pulled, mq.Message{Offset: offset, OrderKey: fmt.Sprint(offset)})
		}
		r.queue.Add(driver.BlocksOf(pulled...))
		synctest.Wait()
		test(r)
	})
}

func (r *rig) expect(started int, finished ...mq.Range) {
	r.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	require.Len(r, r.started, started)
	require.Len(r, slices.Compact(slices.Sorted(slices.Values(r.started))), started, "none starts twice")
	require.Equal(r, driver.Ranges(finished), r.finished)
}

func TestAFreeWorkerTakesOverAtOnceWhatASlowOneHasReserved(t *testing.T) {
	for _, order := range []schedule.Order{schedule.Unordered, schedule.ByKey} {
		withSlowMessage(t, order, 2, func(r *rig) {
			r.expect(messages, mq.Range{To: slow}, mq.Range{From: slow + 1, To: messages})
		})
	}
}

func TestWhatCameBeforeASlowMessageIsCountedAtOnceAndFinishedWithinATimeSlice(t *testing.T) {
	for _, order := range []schedule.Order{schedule.Unordered, schedule.ByQueue, schedule.ByKey} {
		withSlowMessage(t, order, 1, func(r *rig) {
			require.EqualValues(r, slow, r.Stats().OK)
			time.Sleep(schedule.TimeSlice)
			r.expect(slow+1, mq.Range{To: slow})
			r.release()
			r.expect(messages, mq.Range{To: messages})
			require.IsIncreasing(r, r.started)
			require.EqualValues(r, messages, r.Stats().Times.Count)
		})
	}
}

func TestAPauseHoldsReservedMessagesToo(t *testing.T) {
	withSlowMessage(t, schedule.Unordered, 1, func(r *rig) {
		r.SetPaused(true)
		r.release()
		r.expect(slow+1, mq.Range{To: slow + 1})
		r.SetPaused(false)
		r.expect(messages, mq.Range{To: messages})
	})
}

func TestNoReservedMessageStartsOnceItsSourceHasEnded(t *testing.T) {
	withSlowMessage(t, schedule.Unordered, 1, func(r *rig) {
		r.end()
		r.release()
		r.expect(slow+1, mq.Range{To: slow + 1})
	})
}

func TestClosingWaitsForTheRunningHandlerAndStartsNoOther(t *testing.T) {
	withSlowMessage(t, schedule.ByQueue, 1, func(r *rig) {
		began := time.Now()
		time.AfterFunc(time.Millisecond, r.release)
		r.queue.Close(r.Context())
		require.Equal(r, time.Millisecond, time.Since(began))
		r.expect(slow+1, mq.Range{To: slow + 1})
	})
}
