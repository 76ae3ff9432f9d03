package engine_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/internal/record"
	"github.com/fxmq/fxmq/broker/internal/repair"
	"github.com/fxmq/fxmq/broker/internal/store"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// batchOf has a message for each id from first up to end, with the tag "even" or "odd".
func batchOf(first, end int) (batch driver.Batch, ids []string) {
	for n := first; n < end; n++ {
		m := message(fmt.Sprintf("b%05d", n))
		m.Tag, m.Keys = []string{"even", "odd"}[n%2], append(m.Keys, "shared")
		batch.Add(&m)
		ids = append(ids, m.ID)
	}
	return batch, ids
}

func (r *rig) sendBatch(request driver.SendRequest) []driver.Receipt {
	r.t.Helper()
	answer := <-begin(r, request)
	require.NoError(r.t, answer.err)
	return answer.receipts
}

func inFormat(format int) func(*rig) { return func(r *rig) { r.options.Format = format } }

func TestEachMessageOfABatchIsFoundByItsOwnNames(t *testing.T) {
	r := newRig(t)
	batch, ids := batchOf(0, 300)
	receipts := r.sendBatch(driver.SendRequest{TopicQueue: orders, Batch: batch})
	require.Less(t, r.records(), 10)
	for _, change := range []func(){func() {}, r.restart, func() { r.stop(); r.removeIndex(); require.NoError(t, r.start()) }} {
		change()
		all := got(readAll(t, r, orders, mq.Group{}))
		require.Equal(t, all, got(r.Find(t.Context(), mq.Query{Topic: "orders", Key: "shared", Limit: 999})))
		for i, m := range all {
			require.Equal(t, driver.Receipt{Handle: m.Handle, Offset: int64(i)}, receipts[i])
			require.Equal(t, ids[i], m.ID)
			require.Equal(t, all[i:i+1], got(r.Find(t.Context(), mq.Query{ID: m.ID})))
			require.Equal(t, all[i:i+1], got(r.Find(t.Context(), mq.Query{Topic: "orders", Key: "key-" + m.ID})))
			require.Equal(t, m, got(r.Locate(m.Handle)).Message)
		}
		_, err := r.Locate(all[len(all)-1].Handle + 1)
		require.ErrorIs(t, err, mq.ErrNotFound)
	}
}

// records counts the message records in the log.
func (r *rig) records() (n int) {
	applied, _ := r.Ledger.Applied()
	require.NoError(r.t, r.Ledger.Log.Scan(applied.Position, func(_ store.Ref, body []byte) error {
		if record.IsMessage(body) {
			n++
		}
		return nil
	}))
	return n
}

// Whatever a pull asks for, batches give it what single records do.
func TestPullsSeeNoDifferenceBetweenBatchesAndSingleRecords(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 5))
	singles, batches := newRig(t, inFormat(1)), newRig(t)
	const total = 400
	for sent := 0; sent < total; {
		end := min(total, sent+1+random.IntN(40))
		batch, _ := batchOf(sent, end)
		singles.sendBatch(driver.SendRequest{TopicQueue: orders, Batch: batch})
		batches.sendBatch(driver.SendRequest{TopicQueue: orders, Batch: batch})
		sent = end
	}
	require.Equal(t, total, singles.records())
	readers := []*reader{singles.reader("billing", orders), batches.reader("billing", orders)}
	for range 30 {
		from := random.Int64N(total)
		to := from + 1 + random.Int64N(9)
		readers[0].finish(from, to)
		readers[1].finish(from, to)
	}
	for range 300 {
		request := driver.PullRequest{TopicQueue: orders, Offset: random.Int64N(total), MaxMessages: 1 + random.IntN(90), MaxBytes: 1 << random.IntN(16)}
		switch random.IntN(4) {
		case 0:
			request.Selector.Tags = "odd"
		case 1:
			request.Group.Name = "billing"
		case 2:
			for offset := request.Offset; offset < total; offset += 1 + random.Int64N(9) {
				request.Only = append(request.Only, offset)
			}
		}
		require.Equal(t, pullToTheEnd(singles, request), pullToTheEnd(batches, request), "%+v", request)
	}
}

func pullToTheEnd(r *rig, request driver.PullRequest) (pulled []string) {
	for only := request.Only != nil; only && len(request.Only) > 0 || !only && request.Offset < got(r.Bounds(r.t.Context(), orders)).To; {
		result, bytes := got(r.Pull(r.t.Context(), request)), 0
		for m := range result.Blocks.Refs {
			p := m.Parcel()
			pulled, bytes = append(pulled, fmt.Sprint(p.Offset, p.ID(), string(p.Body))), bytes+p.Size()
		}
		require.LessOrEqual(r.t, result.Blocks.Count(), request.MaxMessages)
		require.True(r.t, result.Blocks.Count() <= 1 || bytes <= request.MaxBytes)
		require.Greater(r.t, result.Next, request.Offset)
		request.Offset, request.Only = result.Next, slices.DeleteFunc(slices.Clone(request.Only), func(o int64) bool { return o < result.Next })
	}
	return pulled
}

