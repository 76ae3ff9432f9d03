package commit

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/listener/internal/backoff"
)

type brokerFunc func([]driver.Commit) error

func (f brokerFunc) Commit(_ context.Context, _ mq.Group, commits []driver.Commit) error {
	return f(commits)
}

func newCommitter(broker brokerFunc) *Committer {
	return New(broker, mq.Group{}, slog.New(slog.DiscardHandler))
}

func TestAFailedCommitIsMadeAgainWithWhatWasFinishedMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tries []driver.Ranges
		c := newCommitter(func(commits []driver.Commit) error {
			if tries = append(tries, commits[0].Finished); len(tries) == 1 {
				return errors.New("down")
			}
			return nil
		})
		go c.Run(t.Context())
		p, began := c.Track(&driver.Lease{}, nil), time.Now()
		p.Finish(driver.Ranges{{To: 1}})
		synctest.Wait()
		p.Finish(driver.Ranges{{From: 1, To: 2}})
		p.Flush(t.Context())
		require.Equal(t, []driver.Ranges{{{To: 1}}, {{To: 2}}}, tries)
		require.Equal(t, backoff.Broker, time.Since(began))
	})
}

func TestABusyQueuesProgressIsStoredSooner(t *testing.T) {
	for finished, want := range map[int64]time.Duration{busyMessages: interval, busyMessages + 1: busyInterval} {
		synctest.Test(t, func(t *testing.T) {
			c := newCommitter(func([]driver.Commit) error { return nil })
			go c.Run(t.Context())
			p, began := c.Track(&driver.Lease{}, nil), time.Now()
			for _, offsets := range []mq.Range{{To: finished}, {From: finished, To: finished + 1}} {
				p.Finish(driver.Ranges{offsets})
				p.Flush(t.Context())
			}
			require.Equal(t, want, time.Since(began))
		})
	}
}

func TestQueuesShareACommitAndOnlyTheFencedOneIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sizes []int
		var lost []uint64
		c := newCommitter(func(commits []driver.Commit) error {
			if sizes = append(sizes, len(commits)); slices.ContainsFunc(commits, func(c driver.Commit) bool { return c.Lease.Epoch == 1 }) {
				return mq.ErrFenced
			}
			return nil
		})
		var last *Progress
		for epoch := range uint64(3) {
			last = c.Track(&driver.Lease{Epoch: epoch}, func() { lost = append(lost, epoch) })
			last.Finish(driver.Ranges{{To: 1}})
		}
		go c.Run(t.Context())
		last.Flush(t.Context())
		require.Equal(t, []int{3, 1, 1, 1}, sizes)
		require.Equal(t, []uint64{1}, lost)
	})
}
