package native

import (
	"net"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/internal/wire"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// An eagerPipe lets a sender hurry, and leaves the writing to the link.
type eagerPipe struct{ net.Conn }

func (eagerPipe) WriteNow([]byte) int { return 0 }

type unheard struct{}

func (unheard) Sent([]driver.Receipt, error) {}

func TestFullBundlesOfAStreamWaitOnlyForAHurryAnAnswerOrAWholeWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		arrived := make(chan int32, 64)
		server := wire.NewLink(far, wire.LinkOptions{Idle: linkIdle, MaxFrame: wire.MaxFrameSize, Serve: func(f *wire.Frame) { arrived <- f.Opaque }})
		c := NewClient(new(Dialer))
		link := c.Frame(eagerPipe{near}, nil)
		c.link, c.unavailable = link, nil
		var running sync.WaitGroup
		running.Go(func() { _ = server.Run() })
		running.Go(func() { link.Run(t.Context()) })
		defer running.Wait()
		defer link.Close(wire.ErrLinkClosed)

		var batch driver.Batch // which has a bundle to itself
		for range streamMessages {
			batch.Add(&driver.Message{Body: make([]byte, wire.MaxBundleSize/2/streamMessages)})
		}
		arrivedAfter := func(sends int) int {
			for range sends {
				require.NoError(t, c.Send(&driver.SendRequest{Batch: batch}, unheard{}))
				synctest.Wait()
			}
			synctest.Wait()
			return len(arrived)
		}
		require.Equal(t, hurriedBundles, arrivedAfter(hurriedBundles+3))
		c.Hurry()
		require.Equal(t, hurriedBundles+3, arrivedAfter(0))

		require.Equal(t, hurriedBundles+3, arrivedAfter(3))
		server.Send((&wire.Frame{Opaque: <-arrived}).Fail(mq.ErrInvalid))
		before := arrivedAfter(0)
		require.Equal(t, hurriedBundles+3-1+2, before, "all but the last, which could take more")

		const wholeWrite = writeBytes / wire.MaxBundleSize
		require.Equal(t, before, arrivedAfter(wholeWrite))
		require.Equal(t, before+wholeWrite+1, arrivedAfter(1))
	})
}
