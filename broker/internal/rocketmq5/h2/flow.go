package h2

import (
	"math"

	"golang.org/x/net/http2"
)

const maxWindow = math.MaxInt32

// An inflow is the window that the client has for sending, on the connection or on one stream.
type inflow struct {
	size int
	// left is what the client may still send, and owed what has been freed since it was last told.
	left, owed int
}

func newInflow(size int) inflow { return inflow{size: size, left: size} }

// take reports whether the bytes that have come were within the window.
func (f *inflow) take(bytes int) bool {
	f.left -= bytes
	return f.left >= 0
}

// free gives bytes back to a window, which is the connection's for stream zero.
// The client is told once they are many, or more than it has left.
func (c *Conn) free(f *inflow, stream uint32, bytes int) {
	if f.owed += bytes; f.owed > min(f.size/4, f.left) {
		c.pay(f, stream)
	}
}

// payEarly is for a write that is about to be made anyway, and mostly spares the connection's update a write of its own.
func (c *Conn) payEarly() {
	if c.inflow.owed > Window/8 && c.violation == nil {
		c.pay(&c.inflow, 0)
	}
}

func (c *Conn) pay(f *inflow, stream uint32) {
	_ = c.queue().WriteWindowUpdate(stream, uint32(f.owed))
	f.left, f.owed = f.left+f.owed, 0
}

// free gives bytes back to the connection's window, and to the stream's if more is wanted on it.
func (s *Stream) free(bytes int) {
	c := s.conn
	if c.free(&c.inflow, 0, bytes); s.readErr == nil {
		c.free(&s.inflow, s.id, bytes)
	}
}

// sendWindow is negative if the client has shrunk the initial one below what has been sent.
func (s *Stream) sendWindow() int64 { return s.conn.initialSendWindow + s.sendCredit }

func (c *Conn) onWindowUpdate(f *http2.WindowUpdateFrame) error {
	defer c.room.Broadcast()
	if f.StreamID == 0 {
		if c.sendWindow += int64(f.Increment); c.sendWindow > maxWindow {
			return http2.ConnectionError(http2.ErrCodeFlowControl)
		}
		return nil
	}
	s, err := c.find(f.StreamID)
	if s != nil {
		if s.sendCredit += int64(f.Increment); s.sendWindow() > maxWindow {
			s.reset(http2.ErrCodeFlowControl)
		}
	}
	return err
}

// setInitialSendWindow also changes the windows of the open streams.
func (c *Conn) setInitialSendWindow(size int64) error {
	if size == c.initialSendWindow {
		return nil
	}
	c.initialSendWindow = size
	for _, s := range c.streams {
		if s.err == nil && s.sendWindow() > maxWindow {
			return http2.ConnectionError(http2.ErrCodeFlowControl)
		}
	}
	c.room.Broadcast()
	return nil
}
