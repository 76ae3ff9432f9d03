package engine_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/admin"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

var billingPause = admin.PauseRequest{Group: "billing"}

func TestAPausedGroupGetsNothingAndShowsAsPaused(t *testing.T) {
	operate(t, func(t *testing.T, r *rig) {
		ctx, billing := t.Context(), r.reader("billing", orders)
		r.reader("shipping", orders).leave()
		billing.retry(time.Minute)
		ids := r.fill(orders, 3)
		require.NoError(t, r.api().PauseGroup(ctx, billingPause))
		view := got(r.Watch(ctx, billing.member, 0))
		require.True(t, view.Paused)
		require.Len(t, view.Recalled, 1)
		billing.finish(1, 2) // a handler that was running
		require.NoError(t, r.Advance(ctx, time.Hour, nil))

		r.throughRestarts(func() {
			require.NoError(t, r.Join(ctx, billing.member))
			require.Empty(t, got(r.Lock(ctx, billing.member, []mq.TopicQueue{orders})))
			require.Empty(t, r.ids(orders, "billing"))
			require.Empty(t, r.ids(queueOf("%RETRY%billing", 0), "billing"))
			require.Len(t, r.ids(orders, "shipping"), 4)

			paused := got(r.api().Groups(ctx, admin.GroupsRequest{Paused: true})).Items
			require.Len(t, paused, 1)
			require.EqualValues(t, 3, paused[0].Lag)
			require.Equal(t, 1, r.overview().Paused)
			for _, hold := range got(r.api().Holds(ctx, admin.Page{})).Items {
				require.Equal(t, hold.Group == "billing", hold.Paused)
			}
			fates, groups := r.fates(ids[2]), got(r.Stats()).Groups
			require.Equal(t, []bool{true, false, true, false}, []bool{fates[0].Paused, fates[1].Paused, groups[0].Paused, groups[1].Paused})
		})

		pulled := make(chan int, 1)
		go func() {
			result, err := r.Pull(ctx, driver.PullRequest{TopicQueue: orders, Group: billing.member.Group, Wait: true, MaxMessages: 9, MaxBytes: 1 << 20})
			assert.NoError(t, err)
			pulled <- result.Blocks.Count()
		}()
		r.fill(orders, 1)
		require.NoError(t, r.api().ConfigureGroup(ctx, admin.GroupChange{Group: "billing", RetryLimit: new(1)}))
		require.NoError(t, r.api().PauseGroup(ctx, billingPause))
		synctest.Wait()
		require.Empty(t, pulled)
		require.NoError(t, r.api().ResumeGroup(ctx, billingPause))
		require.Equal(t, 3, <-pulled)
		require.Len(t, got(r.Lock(ctx, billing.member, []mq.TopicQueue{orders})), 1)
	})
}

func TestAPauseHoldsWhatASharedQueueHasReadAhead(t *testing.T) {
	operate(t, func(t *testing.T, r *rig) {
		ctx, member := t.Context(), driver.Member{Group: mq.Group{Name: "billing"}, Topic: "audit", Claims: true}
		for _, member.Client = range []string{"a", "b"} {
			require.NoError(t, r.Join(ctx, member))
		}
		r.fill(audit, 3)
		claim := driver.ClaimRequest{Group: member.Group, Lease: got(r.Lock(ctx, member, []mq.TopicQueue{audit}))[0], Number: 1, Lanes: 1, Run: 1}
		claim.Held = got(r.ClaimMessages(ctx, claim)).Held
		require.NoError(t, r.api().PauseGroup(ctx, billingPause))
		claim.Number, claim.Wait = 2, time.Minute
		require.Empty(t, got(r.ClaimMessages(ctx, claim)).New)

		time.AfterFunc(time.Second, func() { assert.NoError(t, r.api().ResumeGroup(ctx, billingPause)) })
		claim.Number = 3
		require.Equal(t, driver.Ranges{{From: 1, To: 2}}, got(r.ClaimMessages(ctx, claim)).New)
		synctest.Wait()
	})
}

func TestAPauseOutlastsEveryInstanceAndEndsWithItsGroup(t *testing.T) {
	operate(t, func(t *testing.T, r *rig) {
		ctx, api := t.Context(), r.api()
		require.ErrorIs(t, api.PauseGroup(ctx, billingPause), mq.ErrNotFound)
		require.ErrorIs(t, api.ResumeGroup(ctx, billingPause), mq.ErrNotFound)
		instance := driver.Member{Group: mq.Group{Name: "billing", Instance: "a"}, Topic: "audit", Client: "test", Transient: true}
		require.NoError(t, r.Join(ctx, instance))
		r.fill(audit, 1)
		require.ErrorContains(t, api.PauseGroup(ctx, admin.PauseRequest{Group: "billing@a"}), `name it as "billing"`)
		require.NoError(t, api.PauseGroup(ctx, billingPause))
		require.NoError(t, r.Leave(ctx, instance))
		require.Len(t, got(api.Groups(ctx, admin.GroupsRequest{Paused: true})).Items, 1)

		instance.Group.Instance = "b"
		require.NoError(t, r.Join(ctx, instance))
		require.Empty(t, got(readAll(t, r, audit, instance.Group)))
		require.NoError(t, r.Leave(ctx, instance))
		require.NoError(t, r.deleteGroup("billing"))
		require.NoError(t, r.Join(ctx, instance))
		require.Len(t, got(readAll(t, r, audit, instance.Group)), 1)
	})
}

func TestACopyGoesOnFromItsSourceAndSaysWhatItLeaves(t *testing.T) {
	operate(t, func(t *testing.T, r *rig) {
		ctx, old := t.Context(), r.reader("old", orders)
		r.reader("old", audit)
		r.bury(old, 1)
		old.retry(0)
		old.retry(time.Hour)
		ids, audits := r.fill(orders, 3), r.fill(audit, 1)
		old.finish(4, 5)
		for to, reason := range map[string]string{"old": "exists already", "": "invalid", "a b": "invalid", "new@": "invalid"} {
			_, err := r.api().CopyGroup(ctx, admin.CopyRequest{From: "old", To: to})
			require.ErrorIs(t, err, mq.ErrInvalid, to)
			require.ErrorContains(t, err, reason)
		}
		result := got(r.api().CopyGroup(ctx, admin.CopyRequest{From: "old", To: "new"}))
		require.Equal(t, admin.CopyResult{Topics: []string{"audit", "orders"}, Lag: 3, Retries: 2, DeadLetters: 1}, result)

		old.finish(3, 6)
		time.Sleep(3 * retention)
		r.throughRestarts(func() {
			require.Equal(t, []string{ids[0], ids[2]}, r.ids(orders, "new"))
			require.Equal(t, audits, r.ids(audit, "new"))
		})
		r.reader("new", orders).finish(3, 6)
		require.Empty(t, r.ids(orders, "new"))
	})
}

func TestPausesAndCopiesWaitForTheirFormat(t *testing.T) {
	operate(t, func(t *testing.T, r *rig) {
		r.reader("billing", orders)
		_, err := r.api().CopyGroup(t.Context(), admin.CopyRequest{From: "billing", To: "new"})
		require.ErrorIs(t, err, mq.ErrUnsupported)
		require.ErrorIs(t, r.api().PauseGroup(t.Context(), billingPause), mq.ErrUnsupported)
	}, func(r *rig) { r.options.Format = 1 })
}
