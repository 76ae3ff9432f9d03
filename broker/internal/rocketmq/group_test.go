package rocketmq

import (
	"testing"
	"time"

	"github.com/fxmq/fxmq/broker/internal/wire"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

var billing = driver.Member{Group: mq.Group{Name: "billing"}, Topic: "orders", Client: "me", Selector: mq.Selector{Tags: "支付"}}

// hold joins, and locks the queue on each broker.
func (f *fake) hold() (driver.View, []driver.Lease) {
	f.NoError(f.Join(f.Context(), billing))
	view, err := f.Watch(f.Context(), billing, 0)
	f.NoError(err)
	leases, err := f.Lock(f.Context(), billing, view.Queues)
	f.NoError(err)
	f.Len(leases, 2)
	return view, leases
}

func (f *fake) finish(lease driver.Lease, from, to int64) error {
	return f.Commit(f.Context(), billing.Group, []driver.Commit{{Lease: lease, Finished: driver.Ranges{{From: from, To: to}}}})
}

func TestProgressIsTheFirstUnfinishedOffset(t *testing.T) {
	withFake(t, func(f *fake) {
		_, leases := f.hold()
		for _, r := range []mq.Range{{From: 5, To: 9}, {From: 0, To: 3}, {From: 3, To: 5}} {
			f.NoError(f.finish(leases[0], r.From, r.To))
		}
		var stored []string
		for _, request := range f.requests("a", wire.CodeCommitOffset) {
			stored = append(stored, request.Fields["commitOffset"])
		}
		f.Equal([]string{"3", "9"}, stored)
		f.Contains(string(f.requests("a", wire.CodeHeartbeat)[0].Body), `"codeSet":[823177]`)
	})
}

func TestALeaseIsFencedWhenItCannotBeTrusted(t *testing.T) {
	for name, fault := range map[string]func(*fake){
		"the broker restarts":    func(f *fake) { f.setDown("a", false) },
		"the broker goes silent": func(f *fake) { f.on("a", wire.CodeHeartbeat, func(*wire.Frame) *wire.Frame { return silence }) },
		"another has the lock": func(f *fake) {
			f.on("a", wire.CodeLock, func(r *wire.Frame) *wire.Frame { return r.Answer(wire.OK, nil, wire.JSON(wire.LockReply{})) })
		},
		"the broker has a new master": func(f *fake) {
			f.routes.NoteMasters([]wire.Broker{{Name: "a", Addresses: map[string]string{"0": "a2"}}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			withFake(t, func(f *fake) {
				view, leases := f.hold()
				time.Sleep(5*time.Minute + greetEvery/3)
				f.NoError(f.finish(leases[0], 0, 1), "it has been renewed")

				fault(f)
				began := time.Now()
				_, err := f.Watch(f.Context(), billing, view.Version)
				f.ErrorIs(err, mq.ErrFenced)
				f.Less(time.Since(began), trustFor)
				f.ErrorIs(f.finish(leases[0], 1, 2), mq.ErrFenced)
				f.ErrorIs(f.SendBack(f.Context(), driver.SendBack{Group: billing.Group, Lease: leases[0], Offset: 1}), mq.ErrFenced)
				f.NoError(f.finish(leases[1], 0, 1), "the other broker's still holds")
			})
		})
	}
}

func TestAMemberThatIsLeavingKeepsItsLocksButIsOutOfTheGroup(t *testing.T) {
	withFake(t, func(f *fake) {
		_, leases := f.hold()
		leaving := billing
		leaving.Leaving = true
		f.NoError(f.Join(f.Context(), leaving))
		f.Len(f.requests("a", wire.CodeUnregister), 1)
		beats := len(f.requests("a", wire.CodeHeartbeat))
		time.Sleep(5 * time.Minute)
		for _, beat := range f.requests("a", wire.CodeHeartbeat)[beats:] { // the producer's go on
			f.NotContains(string(beat.Body), "billing")
		}
		f.NoError(f.finish(leases[0], 0, 1), "it has been renewed")
	})
}

func TestABackoffIsRoundedUpToALevelAndSentBackOnce(t *testing.T) {
	withFake(t, func(f *fake) {
		_, leases := f.hold()
		for offset, delay := range []driver.Delay{{}, {For: time.Second}, {For: 11 * time.Second}, {For: 3 * time.Hour}, {Level: 7}} {
			for range 2 {
				f.NoError(f.SendBack(f.Context(), driver.SendBack{Group: billing.Group, Lease: leases[0], Offset: int64(offset), Delay: delay}))
			}
		}
		var got []int64
		for _, request := range f.requests("a", wire.CodeSendBack) {
			got = append(got, request.Fields.Int("delayLevel"))
		}
		f.Equal([]int64{1, 1, 4, 18, 7}, got)
	})
}

func TestAMessageThatCannotBeReadIsNotSkipped(t *testing.T) {
	withFake(t, func(f *fake) {
		f.on("a", wire.CodePull, func(r *wire.Frame) *wire.Frame {
			var body []byte
			for offset := r.Fields.Int("queueOffset"); offset < 3; offset++ { // the second claims to be compressed
				body, _ = (&wire.Record{Topic: "orders", Offset: offset, SysFlag: int(offset % 2), Host: host, Body: []byte("x")}).Append(body)
			}
			return r.Answer(wire.OK, wire.Fields{"nextBeginOffset": "3", "minOffset": "0", "maxOffset": "3"}, body)
		})
		request := driver.PullRequest{TopicQueue: onA, MaxMessages: 10, MaxBytes: 1 << 20}
		result, err := f.Pull(f.Context(), request)
		f.NoError(err)
		f.Len(result.Messages(), 1)
		f.EqualValues(1, result.Next)
		request.Offset = result.Next
		_, err = f.Pull(f.Context(), request)
		f.ErrorContains(err, "at offset 1")
	})
}

func TestOnlyAGroupsFirstMemberStoresItsStart(t *testing.T) {
	withFake(t, func(f *fake) {
		f.on("a", wire.CodeQueryOffset, answer(wire.NotFound))
		f.on("b", wire.CodeQueryOffset, answer(wire.NotFound))
		second := billing
		second.Client = "second"
		for _, member := range []driver.Member{billing, second} {
			f.NoError(f.Join(f.Context(), member))
			f.Len(f.requests("a", wire.CodeCommitOffset), 1, "a second could overwrite the first member's progress")
		}
	})
}

func TestAResetIsFollowedThoughItIsToldToAPullThatMissedAMessage(t *testing.T) {
	withFake(t, func(f *fake) {
		_, leases := f.hold()
		f.on("a", wire.CodeMaxOffset, func(r *wire.Frame) *wire.Frame { return r.Answer(wire.OK, wire.Fields{"offset": "4"}, nil) })
		f.on("a", wire.CodePull, func(r *wire.Frame) *wire.Frame {
			time.Sleep(5 * time.Second)
			return r.Answer(wire.PullMoved, wire.Fields{"nextBeginOffset": "1", "minOffset": "0", "maxOffset": "4"}, nil)
		})
		began := time.Now()
		result, err := f.Pull(f.Context(), driver.PullRequest{TopicQueue: onA, Group: billing.Group, Offset: 3, Wait: true})
		f.NoError(err)
		f.Equal([]any{int64(4), parkedAfter}, []any{result.Bounds.To, time.Since(began)})

		time.Sleep(5 * time.Second)
		commits := f.requests("a", wire.CodeCommitOffset)
		f.Len(commits, 1)
		f.Equal("1", commits[0].Fields["commitOffset"])
		f.ErrorIs(f.finish(leases[0], 0, 4), mq.ErrFenced)
	})
}

func TestAPullPastTheEndMovesNoOtherReadersGroup(t *testing.T) {
	withFake(t, func(f *fake) {
		f.hold()
		f.on("a", wire.CodePull, func(r *wire.Frame) *wire.Frame {
			return r.Answer(wire.PullMoved, wire.Fields{"nextBeginOffset": "90", "minOffset": "0", "maxOffset": "90"}, nil)
		})
		_, err := f.Pull(f.Context(), driver.PullRequest{TopicQueue: onA, Offset: 100, Wait: true})
		f.NoError(err)
		f.Empty(f.requests("a", wire.CodeCommitOffset))
	})
}
