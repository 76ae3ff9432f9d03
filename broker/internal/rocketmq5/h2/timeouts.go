package h2

import (
	"errors"
	"time"
)

// linger is how long a client has to read the last frames and hang up. Closing first could make its system discard them.
const linger = time.Second

var (
	errNoGreeting = errors.New("the client has not begun HTTP/2 in time")
	errStalled    = errors.New("the client does not read")
)

// Timeouts end a connection.
type Timeouts struct {
	// Greeting is for the client's preface and settings.
	Greeting time.Duration
	// Idle is for a connection without streams.
	Idle time.Duration
	// A client that has sent no frame for Silence is pinged, and has as long again to answer.
	Silence time.Duration
	// Write is for each write to the socket.
	Write time.Duration
}

type timers struct {
	greeting, idle, silence, stall, lingering *time.Timer
}

func (c *Conn) startTimers() {
	c.greeting = c.after(c.options.Greeting, func() { c.close(errNoGreeting) })
	c.silence = c.after(c.options.Silence, c.ping)
	c.idle = c.after(c.options.Idle, func() {
		if len(c.streams) == 0 {
			c.leave()
		}
	})
	c.stall = c.after(c.options.Write, func() { c.close(errStalled) })
	c.stall.Stop()
	c.overdue = c.after(MaxLoan, c.dispatchAll)
}

// after calls f under the lock, unless the connection has ended.
func (c *Conn) after(d time.Duration, f func()) *time.Timer {
	return time.AfterFunc(d, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.err == nil {
			f()
		}
	})
}

func (c *Conn) stopTimers() {
	for _, t := range []*time.Timer{c.greeting, c.idle, c.silence, c.stall, c.lingering, c.overdue} {
		if t != nil {
			t.Stop()
		}
	}
}

func (c *Conn) closeSoon() {
	if c.lingering == nil {
		c.lingering = c.after(linger, func() { c.close(ErrClosed) })
	}
}
