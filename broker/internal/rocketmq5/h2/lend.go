package h2

import (
	"context"
	"time"

	"golang.org/x/net/http2"
)

// MaxLoan is the longest that a handler can hold up the reader or the writer, or must wait for one of them.
const MaxLoan = 10 * time.Millisecond

// A role is the reader or the writer. Its goroutine is lent to one handler at a time.
type role struct {
	loop     func()
	borrower *Stream
	// generation counts the goroutines that have been left to borrowers.
	generation uint64
}

// A step is a part of a stream's handler.
type step struct {
	stream *Stream
	run    func()
}

type lending struct {
	reader, writer role
	// resumed are the steps that wait for the writer.
	resumed []step
	// holds counts the calls of [Conn.Together] that are under way.
	holds int
	// gathered waits for the reader to catch up, unless it is zero.
	gathered step
	// overdue calls dispatchAll, and is running if watched is set.
	overdue *time.Timer
	watched bool
}

// lend runs a step without the lock, and reports whether the calling goroutine still has its role.
func (c *Conn) lend(r *role, s step) (kept bool) {
	generation := r.generation
	r.borrower = s.stream
	c.watchLoans()
	c.unlocked(s.protected)
	if kept = r.generation == generation; kept {
		r.borrower = nil
	}
	return kept
}

func (c *Conn) unlocked(f func()) {
	c.mu.Unlock()
	defer c.mu.Lock()
	f()
}

func (s step) protected() {
	defer func() {
		if value := recover(); value != nil {
			c := s.stream.conn
			c.options.Panicked(value)
			c.mu.Lock()
			defer c.mu.Unlock()
			s.stream.reset(http2.ErrCodeInternal)
			s.stream.remove()
		}
	}()
	s.run()
}

// replace leaves a role's goroutine to its borrower.
func (r *role) replace() {
	r.borrower = nil
	r.generation++
	go r.loop()
}

func (c *Conn) watchLoans() {
	if !c.watched {
		c.watched = true
		c.overdue.Reset(MaxLoan)
	}
}

// dispatchAll gives a goroutine of its own to each handler that has borrowed one, or waits to.
func (c *Conn) dispatchAll() {
	c.watched = false
	for _, s := range c.streams {
		if s.handler != nil {
			go s.start().protected()
		}
	}
	for _, s := range c.resumed {
		go s.protected()
	}
	if c.resumed = nil; c.gathered.run != nil {
		go c.takeGathered().protected()
	}
	c.answerHeldPing()
	for _, r := range []*role{&c.reader, &c.writer} {
		if r.borrower != nil {
			r.replace()
		}
	}
}

// start returns the handler's first step.
func (s *Stream) start() step {
	first := step{s, s.handler}
	s.handler = nil
	return first
}

// Detach is for a handler that is about to wait, or to work for long. The stream's methods and its context do it by themselves.
func (s *Stream) Detach() {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.detach()
}

func (s *Stream) detach() {
	for _, r := range []*role{&s.conn.reader, &s.conn.writer} {
		if r.borrower == s {
			r.replace()
		}
	}
}

// Resume has next called as a further step of a handler that has not ended its stream. It does not wait.
func (s *Stream) Resume(next func()) {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		go step{s, next}.protected()
		return
	}
	c.resumed = append(c.resumed, step{s, next})
	if c.watchLoans(); c.holds == 0 {
		c.work.Signal()
	}
}

// Together wakes the writer only once for the streams that resume resumes. It would otherwise overtake that, and write each answer by itself.
func (c *Conn) Together(resume func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.holds++
	c.unlocked(resume)
	c.holds--
	c.work.Signal()
}

// Gather has submit called once the requests that have come together with this one have been read too. It replaces
// a function that has not been called yet. A handler that does not run on the reader has no such company, and calls it at once.
func (s *Stream) Gather(submit func()) {
	c := s.conn
	c.mu.Lock()
	onReader := c.reader.borrower == s
	if onReader {
		c.gathered = step{s, submit}
	}
	c.mu.Unlock()
	if !onReader {
		submit()
	}
}

func (c *Conn) takeGathered() (gathered step) {
	gathered, c.gathered = c.gathered, step{}
	return gathered
}

// Context ends with the stream. It costs nothing until it is used, and whoever asks for its channel is detached.
func (s *Stream) Context() context.Context { return lazyContext{s} }

type lazyContext struct{ stream *Stream }

func (l lazyContext) Deadline() (time.Time, bool) { return l.made().Deadline() }
func (l lazyContext) Err() error                  { return l.made().Err() }
func (l lazyContext) Value(key any) any           { return l.made().Value(key) }

func (l lazyContext) Done() <-chan struct{} {
	l.stream.Detach()
	return l.made().Done()
}

func (l lazyContext) made() context.Context {
	s := l.stream
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if s.ctx == nil {
		if s.ctx, s.cancel = context.WithCancelCause(s.conn.options.Context); s.err != nil {
			s.cancel(s.err)
		}
	}
	return s.ctx
}
