package engine_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/internal/state"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

func TestARepeatedSendGetsItsFirstResultAndAGapIsRefused(t *testing.T) {
	r := newRig(t)
	numbered := func(id string, sequence uint64) driver.SendRequest {
		return driver.SendRequest{TopicQueue: orders, Batch: driver.BatchOf(message(id)), Number: driver.Number{Producer: 7, Sequence: sequence}}
	}
	_, first := r.send(numbered("a", 0))
	_, second := r.send(numbered("b", 1))
	_, _, err := r.try(numbered("d", 3))
	require.ErrorIs(t, err, mq.ErrOutOfOrder)
	require.ErrorIs(t, err, mq.ErrRefused)

	r.kill()
	require.NoError(t, r.start())
	_, again := r.send(numbered("b", 1))
	require.Equal(t, second, again)
	r.stop()
	r.removeIndex()
	require.NoError(t, r.start())
	_, again = r.send(numbered("a", 0))
	require.Equal(t, first, again)
	r.send(numbered("c", 2))
	require.Equal(t, []string{"a", "b", "c"}, r.ids(orders))
}

func TestWritesUnderAnOldLeaseAreFenced(t *testing.T) {
	r := newRig(t)
	old := r.reader("billing", orders)
	id, receipt := r.send(driver.SendRequest{TopicQueue: orders})
	rival := old.member
	rival.Client = "rival"
	require.NoError(t, r.Join(t.Context(), rival))
	leases, err := r.Lock(t.Context(), rival, []mq.TopicQueue{orders})
	require.NoError(t, err)
	require.Empty(t, leases)

	require.NoError(t, r.Leave(t.Context(), old.member))
	leases, err = r.Lock(t.Context(), rival, []mq.TopicQueue{orders})
	require.NoError(t, err)
	require.Greater(t, leases[0].Epoch, old.lease.Epoch)
	require.ErrorIs(t, r.Commit(t.Context(), old.member.Group, []driver.Commit{{Lease: old.lease, Finished: driver.Ranges{{To: 1}}}}), mq.ErrFenced)
	require.ErrorIs(t, old.sendBack(receipt, true, 0), mq.ErrFenced)
	require.Equal(t, []string{id}, r.ids(orders, "billing"))
}

func TestARepeatedSendBackMakesOneCopy(t *testing.T) {
	r := newRig(t)
	billing := r.reader("billing", orders)
	id, receipt := r.send(driver.SendRequest{TopicQueue: orders})
	require.NoError(t, billing.sendBack(receipt, true, 0))
	require.NoError(t, billing.sendBack(receipt, true, 0))
	require.Equal(t, []string{id}, r.ids(queueOf("%DLQ%billing", 0)))
}

func TestProgressCannotCoverMessagesToCome(t *testing.T) {
	r := newRig(t)
	r.reader("billing", orders).finish(0, 100)
	require.Equal(t, r.fill(orders, 2), r.ids(orders, "billing"))
}

func TestGrowingATopicIsRefusedOverAnOrderedBacklog(t *testing.T) {
	ordered := func(id string) driver.Batch {
		m := message(id)
		m.OrderKey = "account"
		return driver.BatchOf(m)
	}
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inFormat1, func(r *rig) { r.options.Topics["orders"] = 4 })
		resize := func(queues int) error {
			r.stop()
			r.options.Topics["orders"] = queues
			return r.start()
		}
		r.reader("billing", orders)
		r.send(driver.SendRequest{TopicQueue: orders, Batch: ordered("queued")})
		require.ErrorContains(t, resize(8), "would reorder")
		require.NoError(t, resize(2), "the setting is a minimum")

		require.NoError(t, resize(4))
		r.reader("billing", orders).finish(0, 1)
		r.send(driver.SendRequest{TopicQueue: orders, Batch: ordered("delayed"), Delay: driver.Delay{For: time.Minute}})
		require.ErrorContains(t, resize(8), "would reorder")

		require.NoError(t, resize(4))
		time.Sleep(2 * time.Minute)
		r.reader("billing", orders).finish(0, 2)
		r.fill(orders, 1) // a message without a key is no obstacle
		require.NoError(t, resize(8))
		require.Equal(t, r.fill(queueOf("orders", 7), 1), r.ids(queueOf("orders", 7), "billing"))
	})
}

func TestADamagedIndexDoesNotKeepATopicFromGrowing(t *testing.T) {
	r := newRig(t)
	r.send(driver.SendRequest{TopicQueue: orders, Delay: driver.Delay{For: time.Hour}})
	r.stop()
	for _, file := range r.files(".index") {
		r.disk.Edit(file, func(data []byte) []byte { data[3]++; return data })
	}
	r.options.Topics["orders"] = 8
	require.NoError(t, r.start())
	r.fill(queueOf("orders", 7), 1)
}

func TestLimitsAreRefusedClearly(t *testing.T) {
	r := newRig(t, withLargeSizes, func(r *rig) { r.options.Topics["wide"] = state.MaxQueues - 6 })
	_, err := r.Route(t.Context(), "one-more")
	require.ErrorIs(t, err, mq.ErrLimit)
	require.ErrorContains(t, err, "at most 65536 queues")

	join := func(group, topic string) error {
		return r.Join(t.Context(), driver.Member{Group: mq.Group{Name: group}, Topic: topic, Client: "test"})
	}
	require.NoError(t, join("first", "wide"))
	require.NoError(t, join("second", "wide"))
	require.ErrorContains(t, join("third", "wide"), "read at most 131072 queues")

	r = newRig(t, withLargeSizes)
	for i := range state.MaxGroups {
		require.NoError(t, join(fmt.Sprint("group-", i), "audit"))
	}
	require.ErrorContains(t, join("one-more", "audit"), "at most 4096 groups")
}

