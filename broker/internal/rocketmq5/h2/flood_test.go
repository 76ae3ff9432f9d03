package h2_test

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"

	"github.com/fxmq/fxmq/broker/internal/rocketmq5/h2"
)

func TestStreamsThatAreResetInAFloodStartNoMoreHandlersThanMayBeOpen(t *testing.T) {
	c := connect(t)
	for i := range 1000 {
		id := c.open(true)
		if c.NoError(c.WriteRSTStream(id, http2.ErrCodeCancel)); i >= maxStreams {
			c.wantReset(id, http2.ErrCodeRefusedStream)
		}
	}
	for range maxStreams {
		s := <-c.started
		c.Error(s.Context().Err())
		answer(s)
	}
	c.Empty(c.started)
	c.wantServed()
}

func TestAStreamThatIsResetBeforeItsRequestStartsNoHandler(t *testing.T) {
	inVirtualTime(t, func(c *client) {
		c.greet()
		for range 1000 {
			c.NoError(c.WriteRSTStream(c.open(false), http2.ErrCodeCancel))
		}
		time.Sleep(2 * h2.MaxLoan)
		c.Empty(c.started)
		c.wantServed()
	})
}

// floods write a frame that the server answers.
var floods = map[string]func(*client) error{
	"pings":    func(c *client) error { return c.WritePing(false, [8]byte{}) },
	"settings": func(c *client) error { return c.WriteSettings() },
	"streams": func(c *client) error {
		return c.WriteHeaders(http2.HeadersFrameParam{StreamID: c.newID(), BlockFragment: c.encode(request...), EndHeaders: true, EndStream: true})
	},
}

// flood writes until that fails or it has written the most, and returns how many bytes the connection took.
func (c *client) flood(frame func(*client) error, most int) (taken int) {
	var frames bytes.Buffer
	for c.Framer = http2.NewFramer(&frames, nil); taken < most; {
		for frames.Len() < 32<<10 {
			c.NoError(frame(c))
		}
		n, err := frames.WriteTo(c.socket)
		if taken += int(n); err != nil {
			break
		}
	}
	return taken
}

func TestAClientThatAsksAndDoesNotReadIsNoLongerRead(t *testing.T) {
	for name, frame := range floods {
		t.Run(name, func(t *testing.T) {
			inVirtualTime(t, func(c *client) {
				c.greet()
				c.takes(timeouts.Write, func() { c.Less(c.flood(frame, 1<<20), 300<<10) })
				c.ErrorContains(<-c.ended, "does not read")
			})
		})
	}
}

func TestAFloodOnASocketEndsAtTheWriteTimeout(t *testing.T) {
	impatient := timeouts
	impatient.Write = 200 * time.Millisecond
	c := dial(t, impatient).greet()
	c.flood(floods["pings"], 64<<20)
	c.ErrorContains(<-c.ended, "does not read")
}

func TestAResponseWaitsForAClientThatDoesNotRead(t *testing.T) {
	inVirtualTime(t, func(c *client) {
		c.greet(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 30})
		c.NoError(c.WriteWindowUpdate(0, 1<<30))
		_, s := c.start(true)
		c.takes(timeouts.Write, func() { c.Error(<-respond(s, 256<<10, never)) })
	})
}

// FuzzConn checks that whatever follows the preface, the server writes only whole frames, and every handler and goroutine ends.
func FuzzConn(f *testing.F) {
	var seed bytes.Buffer
	frames := http2.NewFramer(&seed, nil)
	post := http2.HeadersFrameParam{StreamID: 1, BlockFragment: []byte{0x83, 0x84}, EndHeaders: true}
	for _, err := range []error{
		frames.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 3}, http2.Setting{ID: http2.SettingHeaderTableSize}),
		frames.WriteHeaders(post), frames.WriteDataPadded(1, false, []byte("eight by"), []byte{0}), frames.WriteWindowUpdate(1, 9),
		frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 3, BlockFragment: []byte{0x83}, EndStream: true}), frames.WriteContinuation(3, true, []byte{0x84}),
		frames.WritePing(false, [8]byte{}), frames.WriteData(1, true, []byte("tes")), frames.WriteRSTStream(1, http2.ErrCodeCancel), frames.WriteGoAway(0, 0, nil),
	} {
		require.NoError(f, err)
	}
	f.Add(seed.Bytes(), uint8(0))
	f.Add(seed.Bytes(), uint8(255))
	f.Fuzz(func(t *testing.T, input []byte, pauseEvery uint8) {
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			c := newClient(t, near, far, timeouts)
			var running atomic.Int32
			c.handle = func(s *h2.Stream) {
				assert.LessOrEqual(t, running.Add(1), int32(maxStreams))
				s.WriteHeader(statusOK)
				for piece := make([]byte, 4); s.ReadFull(piece, never) == nil; {
					_ = s.Write(piece, never) // the read fails too
				}
				s.Resume(func() { running.Add(-1); s.End(trailers) })
			}
			go func() {
				_, err := io.WriteString(near, http2.ClientPreface)
				for rest := input; err == nil && len(rest) > 0; time.Sleep(h2.MaxLoan / 3) {
					var n int
					n, err = near.Write(rest[:min(len(rest), int(pauseEvery)+1)])
					rest = rest[n:]
				}
			}()
			c.ReadMetaHeaders = nil // the input may have changed the table's size
			var err error
			for err == nil {
				_, err = c.ReadFrame()
			}
			c.Equal(io.EOF, err)
			time.Sleep(time.Second)
			c.Zero(running.Load())
			c.Empty(c.panics)
		})
	})
}
