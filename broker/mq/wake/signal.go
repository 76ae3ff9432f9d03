package wake

import (
	"sync"
	"sync/atomic"
)

// A Signal wakes all who wait for something to change. To miss no change, begin
// to wait before looking at the thing, or under the lock that guards it.
type Signal struct {
	waiting atomic.Pointer[chan struct{}]
	// calls is the newest of those that [Signal.Then] has added. mu guards their links.
	calls atomic.Pointer[call]
	mu    sync.Mutex
}

type call struct {
	// f is nil once it has been taken.
	f            func()
	older, newer *call
}

// Next returns a channel that the next [Signal.Fire] closes.
func (s *Signal) Next() <-chan struct{} {
	for {
		if c := s.waiting.Load(); c != nil {
			return *c
		}
		if c := make(chan struct{}); s.waiting.CompareAndSwap(nil, &c) {
			return c
		}
	}
}

// Then has the next [Signal.Fire] call f, which must not wait. That needs no goroutine meanwhile.
// stop reports whether it has prevented the call.
func (s *Signal) Then(f func()) (stop func() bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &call{f: f}
	if c.older = s.calls.Swap(c); c.older != nil {
		c.older.newer = c
	}
	return func() bool { return s.take(c) != nil }
}

// take removes a call, and returns its function to the first who asks.
func (s *Signal) take(c *call) func() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.older != nil {
		c.older.newer = c.newer
	}
	if c.newer != nil {
		c.newer.older = c.older
	}
	s.calls.CompareAndSwap(c, c.older)
	f := c.f
	*c = call{}
	return f
}

// Fire wakes those who wait.
func (s *Signal) Fire() {
	if s.waiting.Load() != nil {
		if c := s.waiting.Swap(nil); c != nil {
			close(*c)
		}
	}
	for c := s.calls.Load(); c != nil; c = s.calls.Load() {
		if f := s.take(c); f != nil {
			f()
		}
	}
}
