// Package rocketmq5 translates RocketMQ 5's gRPC protocol into calls of package service, and for consumers into
// those of package pop. What is peculiar to its clients is here.
package rocketmq5

import (
	"context"
	"log/slog"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"github.com/fxmq/fxmq/broker/internal/grpcport"
	"github.com/fxmq/fxmq/broker/internal/login"
	"github.com/fxmq/fxmq/broker/internal/pop"
	"github.com/fxmq/fxmq/broker/internal/rocketmq5/h2"
	"github.com/fxmq/fxmq/broker/internal/rocketmq5/rpc"
	"github.com/fxmq/fxmq/broker/internal/service"
	"github.com/fxmq/fxmq/broker/mq/loglimit"
)

// MaxCalls is how many calls a connection can have open.
const MaxCalls = 1024

var timeouts = h2.Timeouts{Greeting: grpcport.GreetingTimeout, Idle: 2 * time.Minute, Silence: 20 * time.Second, Write: rpc.StallTimeout}

// A Server serves one service's gRPC clients.
type Server struct {
	service    *service.Service
	consumers  *pop.Consumers
	producers  producers
	logins     *login.Throttle
	complaints *loglimit.Logger
	logger     *slog.Logger

	// closing has the connections shut down, and closed ends them.
	closing, closed context.Context
	shutDown, end   context.CancelFunc
	// mu keeps a connection from being added while Close waits.
	mu      sync.Mutex
	running sync.WaitGroup
}

// NewServer is a [grpcport.Protocol].
func NewServer(clients *service.Service, logger *slog.Logger) grpcport.Server {
	s := &Server{
		service: clients, consumers: pop.New(clients, logger), logins: login.NewThrottle(logger), complaints: loglimit.New(logger, 1, time.Second),
		producers: producers{streams: map[string]*telemetry{}, turns: map[string]*turn{}}, logger: logger,
	}
	s.closing, s.shutDown = context.WithCancel(context.Background())
	s.closed, s.end = context.WithCancel(context.Background())
	return s
}

// Serve implements [grpcport.Server].
func (s *Server) Serve(socket net.Conn, origin grpcport.Origin) {
	if !s.adopt(socket, origin) {
		_ = socket.Close()
	}
}

func (s *Server) adopt(socket net.Conn, origin grpcport.Origin) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing.Err() != nil {
		return false
	}
	c, err := newConn(s, socket, origin)
	if err == nil {
		s.running.Go(c.run)
	}
	return err == nil
}

func (s *Server) logPanic(value any) {
	s.complaints.Error("a gRPC call has panicked", "panic", value, "stack", string(debug.Stack()))
}

// Close answers what can be answered soon, and closes the connections.
func (s *Server) Close() error {
	s.mu.Lock()
	s.shutDown()
	s.mu.Unlock()
	defer time.AfterFunc(service.CloseTimeout, s.end).Stop()
	s.running.Wait()
	return s.consumers.Close()
}
