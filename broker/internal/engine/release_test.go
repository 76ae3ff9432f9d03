package engine_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/admin"
	"github.com/fxmq/fxmq/broker/internal/engine"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

var billingLetters = queueOf("%DLQ%billing", 0)

func (r *rig) stateIn(group, id string) mq.State {
	for _, fate := range r.fates(id) {
		if fate.Group.String() == group {
			return fate.State
		}
	}
	return ""
}

func TestADeadLetterThatAllItsReadersHaveFinishedWaitsNoMore(t *testing.T) {
	operate(t, func(t *testing.T, r *rig) {
		ids := r.bury(r.reader("billing", orders), 5)
		recovery, alerts := r.reader("recovery", billingLetters), r.reader("alerts", billingLetters)
		recovery.finish(0, 2)
		recovery.finish(3, 4)
		require.Equal(t, ids, r.deadLetters("billing"))
		alerts.finish(1, 5)
		require.Equal(t, []string{ids[0], ids[2], ids[4]}, r.deadLetters("billing"))

		third := got(readAll(t, r, billingLetters, mq.Group{}))[2]
		require.NoError(t, recovery.sendBack(driver.Receipt{Handle: third.Handle, Offset: 2}, false, 0), "it is its reader's retry now")
		alerts.leave()
		require.NoError(t, r.deleteGroup("alerts"))
		r.reader("late", billingLetters)

		r.throughRestarts(func() {
			require.Equal(t, ids[4:], r.deadLetters("billing"))
			require.EqualValues(t, 1, r.overview().DeadLetters)
			require.Equal(t, mq.TakenOver, r.stateIn("billing", ids[0]))
			require.Equal(t, mq.Dead, r.stateIn("billing", ids[4]))
			require.Empty(t, got(r.api().Resend(t.Context(), admin.Letters{Group: "billing", IDs: ids[:4]})).Done)
			require.Equal(t, ids, r.ids(billingLetters, "late"))
		})
	})
}

func TestADeadLetterThatItsReadersOnlyPassedOverStillWaits(t *testing.T) {
	join := func(r *rig, member driver.Member) *reader {
		member.Group.Name, member.Topic, member.Client = "recovery", billingLetters.Topic, "test"
		require.NoError(r.t, r.Join(r.t.Context(), member))
		return &reader{r, member, got(r.Lock(r.t.Context(), member, []mq.TopicQueue{billingLetters}))[0]}
	}
	for name, passOver := range map[string]func(*rig){
		"by its start":    func(r *rig) { join(r, driver.Member{From: mq.Start{Last: true}}).finish(0, 2) },
		"by its selector": func(r *rig) { join(r, driver.Member{Selector: mq.Selector{Tags: "paid"}}).finish(0, 2) },
		"by an earlier selector": func(r *rig) {
			narrow := join(r, driver.Member{Selector: mq.Selector{Tags: "paid"}})
			narrow.finish(0, 2)
			narrow.leave()
			join(r, driver.Member{}).finish(0, 2)
		},
		"by a reset": func(r *rig) {
			join(r, driver.Member{})
			got(r.api().Reset(r.t.Context(), admin.ResetRequest{Group: "recovery", Topic: billingLetters.Topic, Last: true}))
		},
		"by a stock client's start": func(r *rig) {
			require.NoError(r.t, r.Track(r.t.Context(), driver.Member{Group: mq.Group{Name: "recovery"}, Topic: billingLetters.Topic, Client: "stock"}))
			require.NoError(r.t, r.StoreOffsets(r.t.Context(), map[engine.GroupQueue]int64{{Group: "recovery", TopicQueue: billingLetters}: 2}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			operate(t, func(t *testing.T, r *rig) {
				ids := r.bury(r.reader("billing", orders), 2)
				passOver(r)
				require.Empty(t, r.ids(billingLetters, "recovery"))
				time.Sleep(2 * retention)
				synctest.Wait()
				require.Equal(t, ids, r.deadLetters("billing"))
				require.Equal(t, admin.HeldDeadLetters, got(r.api().Holds(t.Context(), admin.Page{})).Items[0].Kind)
			})
		})
	}
}

func TestAStockClientTakesDeadLettersOver(t *testing.T) {
	operate(t, func(t *testing.T, r *rig) {
		ids := r.bury(r.reader("billing", orders), 4)
		require.NoError(t, r.Track(t.Context(), driver.Member{Group: mq.Group{Name: "recovery"}, Topic: billingLetters.Topic, Client: "stock"}))
		for _, offset := range []int64{0, 3} {
			require.NoError(t, r.StoreOffsets(t.Context(), map[engine.GroupQueue]int64{{Group: "recovery", TopicQueue: billingLetters}: offset}))
		}
		require.Equal(t, ids[3:], r.deadLetters("billing"))
	})
}

func TestNoReaderGetsADeadLetterThatWasResentOrDiscarded(t *testing.T) {
	operate(t, func(t *testing.T, r *rig) {
		ids := r.bury(r.reader("billing", orders), 3)
		paused := r.reader("paused", billingLetters)
		got(r.api().Resend(t.Context(), admin.Letters{Group: "billing", IDs: ids[:1]}))
		got(r.api().Discard(t.Context(), admin.Letters{Group: "billing", IDs: ids[2:]}))
		require.Equal(t, []driver.Lease{paused.lease}, got(r.Watch(t.Context(), paused.member, 0)).Recalled, "it may have fetched them")
		r.reader("late", billingLetters)

		r.throughRestarts(func() {
			for _, group := range []string{"paused", "late"} {
				require.Equal(t, ids[1:2], r.ids(billingLetters, group))
				require.Equal(t, mq.Filtered, r.stateIn(group, ids[0]))
			}
			require.Equal(t, mq.Discarded, r.stateIn("billing", ids[2]))
		})
	})
}

func TestAnExpiredDeadLetterDoesNotShowAsWaiting(t *testing.T) {
	for _, want := range []mq.State{mq.Discarded, mq.TakenOver} {
		operate(t, func(t *testing.T, r *rig) {
			r.reader("slow", audit)
			kept := mq.Message{ID: "kept", Body: make([]byte, 12<<10)} // which keeps the file from being copied without the dead letter
			r.send(driver.SendRequest{TopicQueue: audit, Batch: driver.BatchOf(kept)})
			id := r.bury(r.reader("billing", orders), 1)[0]
			if want == mq.Discarded {
				got(r.api().Discard(t.Context(), admin.Letters{Group: "billing", All: true}))
			} else {
				r.reader("recovery", billingLetters).finish(0, 1)
			}
			time.Sleep(2 * retention)
			synctest.Wait()
			require.Empty(t, r.ids(billingLetters))
			require.Equal(t, want, r.stateIn("billing", id))
		})
	}
}