func TestOffsetAtFindsTheFirstMessageSince(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		start := time.Now()
		for range 300 {
			r.fill(orders, 2)
			time.Sleep(time.Second)
		}
		r.restart()
		for since, want := range map[time.Duration]int64{-time.Hour: 0, 0: 0, time.Microsecond: 2, 123 * time.Second: 246, time.Hour: 600} {
			got, err := r.OffsetAt(t.Context(), orders, start.Add(since))
			require.NoError(t, err)
			require.Equal(t, want, got, since)
		}
	})
}

func TestFindPagesThroughAKeyThatManyMessagesShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		start := time.Now()
		var ids []string
		for i := range 350 {
			m := message(fmt.Sprint("id-", i))
			m.Keys = []string{"customer-1", "customer-1", "other"}
			r.send(driver.SendRequest{TopicQueue: orders, Batch: driver.BatchOf(m)})
			r.send(driver.SendRequest{TopicQueue: audit, Batch: driver.BatchOf(mq.Message{ID: "x" + m.ID, Keys: m.Keys, Body: m.Body})})
			ids = append(ids, m.ID)
			time.Sleep(time.Second)
		}
		find := func(query mq.Query) (ids []string) {
			query.Topic, query.Key = "orders", "customer-1"
			found, err := r.Find(t.Context(), query)
			require.NoError(t, err)
			for _, m := range found {
				ids = append(ids, m.ID)
			}
			return ids
		}
		require.Equal(t, ids[:100], find(mq.Query{}))
		require.Equal(t, ids, find(mq.Query{Limit: 1000}))
		require.Equal(t, ids[340:343], find(mq.Query{Since: start.Add(340 * time.Second), Limit: 3}))
	})
}

func TestFindRefusesMoreThanItShouldHoldInMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		for i := range 3 {
			m := mq.Message{ID: fmt.Sprint("id-", i), Keys: []string{"scan"}, Body: make([]byte, 3<<20)}
			r.send(driver.SendRequest{TopicQueue: orders, Batch: driver.BatchOf(m)})
		}
		_, err := r.Find(t.Context(), mq.Query{Topic: "orders", Key: "scan"})
		require.ErrorIs(t, err, mq.ErrTooLarge)
		require.ErrorContains(t, err, "set Limit to 2")
		found, err := r.Find(t.Context(), mq.Query{Topic: "orders", Key: "scan", Limit: 2})
		require.NoError(t, err)
		require.Len(t, found, 2)
	})
}

func TestAClockThatStepsBackKeepsEqualDelaysInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		delayed := driver.SendRequest{TopicQueue: orders, Delay: driver.Delay{For: time.Minute}}
		first, _ := r.send(delayed)
		r.Clock.Advance(-5 * time.Second)
		second, _ := r.send(delayed)
		time.Sleep(2 * time.Minute)
		require.Equal(t, []string{first, second}, r.ids(orders))
	})
}

func TestCloseAnswersEveryCallAndKeepsWhatItAcknowledged(t *testing.T) {
	for round := range 20 {
		r := newRig(t, func(r *rig) { r.options.Async = round%2 == 0 })
		billing := r.reader("billing", orders)
		var stored atomic.Int64
		var callers sync.WaitGroup
		busy := make(chan struct{})
		untilClosed := func(call func(i int) error) {
			callers.Go(func() {
				var err error
				for i := 0; err == nil; i++ {
					err = call(i)
				}
				assert.ErrorIs(t, err, mq.ErrClosed)
			})
		}
		for sender := range 4 {
			untilClosed(func(i int) error {
				request := driver.SendRequest{TopicQueue: orders, Batch: driver.BatchOf(message(fmt.Sprint(sender, "-", i)))}
				err := (<-begin(r, request)).err
				if err == nil && stored.Add(1) == int64(1+20*round) {
					close(busy)
				}
				return err
			})
		}
		untilClosed(func(i int) error {
			delayed := driver.SendRequest{TopicQueue: audit, Batch: driver.BatchOf(message(fmt.Sprint("t", i))), Delay: driver.Delay{For: 1}}
			return (<-begin(r, delayed)).err
		})
		untilClosed(func(i int) error {
			_, err := r.Pull(t.Context(), driver.PullRequest{TopicQueue: orders, Offset: int64(i), Wait: true, MaxMessages: 9, MaxBytes: 1 << 20})
			return err
		})
		untilClosed(func(i int) error {
			return r.Commit(t.Context(), billing.member.Group, []driver.Commit{{Lease: billing.lease, Finished: driver.Ranges{{To: int64(i)}}}})
		})
		<-busy
		r.stop()
		callers.Wait()

		r.disk = r.disk.AfterPowerCut(rand.New(rand.NewPCG(uint64(round), 0)))
		require.NoError(t, r.start())
		require.Len(t, r.ids(orders), int(stored.Load()))
		r.stop()
	}
}
