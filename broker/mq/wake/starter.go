package wake

import "sync"

// A Starter runs functions on goroutines of their own, each of which starts the next.
// So thousands of short ones need only a few stacks at a time. Goroutines may share it.
type Starter struct {
	mu sync.Mutex
	// waiting begins with the function whose goroutine has been created.
	waiting []func()
}

// Go has f run soon, however long the others take.
func (s *Starter) Go(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting = append(s.waiting, f); len(s.waiting) == 1 {
		go s.run()
	}
}

func (s *Starter) run() {
	s.mu.Lock()
	f := s.waiting[0]
	if s.waiting[0], s.waiting = nil, s.waiting[1:]; len(s.waiting) > 0 {
		go s.run()
	}
	s.mu.Unlock()
	f()
}
