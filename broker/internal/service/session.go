package service

import (
	"context"
	"crypto/sha256"
	"errors"
	"sync"

	"github.com/fxmq/fxmq/broker/internal/commit"
)

var errSuperseded = errors.New("the client has made a new connection")

// A Connection is how a protocol reaches a session's client.
type Connection interface {
	// Context ends when the connection does.
	Context() context.Context
	// Close ends the connection, upon which the protocol closes the session.
	Close(cause error)
}

// A Session is one client's use of the service, for as long as its connection lasts. Goroutines may share it.
type Session struct {
	*Account
	// Helper may be set before the first send, by a protocol that makes them all on one goroutine.
	Helper *commit.Helper

	service *Service
	conn    Connection

	ctx    context.Context
	cancel context.CancelFunc
	// closed is closed when the session has done all that it ever will.
	closed chan struct{}

	mu       sync.Mutex
	draining bool
	working  sync.WaitGroup

	replies replies
	client  clientKey // under the service's lock
}

// Open begins a session, which the caller must close. It fails once the service is closing.
func (s *Service) Open(conn Connection) (*Session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping.Err() != nil {
		return nil, errStopping
	}
	s.running.Add(1)
	session := &Session{Account: s.quotas.NewAccount(), service: s, conn: conn, closed: make(chan struct{})}
	session.ctx, session.cancel = context.WithCancel(s.stopping)
	unwatch := context.AfterFunc(conn.Context(), session.cancel)
	context.AfterFunc(session.ctx, func() { unwatch() })
	return session, nil
}

// Context ends with the connection, with [Session.Drain], or when the service begins to close.
func (s *Session) Context() context.Context { return s.ctx }

// Stopping reports whether the service has begun to close.
func (s *Session) Stopping() bool { return s.service.stopping.Err() != nil }

// Begin starts a piece of work, such as a request until it is answered, and End
// must follow. It returns false instead if the session is being drained.
func (s *Session) Begin() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.draining {
		s.working.Add(1)
	}
	return !s.draining
}

// End follows a [Session.Begin] that has returned true. Any goroutine may call it.
func (s *Session) End() { s.working.Done() }

// Go does a piece of work on a goroutine of its own, or else returns false as [Session.Begin] does.
func (s *Session) Go(work func()) bool {
	if !s.Begin() {
		return false
	}
	go func() {
		defer s.End()
		work()
	}()
	return true
}

// Drain ends the session's context, lets no further work begin, and waits for the work that has.
func (s *Session) Drain() {
	s.cancel()
	s.mu.Lock()
	s.draining = true
	s.mu.Unlock()
	s.working.Wait()
}

// Close drains the session, leaves its transactions to their checkers, and starts
// its members' grace periods. It is called once.
func (s *Session) Close() {
	service := s.service
	defer service.running.Done()
	defer close(s.closed)
	s.Drain()
	s.replies.forgetAll()
	service.claims.releaseAll(s)
	service.members.depart(s)

	service.mu.Lock()
	defer service.mu.Unlock()
	delete(service.clients, s)
	if service.latest[s.client] == s {
		delete(service.latest, s.client)
	}
}

// A Caller makes one user's calls in a session. The calls that [mq.Conn] has too mean what they do there.
type Caller struct {
	*Session
	user *Principal
}

// As returns the caller for a request. One session's requests may come from different users.
func (s *Session) As(user *Principal) Caller { return Caller{s, user} }

// In returns the same user's caller in another session.
func (c Caller) In(s *Session) Caller { return Caller{s, c.user} }

// A clientKey is what one client's sessions have in common.
type clientKey struct {
	accessKey string
	secret    [sha256.Size]byte
}

// Supersede ends the session in which this user last gave the same secret, and waits for it.
// So nothing that was still on its way on a client's old connection can follow what comes on its new one.
func (c Caller) Supersede(secret string) {
	s := c.service
	s.mu.Lock()
	c.client = clientKey{c.user.accessKey, sha256.Sum256([]byte(secret))}
	earlier := s.latest[c.client]
	s.latest[c.client] = c.Session
	s.mu.Unlock()
	if earlier != nil && earlier != c.Session {
		earlier.conn.Close(errSuperseded)
		<-earlier.closed
	}
}
