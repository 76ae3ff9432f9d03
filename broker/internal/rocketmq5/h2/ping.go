package h2

import (
	"errors"

	"golang.org/x/net/http2"
)

// Java's gRPC client measures the bandwidth with a ping after each answer, and each would cost both ends a wake-up
// and a write. It sends none while one is open. So after promptPings, the answer to one waits for up to [MaxLoan].
const promptPings = 100

var errSilent = errors.New("the client has not answered a ping")

type pings struct {
	// pinged is set from our own ping until the client's next frame.
	pinged bool
	// received counts the client's, and held is the data of one that is yet to be answered.
	received int
	held     *[8]byte
}

func (c *Conn) onPing(f *http2.PingFrame) {
	if f.IsAck() {
		return
	}
	c.answerHeldPing()
	if c.received++; c.received <= promptPings {
		_ = c.queue().WritePing(true, f.Data)
		return
	}
	c.held = new(f.Data)
	c.watchLoans() // whose timer answers it
}

func (c *Conn) answerHeldPing() {
	if c.held != nil {
		_ = c.queue().WritePing(true, *c.held)
		c.held = nil
	}
}

// noteFrame counts the silence from the last of the frames that have come together.
func (c *Conn) noteFrame() {
	if c.pinged = false; c.input.Buffered() == 0 {
		c.silence.Reset(c.options.Silence)
	}
}

func (c *Conn) ping() {
	if c.pinged || !c.greeted {
		c.close(errSilent)
		return
	}
	c.pinged = true
	c.silence.Reset(c.options.Silence)
	_ = c.queue().WritePing(false, [8]byte{})
}