func TestARepeatGetsItsFirstReceiptsAlsoAcrossAnUpgrade(t *testing.T) {
	r := newRig(t, inFormat(1))
	var requests []driver.SendRequest
	var firsts [][]driver.Receipt
	for _, first := range []int{0, 200} {
		batch, _ := batchOf(first, first+200)
		requests = append(requests, driver.SendRequest{TopicQueue: orders, Batch: batch, Number: driver.Number{Producer: 7, Sequence: uint64(first)}})
		firsts = append(firsts, r.sendBatch(requests[len(requests)-1]))
		r.options.Format = 0
		r.restart()
	}
	for i, request := range requests {
		require.Equal(t, firsts[i], r.sendBatch(request))
	}
	require.Len(t, r.ids(orders), 400)
}

func TestOneMessageOfABatchFailsAloneAndHoldsOnlyItsBatchBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		billing := r.reader("billing", orders)
		var ids []string
		var receipts []driver.Receipt
		for first := 0; first < 30; first += 10 {
			batch, own := batchOf(first, first+10)
			ids, receipts = append(ids, own...), append(receipts, r.sendBatch(driver.SendRequest{TopicQueue: orders, Batch: batch})...)
		}
		require.NoError(t, billing.sendBack(receipts[3], true, 0))
		billing.finish(0, 15)
		require.Equal(t, []mq.State{mq.Consumed, mq.Dead, mq.Waiting},
			[]mq.State{r.stateIn("billing", ids[2]), r.stateIn("billing", ids[3]), r.stateIn("billing", ids[15])})

		time.Sleep(3 * retention)
		require.Equal(t, ids[10:], r.ids(orders))
		require.Equal(t, ids[15:], r.ids(orders, "billing"))
		require.Equal(t, ids[3:4], r.deadLetters("billing"))
		r.stop()
		require.Equal(t, repair.Findings{}, r.verify())
	})
}

func TestFormatOneIsKeptWhenAskedForAndCannotBeGoneBackTo(t *testing.T) {
	r := newRig(t, inFormat(1))
	mixed := driver.SendRequest{TopicQueue: audit, Number: driver.Number{Producer: 7}, Batch: driver.BatchOf(message("plain"), fixtureMessage())}
	_, _, err := r.try(mixed)
	require.ErrorIs(t, err, mq.ErrInvalid)
	r.restart()
	require.Equal(t, 1, got(store.CheckFormat(r.disk)))

	r.options.Format = 0
	r.restart()
	require.Equal(t, 2, got(store.CheckFormat(r.disk)))
	r.send(mixed)
	r.stop()
	r.options.Format = 1
	require.ErrorContains(t, r.start(), "store.format cannot be 1")
}

func TestASelectorDoesNotReadABatchThatLacksItsTags(t *testing.T) {
	r := newRig(t)
	batch, _ := batchOf(0, 100)
	r.sendBatch(driver.SendRequest{TopicQueue: orders, Batch: batch})
	for tags, read := range map[string]bool{"odd": true, "absent": false} {
		request := driver.PullRequest{TopicQueue: orders, MaxMessages: 10, MaxBytes: 1 << 20, Selector: mq.Selector{Tags: tags}}
		// A pull takes at most MaxMessages out of the log, and passes any number in the index.
		result := got(r.Pull(t.Context(), request))
		require.Equal(t, read, result.Next < 100, tags)
		require.Equal(t, read, result.Blocks.Count() == 10, tags)
	}
}

func TestAPullEndsFarOnInTheLogUnlessItsQueueIsThin(t *testing.T) {
	r := newRig(t)
	for _, count := range []int{1, 50, 50} {
		batch, _ := batchOf(0, count)
		r.sendBatch(driver.SendRequest{TopicQueue: orders, Batch: batch})
		for range 5 {
			r.sendBatch(driver.SendRequest{TopicQueue: audit, Batch: driver.BatchOf(mq.Message{ID: "filler", Body: make([]byte, 1<<20)})})
		}
	}
	for from, next := range map[int64]int64{0: 101, 1: 51} {
		request := driver.PullRequest{TopicQueue: orders, Offset: from, MaxMessages: 1000, MaxBytes: 1 << 20}
		require.Equal(t, next, got(r.Pull(t.Context(), request)).Next)
	}
}
