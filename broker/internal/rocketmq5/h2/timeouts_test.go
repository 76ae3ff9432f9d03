package h2_test

import (
	"io"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/fxmq/fxmq/broker/internal/rocketmq5/h2"
)

func TestAClientMustGreetInTime(t *testing.T) {
	for _, sent := range []string{"PRI", http2.ClientPreface} {
		inVirtualTime(t, func(c *client) {
			got(io.WriteString(c.socket, sent))
			c.takes(timeouts.Greeting, func() { got(io.ReadAll(c.socket)) })
		})
	}
}

func (c *client) answerPing() { c.NoError(c.WritePing(true, next[*http2.PingFrame](c).Data)) }

func TestASilentClientIsPingedAndThenClosed(t *testing.T) {
	inVirtualTime(t, func(c *client) {
		_, s := c.greet().start(true)
		for range 2 * timeouts.Idle / timeouts.Silence {
			c.takes(timeouts.Silence, c.answerPing)
		}
		c.takes(2*timeouts.Silence, func() { got(io.ReadAll(c.socket)) })
		c.ErrorContains(<-c.ended, "has not answered a ping")
		c.Error(s.Context().Err())
	})
}

func TestAHeaderThatNeverEndsCountsAsSilence(t *testing.T) {
	inVirtualTime(t, func(c *client) {
		c.greet().NoError(c.WriteHeaders(http2.HeadersFrameParam{StreamID: 1}))
		go func() { _, _ = io.Copy(io.Discard, c.socket) }()
		for began := time.Now(); c.WriteContinuation(1, false, nil) == nil; time.Sleep(time.Second) {
			c.LessOrEqual(time.Since(began), 2*timeouts.Silence)
		}
	})
}

func TestAConnectionWithoutStreamsIsSentAway(t *testing.T) {
	inVirtualTime(t, func(c *client) {
		c.greet().answerPing()
		c.wantServed()
		c.takes(timeouts.Idle, func() {
			for range timeouts.Idle / timeouts.Silence {
				c.answerPing()
			}
			c.wantGoAway(http2.ErrCodeNo)
		})
		c.takes(time.Second, func() { c.Equal(h2.ErrClosed, <-c.ended) })
	})
}

func TestAShutdownAnswersTheOpenStreamsAndRefusesOthers(t *testing.T) {
	for name, begin := range map[string]func(*client){
		"the server's": func(c *client) { c.server.Shutdown() },
		"the client's": func(c *client) { c.NoError(c.WriteGoAway(0, http2.ErrCodeNo, nil)) },
	} {
		t.Run(name, func(t *testing.T) {
			inVirtualTime(t, func(c *client) {
				id, s := c.greet().start(true)
				begin(c)
				c.Equal(id, c.wantGoAway(http2.ErrCodeNo))
				late := c.open(false)
				c.upload(late, 1)
				c.wantReset(late, http2.ErrCodeRefusedStream)
				time.Sleep(5 * time.Second)
				answer(s)
				c.wantAnswer(id)
				c.takes(time.Second, func() { c.Equal(h2.ErrClosed, <-c.ended) })
			})
		})
	}
}

func TestAHangUpIsNotTheEndOfARequest(t *testing.T) {
	c := connect(t)
	_, s := c.start(false)
	c.NoError(c.socket.Close())
	err := s.ReadFull(make([]byte, 1), never)
	c.Error(err)
	c.NotErrorIs(err, io.EOF)
}

func TestAClientThatKeepsPingingIsSlowedAndGetsEveryAnswer(t *testing.T) {
	inVirtualTime(t, func(c *client) {
		c.greet()
		for range 100 {
			c.takes(0, c.sync)
		}
		c.takes(h2.MaxLoan, c.sync)
		c.inOneWrite(func() {
			c.NoError(c.WritePing(false, [8]byte{1}))
			c.NoError(c.WritePing(false, [8]byte{2}))
		})
		c.takes(0, func() { c.Equal([8]byte{1}, next[*http2.PingFrame](c).Data) })
		c.takes(h2.MaxLoan, func() { c.Equal([8]byte{2}, next[*http2.PingFrame](c).Data) })
	})
}
