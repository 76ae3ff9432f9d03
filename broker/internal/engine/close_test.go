package engine_test

import (
	"io"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/internal/disk/disktest"
	"github.com/fxmq/fxmq/broker/internal/record"
	"github.com/fxmq/fxmq/broker/internal/store"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

func TestCloseWaitsForAPullThatHasAFileOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.fill(orders, 200)
		synctest.Wait()
		var holding atomic.Bool
		reading, closed := make(chan struct{}), make(chan int, 1)
		r.disk.SetHook(func(op disktest.Op, name string) error {
			if op == disktest.Read && strings.HasSuffix(name, ".log") && holding.CompareAndSwap(false, true) {
				close(reading)
				for turns := 0; turns < 100_000 && len(closed) == 0; turns++ { // far more than a Close needs
					runtime.Gosched()
				}
			}
			return nil
		})
		go func() {
			<-reading
			_ = r.Close()
			closed <- r.disk.OpenFiles()
		}()
		pulled := got(r.Pull(t.Context(), driver.PullRequest{TopicQueue: orders, MaxMessages: 1, MaxBytes: 1 << 20}))
		require.Len(t, pulled.Messages(), 1)
		require.Zero(t, <-closed)
	})
}

// A pull picks its records under the ledger's lock, and reads them without it.
func TestNoFileIsOpenedAfterClose(t *testing.T) {
	r := newRig(t)
	r.fill(orders, 200)
	_, first, err := r.Ledger.ReadOffset(record.QueueOf(orders), 0)
	require.NoError(t, err)
	r.stop()
	r.disk.SetHook(func(op disktest.Op, name string) error {
		t.Errorf("%s of %s", op, name)
		return nil
	})
	_, err = r.Ledger.Read(first)
	require.ErrorIs(t, err, mq.ErrClosed)
	_, err = r.Ledger.Log.Locate(first.Record.Handle)
	require.ErrorIs(t, err, mq.ErrClosed)
	r.Ledger.Log.Prefetch([]store.Ref{first.Record})
}

func TestCloseEndsABackupThatNobodyReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.fill(orders, 200)
		archive := got(r.api().Backup(t.Context()))
		defer archive.Close()
		got(io.CopyN(io.Discard, archive, 4<<10))
		synctest.Wait()
		r.stop()
		_, err := io.Copy(io.Discard, archive)
		require.ErrorIs(t, err, mq.ErrClosed)
	})
}
