package commit

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/internal/store"
	"github.com/fxmq/fxmq/broker/mq"
)

// A helped is a running queue, with a helper that has just earned its turn.
type helped struct {
	*Queue
	t       *testing.T
	helper  Helper
	machine counter
	// flush is how long the disk takes, and answered counts the entries that the helper has committed.
	flush    time.Duration
	answered int
	ended    chan struct{}
}

func withHelper(t *testing.T, test func(t *testing.T, h *helped)) {
	synctest.Test(t, func(t *testing.T) {
		h := &helped{Queue: NewQueue(time.Now, nil), t: t, flush: quickEntry / 2, ended: make(chan struct{})}
		h.helper.Within = func(answer func()) {
			h.answered++
			answer()
		}
		go func() {
			defer close(h.ended)
			(&Local{Machine: &h.machine, Overlap: 1 << 20, Append: func(payload []byte) (store.Entry, error) {
				time.Sleep(h.flush)
				return store.Entry{Payload: payload}, nil
			}}).Run(h.Queue)
		}()
		defer h.Refuse(mq.ErrClosed)
		synctest.Wait()
		for range helpAfterAlone {
			require.False(t, h.commits(&h.helper, "warm"))
		}
		h.machine.applied = nil
		test(t, h)
	})
}

func (h *helped) proposeAs(helper *Helper, body string) *Pending {
	result := NewPending()
	require.NoError(h.t, h.ProposeAs(helper, func(d *Draft, _ time.Time) {
		d.Add(1, func(b []byte) []byte { return append(b, body...) })
		d.Await(result)
	}))
	synctest.Wait()
	return result
}

// commits has a record stored, and reports whether the rig's helper did that itself.
func (h *helped) commits(helper *Helper, body string) bool {
	before, result := h.answered, h.proposeAs(helper, body)
	helper.Help()
	require.NoError(h.t, result.Wait(h.t.Context()))
	synctest.Wait()
	return h.answered > before
}

func TestAHelperCommitsOnlySmallProposalsWhileItIsAloneOnAQuickDisk(t *testing.T) {
	withHelper(t, func(t *testing.T, h *helped) {
		require.True(t, h.commits(&h.helper, "a"))
		require.False(t, h.commits(&h.helper, string(make([]byte, smallProposal))))

		h.flush = quickEntry + 12*quickByte // the limit for this record with its header
		require.True(t, h.commits(&h.helper, "slow"))
		h.flush = 0
		require.False(t, h.commits(&h.helper, "after a slow one"))
		require.True(t, h.commits(&h.helper, "after a quick one"))

		require.False(t, h.commits(new(Helper), "another client's"))
		require.False(t, h.commits(&h.helper, "after that"))
	})
}

func TestAnEntryOfManyProposalsMayTakeLongerAndStillBeQuick(t *testing.T) {
	withHelper(t, func(t *testing.T, h *helped) {
		h.flush = 2 * quickEntry
		for range 3 {
			for range 8 {
				h.proposeAs(&h.helper, string(make([]byte, smallProposal*3/4)))
			}
			require.True(t, h.commits(&h.helper, "the last of a burst"))
		}
	})
}

func TestNobodyElseWaitsForAHelperThatIsHeldUp(t *testing.T) {
	withHelper(t, func(t *testing.T, h *helped) {
		own := h.proposeAs(&h.helper, "own")
		require.NoError(t, propose(t, h.Queue, "other").Wait(t.Context()))
		require.NoError(t, own.Wait(t.Context()))

		own = h.proposeAs(&h.helper, "last")
		h.Refuse(mq.ErrClosed)
		<-h.ended
		require.NoError(t, own.Wait(t.Context()))
		h.helper.Help()
		require.Equal(t, []string{"own", "other", "last"}, h.machine.applied)
		require.Zero(t, h.answered)
	})
}

func TestWhatComesDuringAHelpersFlushFollowsIt(t *testing.T) {
	withHelper(t, func(t *testing.T, h *helped) {
		h.proposeAs(&h.helper, "own")
		go h.helper.Help()
		synctest.Wait()
		announced := make(chan *Pending, 1)
		h.Soon(func() { announced <- propose(t, h.Queue, "announced") })
		require.NoError(t, (<-announced).Wait(t.Context()))
		synctest.Wait()

		h.proposeAs(&h.helper, "own again")
		go h.helper.Help()
		synctest.Wait()
		require.NoError(t, propose(t, h.Queue, "other").Wait(t.Context()))
		require.Equal(t, []string{"own", "announced", "own again", "other"}, h.machine.applied)
		require.Equal(t, 2, h.answered)
	})
}

func TestAHelperLeavesItsProposalsToALoopThatIsBusy(t *testing.T) {
	withHelper(t, func(t *testing.T, h *helped) {
		h.proposeAs(nil, "other")
		require.False(t, h.commits(&h.helper, "own"))
		require.Equal(t, []string{"other", "own"}, h.machine.applied)
	})
}

func TestTheLoopEndsOnlyAfterAHelpersEntry(t *testing.T) {
	withHelper(t, func(t *testing.T, h *helped) {
		h.proposeAs(&h.helper, "own")
		go h.helper.Help()
		synctest.Wait()
		h.Refuse(mq.ErrClosed)
		<-h.ended
		require.Equal(t, []string{"own"}, h.machine.applied)
		require.Equal(t, 1, h.answered)
	})
}
