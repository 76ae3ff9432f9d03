package schedule

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// pulled returns a batch with a message for each letter of keys, from an offset on.
func pulled(from int64, keys string) driver.Blocks {
	run := driver.Run{Parcel: driver.Pack(&mq.Message{Offset: from, OrderKey: keys[:1]})}
	for _, key := range keys[1:] {
		run.More.Add(&mq.Message{OrderKey: string(key)})
	}
	var own driver.Copier
	own.Add(run, len(keys))
	return own.Blocks
}

func offsetsOf(t *Turn) (offsets []int64) {
	for _, p := range t.Messages {
		offsets = append(offsets, p.Offset())
	}
	return offsets
}

func cursorOf(t *Turn) *Cursor {
	c := new(Cursor)
	c.Reset(t)
	return c
}

func take(s *Scheduler, now time.Duration) *Turn {
	t := new(Turn)
	s.Take(t, now)
	return t
}

func TestTurnsGrowWhileCallsAreQuickAndShrinkAfterASlowOne(t *testing.T) {
	s, q := New(Config{Batch: 1}), new(Queue)
	blocks := pulled(0, string(make([]byte, 100)))
	s.Add(q, blocks)
	require.Equal(t, len(blocks), q.only.spans.len, "a block is one span")
	var lengths []int
	for _, took := range []time.Duration{0, 0, 0, TimeSlice / 2, TimeSlice, 0} {
		turn := take(s, 0)
		reserved := cursorOf(turn).Left()
		turn.Advance(reserved)
		s.Settle(turn, Outcome{}, took)
		lengths = append(lengths, 1+reserved)
	}
	require.Equal(t, []int{1, 2, 4, 8, 8, 1}, lengths)
}

func TestRevokingFreesEveryKeyButTheOneInHand(t *testing.T) {
	s, q := New(Config{Order: ByKey, Batch: 1}), new(Queue)
	s.Add(q, pulled(0, "abcabc"))
	s.turnLength = 3
	turn := take(s, 0)
	require.Nil(t, s.Next())
	require.False(t, turn.Exclusive())
	turn.Advance(1)

	s.Preempt(turn)
	require.False(t, turn.HasReserved())
	require.Equal(t, driver.Ranges{{To: 1}}, turn.Finished)
	require.Equal(t, []int64{2}, offsetsOf(take(s, 0)))
	require.Equal(t, []int64{3}, offsetsOf(take(s, 0)))
	require.Nil(t, s.Next())
}

func TestAFailedBatchIsEvictedAndComesBackAsItWas(t *testing.T) {
	s, q := New(Config{Order: ByQueue, Batch: 3}), new(Queue)
	s.Add(q, pulled(0, "aa"))
	parked := s.Settle(take(s, 0), Outcome{Results: []Result{Failed, Failed}, Error: "down"}, 0)
	s.Add(q, pulled(2, "aa"))
	require.Nil(t, s.Next())
	require.Zero(t, s.memory)

	s.Unpark(parked)
	reload := s.TakeReload()
	require.Equal(t, []int64{0, 1}, reload.Offsets)
	require.True(t, reload.All)
	require.False(t, s.Reloaded(reload, pulled(0, "aa")))
	turn := take(s, 0)
	require.Equal(t, []any{[]int64{0, 1}, 1, "down"}, []any{offsetsOf(turn), turn.Retries, turn.LastError})
}

func TestALaneGoesOnWithoutAnEvictedMessageThatHasExpired(t *testing.T) {
	s, q := New(Config{Order: ByKey, Batch: 1}), new(Queue)
	s.Add(q, pulled(0, "aa"))
	s.Unpark(s.Settle(take(s, 0), Outcome{Results: []Result{Failed}}, 0))
	require.True(t, s.Reloaded(s.TakeReload(), nil))
	require.False(t, s.Reloaded(s.TakeReload(), pulled(1, "a")))
	turn := take(s, 0)
	require.Equal(t, []any{[]int64{1}, 0}, []any{offsetsOf(turn), turn.Retries})
}

func TestARateSpacesTurnsAndIdleTimeEarnsNoBurst(t *testing.T) {
	s, q := New(Config{Batch: 1, Rate: 10}), new(Queue)
	s.Add(q, pulled(0, "aaa"))
	s.turnLength = 3
	require.False(t, take(s, time.Hour).HasReserved())
	require.Equal(t, 100*time.Millisecond, s.Pace(time.Hour))
	late := time.Hour + 101*time.Millisecond
	require.Zero(t, s.Pace(late))
	take(s, late)
	require.Equal(t, 99*time.Millisecond, s.Pace(late), "a late timer is made up for")
}

func TestATurnCatchesUpWithItsCursorInStepsOfAnyLength(t *testing.T) {
	for step := 1; step < 100; step++ {
		s, q := New(Config{Batch: 1}), new(Queue)
		s.Add(q, append(pulled(0, string(make([]byte, 50))), pulled(60, string(make([]byte, 50)))...))
		s.turnLength = maxTurnLength
		turn := take(s, 0)
		var finished driver.Ranges
		for cursor, current := cursorOf(turn), turn.Messages[0]; cursor.Left() >= step; {
			for range step {
				finished.Add(mq.Range{From: current.Offset(), To: current.Offset() + 1})
				current = cursor.Next()
			}
			turn.Advance(step)
			require.Equal(t, []driver.Ref{current}, turn.Messages)
			require.Equal(t, finished, turn.Finished)
		}
	}
}

func TestOnlyWhileCallsAreQuickMayAPullExceedASmallShare(t *testing.T) {
	s, q := New(Config{Batch: 1}), new(Queue)
	s.SetQueues(1000)
	s.SetAllowance(8 << 20)
	require.Equal(t, Size{minQueueMessages, minQueueBytes}, s.Space(q))
	s.turnLength = quickPullTurn
	require.Equal(t, Size{quickPullMessages, quickPullBytes}, s.Space(q))
	s.SetAllowance(20_000)
	require.Equal(t, Size{quickPullMessages, 20_000}, s.Space(q), "but not the consumer's allowance")
}

func TestOnlyQuickCallsWithoutKeysStretchTheWindow(t *testing.T) {
	for _, c := range []struct {
		order              Order
		turnLength, factor int
	}{{Unordered, quickTurn, quickFactor}, {Unordered, 1, 1}, {ByKey, quickTurn, 1}} {
		s := New(Config{Order: c.order, Batch: 1})
		s.turnLength = c.turnLength
		require.Equal(t, c.factor*maxQueueMessages, s.Space(new(Queue)).Messages)
	}
}

func TestAKeyThatLagsKeepsNoNeighboursAlive(t *testing.T) {
	s, q := New(Config{Order: ByKey, Batch: 1}), new(Queue)
	s.Add(q, pulled(0, "ab"))
	s.Add(q, pulled(maxQueueMessages, "bac"))
	sharing := map[string][]int{}
	for key, l := range q.lanes {
		for i := range l.spans.len {
			m := l.spans.at(i).at(0)
			require.Equal(t, []any{key, l.spans.at(i).offset}, []any{m.OrderKey(), m.Offset()})
			sharing[key] = append(sharing[key], m.Block.Len())
		}
	}
	require.Equal(t, map[string][]int{"a": {2, 1}, "b": {2, 3}, "c": {3}}, sharing)
}
