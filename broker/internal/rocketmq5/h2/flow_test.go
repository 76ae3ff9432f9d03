package h2_test

import (
	"io"
	"math"
	"os"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/fxmq/fxmq/broker/internal/rocketmq5/h2"
)

func TestAResponseKeepsToItsStreamsWindowAsTheSettingsChange(t *testing.T) {
	c := connect(t, http2.Setting{ID: http2.SettingInitialWindowSize, Val: 100})
	id, s := c.start(true)
	written := respond(s, 1000, never)
	c.download(id, 100)
	c.set(http2.SettingInitialWindowSize, 300)
	c.download(id, 200)
	c.set(http2.SettingInitialWindowSize, 50) // which leaves the window at -250
	c.NoError(c.WriteWindowUpdate(id, 250))
	c.sync()
	c.NoError(c.WriteWindowUpdate(id, 1))
	c.download(id, 1)
	c.Empty(written)

	other, unhindered := c.start(true)
	c.NoError(<-respond(unhindered, 50, never))
	c.download(other, 50)
	c.NoError(c.WriteWindowUpdate(id, 1<<20))
	c.download(id, 699)
	c.NoError(<-written)
}

func TestAResponseKeepsToTheConnectionsWindowAndToSmallFrames(t *testing.T) {
	c := connect(t, http2.Setting{ID: http2.SettingInitialWindowSize, Val: math.MaxInt32}, http2.Setting{ID: http2.SettingMaxFrameSize, Val: 1 << 20})
	id, s := c.start(true)
	written := respond(s, 1<<20, never)
	c.download(id, defaultWindow)
	c.set(http2.SettingMaxFrameSize, frameSize)
	c.NoError(c.WriteWindowUpdate(0, 1<<20))
	c.download(id, 1<<20-defaultWindow)
	c.NoError(<-written)
}

func TestARequestsWindowReturnsOnlyAsItIsReadAndInBatches(t *testing.T) {
	c := connect(t)
	id, s := c.start(false)
	c.upload(id, 1000)
	c.NoError(s.ReadFull(make([]byte, 1000), never))
	c.sync()
	c.upload(id, h2.StreamWindow/2)
	c.sync()
	c.NoError(s.ReadFull(make([]byte, h2.StreamWindow/2-1), never))
	c.sync()
	c.NoError(s.ReadFull(make([]byte, 1), never))
	c.wantUpdate(0, 1000+h2.StreamWindow/2)
	c.wantUpdate(id, 1000+h2.StreamWindow/2)
}

func TestTheConnectionsWindowReturnsEarlyWithAnAnswer(t *testing.T) {
	const size = h2.Window/8 + 1
	c := connect(t)
	id, s := c.start(false)
	c.upload(id, size)
	c.NoError(c.WriteData(id, true, nil))
	c.sync()
	c.NoError(s.ReadFull(make([]byte, size), never))
	c.NoError(<-respond(s, 1, never))
	next[*http2.DataFrame](c)
	c.wantUpdate(0, size)
}

func TestTheLastOfAWindowIsNotHeldBack(t *testing.T) {
	c := connect(t)
	for _, size := range []int{h2.StreamWindow, h2.StreamWindow - 10} {
		unread, _ := c.start(false)
		c.upload(unread, size)
	}
	id, s := c.start(false)
	for range 3 {
		c.upload(id, 10)
		c.NoError(s.ReadFull(make([]byte, 10), never))
		c.wantUpdate(0, 10)
	}
}

func TestAStreamThatExceedsItsWindowIsResetAndCostsTheConnectionNothing(t *testing.T) {
	c := connect(t)
	id, s := c.start(false)
	c.upload(id, h2.StreamWindow+1)
	c.wantReset(id, http2.ErrCodeFlowControl)
	c.wantUpdate(0, h2.StreamWindow)
	c.ErrorContains(s.ReadFull(make([]byte, 1), never), "FLOW_CONTROL_ERROR")
	c.wantServed()
}

func TestPaddingTakesTheWindowAndIsNotPartOfTheRequest(t *testing.T) {
	c := connect(t)
	id := c.newID()
	c.NoError(c.WriteHeaders(http2.HeadersFrameParam{
		StreamID: id, BlockFragment: c.encode(request...), EndHeaders: true, PadLength: 9, Priority: http2.PriorityParam{Weight: 3},
	}))
	c.NoError(c.WriteDataPadded(id, false, []byte("ab"), make([]byte, 255)))
	for range h2.StreamWindow / 4 / 256 {
		c.NoError(c.WriteDataPadded(id, false, nil, make([]byte, 255)))
	}
	c.wantUpdate(id, h2.StreamWindow/4+256)
	c.NoError(c.WriteDataPadded(id, true, []byte("c"), make([]byte, 3)))
	s, body := <-c.started, make([]byte, 4)
	c.ErrorIs(s.ReadFull(body, never), io.ErrUnexpectedEOF)
	c.Equal("abc\x00", string(body))
	c.Equal(io.EOF, s.ReadFull(body, never))
}

func TestWhatIsDiscardedReturnsToTheConnectionsWindowOnly(t *testing.T) {
	c := connect(t)
	id, s := c.start(false)
	c.upload(id, h2.MaxFrameSize)
	c.sync()
	s.CloseRead()
	c.upload(id, 2*h2.MaxFrameSize)
	c.wantUpdate(0, 3*h2.MaxFrameSize)

	answer(s)
	c.wantAnswer(id)
	c.wantReset(id, http2.ErrCodeNo)
	c.upload(id, 3*h2.MaxFrameSize)
	c.wantUpdate(0, 3*h2.MaxFrameSize)
	c.sync()
}

func TestDeadlinesEndTheWaitsForAClient(t *testing.T) {
	inVirtualTime(t, func(c *client) {
		c.greet(http2.Setting{ID: http2.SettingInitialWindowSize})
		id, s := c.start(false)
		c.takes(time.Second, func() { c.ErrorIs(s.ReadFull(make([]byte, 1), time.Now().Add(time.Second)), os.ErrDeadlineExceeded) })
		c.takes(time.Second, func() { c.Error(<-respond(s, 1, time.Now().Add(time.Second))) })
		c.wantReset(id, http2.ErrCodeInternal)
		c.wantServed()
	})
}
