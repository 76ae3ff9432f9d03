// Package admission accepts a client port's connections, and bounds their number.
// A full port makes room by closing a stranger: a connection that has yet to sign a request.
package admission

import (
	"container/list"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/fxmq/fxmq/broker/internal/tcp"
	"github.com/fxmq/fxmq/broker/mq/loglimit"
)

const acceptPause = 100 * time.Millisecond

// A Room has a seat for each of a port's connections. Goroutines may share it.
type Room struct {
	limit int

	mu    sync.Mutex
	taken int
	// strangers has their seats, oldest first.
	strangers list.List
}

// NewRoom returns one for so many connections.
func NewRoom(limit int) *Room { return &Room{limit: limit} }

// Accept passes connections to adopt until the listener is closed, and closes those for which that finds no seat.
func (r *Room) Accept(listener net.Listener, complaints *loglimit.Logger, adopt func(net.Conn) bool) {
	for {
		socket, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // such as too many open files
			complaints.Warn("cannot accept a connection", "port", listener.Addr(), "error", err)
			time.Sleep(acceptPause)
		case !adopt(tcp.Tune(socket)):
			complaints.Warn("refused a connection: there are too many", "port", listener.Addr(), "client", socket.RemoteAddr(), "limit", r.limit)
			_ = socket.Close()
		}
	}
}

// A Seat is one connection's. A nil one is that of a connection which another port has admitted.
type Seat struct {
	room  *Room
	evict func()
	// stranger is its place among those, or nil.
	stranger *list.Element
	left     bool
}

// Admit returns a seat, or nil if there is none. It may call an earlier stranger's evict, which is to close that connection without waiting.
func (r *Room) Admit(stranger bool, evict func()) *Seat {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.taken >= r.limit {
		if r.strangers.Len() == 0 {
			return nil
		}
		oldest := r.strangers.Front().Value.(*Seat)
		oldest.leave()
		oldest.evict()
	}
	s := &Seat{room: r, evict: evict}
	if r.taken++; stranger {
		s.stranger = r.strangers.PushBack(s)
	}
	return s
}

// Signed makes the seat safe from eviction.
func (s *Seat) Signed() { s.locked((*Seat).keep) }

// Leave frees the seat. Leaving again does nothing.
func (s *Seat) Leave() { s.locked((*Seat).leave) }

func (s *Seat) locked(change func(*Seat)) {
	if s != nil {
		s.room.mu.Lock()
		defer s.room.mu.Unlock()
		change(s)
	}
}

func (s *Seat) keep() {
	if s.stranger != nil {
		s.room.strangers.Remove(s.stranger)
		s.stranger = nil
	}
}

func (s *Seat) leave() {
	if s.keep(); !s.left {
		s.left = true
		s.room.taken--
	}
}
