package wake

import (
	"sync"
	"time"
)

// A Relay runs functions in turn on a few goroutines. Work that only needs a processor ends sooner
// that way, as no thread has to be woken for each piece. Goroutines may share it.
type Relay struct {
	// Width is how many functions run at once. Whenever none has begun for Patience, the next begins nevertheless.
	Width    int
	Patience time.Duration

	mu      sync.Mutex
	waiting []func()
	running int
	stalled *time.Timer
}

// Go has f run soon, however long the others take.
func (r *Relay) Go(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running < r.Width {
		r.start(f)
	} else if r.waiting = append(r.waiting, f); len(r.waiting) == 1 {
		r.watch()
	}
}

func (r *Relay) start(f func()) {
	r.running++
	go func() {
		for ; f != nil; f = r.next() {
			f()
		}
	}()
}

// next returns nil if the calling goroutine is to end.
func (r *Relay) next() func() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.waiting) == 0 || r.running > r.Width {
		r.running--
		return nil
	}
	return r.take()
}

func (r *Relay) take() (f func()) {
	f, r.waiting[0], r.waiting = r.waiting[0], nil, r.waiting[1:]
	r.watch()
	return f
}

// watch begins the wait of the function that is next.
func (r *Relay) watch() {
	switch {
	case len(r.waiting) == 0:
		r.stalled.Stop()
	case r.stalled == nil:
		r.stalled = time.AfterFunc(r.Patience, r.overtake)
	default:
		r.stalled.Reset(r.Patience)
	}
}

func (r *Relay) overtake() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.waiting) > 0 {
		r.start(r.take())
	}
}
