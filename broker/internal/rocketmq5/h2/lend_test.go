package h2_test

import (
	"bytes"
	"context"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"

	"github.com/fxmq/fxmq/broker/internal/rocketmq5/h2"
)

func TestAHandlerThatWaitsHoldsNobodyUp(t *testing.T) {
	for name, test := range map[string]struct {
		wait  func(s *h2.Stream, released <-chan struct{})
		delay time.Duration
	}{
		"for its request": {func(s *h2.Stream, _ <-chan struct{}) { _ = s.ReadFull(make([]byte, 2), never) }, 0},
		"for a window":    {func(s *h2.Stream, _ <-chan struct{}) { _ = s.Write(make([]byte, 1), never) }, 0},
		"for its context": {func(s *h2.Stream, _ <-chan struct{}) { <-s.Context().Done() }, 0},
		"for a child of that": {func(s *h2.Stream, _ <-chan struct{}) {
			ctx, cancel := context.WithTimeout(s.Context(), time.Hour)
			defer cancel()
			<-ctx.Done()
		}, 0},
		"detached":       {func(s *h2.Stream, released <-chan struct{}) { s.Detach(); <-released }, 0},
		"without a word": {func(_ *h2.Stream, released <-chan struct{}) { <-released }, h2.MaxLoan},
	} {
		for step, run := range map[string]func(*h2.Stream, func()){"first": func(_ *h2.Stream, f func()) { f() }, "resumed": (*h2.Stream).Resume} {
			t.Run(name+" "+step, func(t *testing.T) {
				inVirtualTime(t, func(c *client) {
					released, returned := make(chan struct{}), make(chan struct{})
					c.handle = func(s *h2.Stream) {
						run(s, func() {
							defer close(returned)
							test.wait(s, released)
						})
					}
					c.greet(http2.Setting{ID: http2.SettingInitialWindowSize})
					id := c.open(false)
					c.upload(id, 1)
					synctest.Wait()
					c.takes(test.delay, c.sync)
					c.NoError(c.WriteRSTStream(id, http2.ErrCodeCancel))
					close(released)
					c.takes(0, func() { <-returned })
					c.takes(0, c.sync)
				})
			})
		}
	}
}

func TestAHandlerStartsEvenIfOnlyTheHeaderComes(t *testing.T) {
	inVirtualTime(t, func(c *client) {
		c.greet()
		c.takes(h2.MaxLoan, func() { c.start(false) })
	})
}

func TestAnswersThatAreReadyTogetherShareAWrite(t *testing.T) {
	inVirtualTime(t, func(c *client) {
		c.greet()
		var streams []*h2.Stream
		for range maxStreams {
			_, s := c.start(true)
			streams = append(streams, s)
		}
		streams[0].Resume(func() {
			for _, s := range streams {
				s.Resume(func() { s.WriteHeader(statusOK); s.End(nil) })
			}
		})
		const header, end = 9 + 1, 9
		c.Equal(maxStreams*(header+end), got(c.socket.Read(make([]byte, 1000))))
	})
}

func TestAHandlerIsResumedWhileItsClientDoesNotReadOrIsGone(t *testing.T) {
	inVirtualTime(t, func(c *client) {
		_, s := c.greet().start(true)
		resume := func() {
			resumed := make(chan struct{})
			s.Resume(func() { close(resumed) })
			<-resumed
		}
		c.NoError(c.WritePing(false, [8]byte{}))
		synctest.Wait()
		c.takes(h2.MaxLoan, resume)
		c.NoError(c.socket.Close())
		c.Error(<-c.ended)
		c.takes(0, resume)
	})
}

func TestAPanicResetsOnlyItsStream(t *testing.T) {
	for name, handle := range map[string]func(*h2.Stream){
		"on the reader": func(*h2.Stream) { panic("oops") },
		"on the writer": func(s *h2.Stream) { s.Resume(func() { panic("oops") }) },
		"detached":      func(s *h2.Stream) { s.Detach(); panic("oops") },
	} {
		t.Run(name, func(t *testing.T) {
			c := dial(t, timeouts)
			c.handle = handle
			c.greet()
			for range 2 * maxStreams {
				c.wantReset(c.open(true), http2.ErrCodeInternal)
				c.Equal("oops", <-c.panics)
			}
		})
	}
}

// gather has each handler tell, once it is submitted, how many had started by then.
func (c *client) gather() (submitted <-chan int) {
	counts := make(chan int, maxStreams)
	c.handle = func(s *h2.Stream) {
		c.started <- s
		s.Gather(func() { counts <- len(c.started) })
	}
	return counts
}

// inOneWrite sends all the frames of write together, and some further bytes.
func (c *client) inOneWrite(write func(), more ...byte) {
	var frames bytes.Buffer
	direct := c.Framer
	c.Framer = http2.NewFramer(&frames, nil)
	write()
	c.Framer = direct
	got(c.socket.Write(append(frames.Bytes(), more...)))
}

func TestRequestsThatComeTogetherAreSubmittedOnce(t *testing.T) {
	for name, test := range map[string]struct {
		more  []byte
		delay time.Duration
	}{"at once": {nil, 0}, "though half a frame follows": {[]byte{0, 0}, h2.MaxLoan}} {
		t.Run(name, func(t *testing.T) {
			inVirtualTime(t, func(c *client) {
				submitted := c.gather()
				c.greet().inOneWrite(func() { _, _, _ = c.open(true), c.open(true), c.open(true) }, test.more...)
				c.takes(test.delay, func() { c.Equal(3, <-submitted) })
				time.Sleep(2 * h2.MaxLoan)
				c.Empty(submitted)
			})
		})
	}
}

func TestAGatheredRequestDoesNotWaitForTheNextOnesHandler(t *testing.T) {
	inVirtualTime(t, func(c *client) {
		submitted := c.gather()
		gather := c.handle
		c.handle = func(s *h2.Stream) {
			c.handle = func(s *h2.Stream) { <-s.Context().Done() }
			gather(s)
		}
		c.greet().inOneWrite(func() { _, _ = c.open(true), c.open(true) })
		c.takes(0, func() { <-submitted })
	})
}

func TestAGatheredRequestIsSubmittedWhenItsConnectionEnds(t *testing.T) {
	inVirtualTime(t, func(c *client) {
		submitted := c.gather()
		c.greet().inOneWrite(func() { c.open(true) }, 0)
		c.NoError(c.socket.Close())
		c.takes(0, func() { c.Equal(1, <-submitted) })
	})
}

func TestADetachedHandlerSubmitsItself(t *testing.T) {
	inVirtualTime(t, func(c *client) {
		_, s := c.greet().start(true)
		synctest.Wait()
		var submitted bool
		s.Gather(func() { submitted = true })
		c.True(submitted)
	})
}

func TestStreamsThatAreResumedTogetherShareAWrite(t *testing.T) {
	inVirtualTime(t, func(c *client) {
		_, first := c.greet().start(true)
		_, second := c.start(true)
		c.server.Together(func() {
			for _, s := range []*h2.Stream{first, second} {
				synctest.Wait()
				s.Resume(func() { s.End(nil) })
			}
		})
		const end = 9
		c.takes(0, func() { c.Equal(2*end, got(c.socket.Read(make([]byte, 1000)))) })
	})
}
