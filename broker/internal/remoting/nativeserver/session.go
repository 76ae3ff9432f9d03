// Package nativeserver is the far end of package native's client. It translates
// fxmq's own requests into calls of package service: a [Session] those that come in
// frames, and a [Direct] link those of a client in the same process.
package nativeserver

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/fxmq/fxmq/broker/internal/service"
	"github.com/fxmq/fxmq/broker/internal/wire"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/wake"
)

// This compiles only while a member keeps its queues for longer than its client trusts them.
const _ = uint64(service.Grace - wire.NativeIdle - wire.Trust - 1)

// A link's pulls take turns on half of the processors, since its client reads them one by one. One that takes slowPull is probably waiting for the disk.
const slowPull = 2 * time.Millisecond

// A Session serves the requests of fxmq's own client that come on one link.
type Session struct {
	link    *wire.Link
	session *service.Session
	// These belong to the goroutine that reads.
	pinging, readsRuns bool
	// pulls are those that wait for no message.
	pulls wake.Relay

	mu sync.Mutex
	// calls are those under way, by their opaque.
	calls map[int32]context.CancelFunc
}

// NewSession returns a session that answers on link.
func NewSession(link *wire.Link, session *service.Session) *Session {
	return &Session{
		link: link, session: session, calls: map[int32]context.CancelFunc{},
		pulls: wake.Relay{Width: max(1, runtime.GOMAXPROCS(0)/2), Patience: slowPull},
	}
}

// Serves reports whether a request code is one of fxmq's own.
func Serves(code int) bool { return code == wire.CodeCall || code == wire.CodeSendNumbered }

// Serve answers a request, and keeps nothing of f. It runs on the goroutine that reads
// the link. Sends and one-way calls are made there, so that they keep their order.
func (s *Session) Serve(f *wire.Frame, user *service.Principal) {
	caller := s.session.As(user)
	if f.Code == wire.CodeSendNumbered {
		s.send(caller, f)
		return
	}
	release, err := caller.Hold(wire.CallSize(f.Body))
	if err != nil {
		s.link.Respond(f, f.Fail(mq.Refused(err)))
		return
	}
	in := new(wire.Call)
	switch err := in.Parse(f.Body, 0); {
	case err != nil:
		s.link.Respond(f, f.Fail(err))
	case in.Op == wire.OpHello:
		s.readsRuns = in.Runs
		s.hello(caller, in.ID)
		s.link.Respond(f, s.result(f, new(wire.Call), nil))
	case in.Op == wire.OpAbandon:
		s.abandon(int32(in.Offset))
	case !performOneWay(caller, in, s.push):
		s.start(caller, f, in, release)
		return
	}
	release()
}

// hello ends the client's earlier session and begins the pings, by which each end soon knows that the other has gone.
func (s *Session) hello(caller service.Caller, secret string) {
	if s.pinging {
		return
	}
	if s.pinging = true; secret != "" {
		caller.Supersede(secret)
	}
	s.link.SetIdle(wire.NativeIdle)
	s.session.Go(func() {
		for ticks := time.Tick(wire.PingInterval); ; {
			select {
			case <-ticks:
				s.push(&wire.Call{Op: wire.OpPing})
			case <-s.session.Context().Done():
				return
			}
		}
	})
}

func (s *Session) push(call *wire.Call) {
	body, _ := call.Append(nil) // it holds no time, which alone could fail
	s.link.Send(&wire.Frame{Code: wire.CodeCall, OneWay: true, Body: body})
}

// start answers a call on another goroutine. Whether or not it can, release is called.
func (s *Session) start(caller service.Caller, f *wire.Frame, in *wire.Call, release func()) {
	uncount, err := caller.Admit(0)
	if err != nil {
		release()
		s.link.Respond(f, f.Fail(err))
		return
	}
	request := &wire.Frame{Code: f.Code, Opaque: f.Opaque, OneWay: f.OneWay, JSON: f.JSON} // all that a reply needs
	ctx := s.track(request.Opaque)
	done := func() {
		s.abandon(request.Opaque)
		release()
		uncount()
	}
	work := func() {
		defer s.session.End()
		reply := s.answer(ctx, caller, request, in)
		done()
		s.link.Respond(request, reply)
	}
	switch {
	case !s.session.Begin():
		done()
	case in.Op == wire.OpPull && in.Pull != nil && !in.Pull.Wait:
		s.pulls.Go(work)
	default:
		go work()
	}
}

func (s *Session) answer(ctx context.Context, caller service.Caller, f *wire.Frame, in *wire.Call) *wire.Frame {
	if in.Op == wire.OpPull && in.Pull != nil {
		return s.pull(ctx, caller, f, in)
	}
	out, err := perform(ctx, caller, in)
	return s.result(f, out, err)
}

func (s *Session) track(opaque int32) context.Context {
	s.abandon(opaque)
	ctx, cancel := context.WithCancel(s.session.Context())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls[opaque] = cancel
	return ctx
}

func (s *Session) abandon(opaque int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cancel := s.calls[opaque]; cancel != nil {
		delete(s.calls, opaque)
		cancel()
	}
}

// cutShort reports whether a call has failed only because its session or the broker
// is ending. It gets no answer then, since the client asks again on its next link.
func cutShort(session *service.Session, err error) bool {
	return err != nil && (session.Context().Err() != nil || errors.Is(err, mq.ErrClosed))
}

// result is the reply to a call, if it is to have one.
func (s *Session) result(f *wire.Frame, out *wire.Call, err error) *wire.Frame {
	var body []byte
	if err == nil {
		body, err = out.Append(make([]byte, 0, 256+wire.SizeOf(out.Blocks)))
	}
	switch {
	case cutShort(s.session, err):
		return nil
	case err != nil:
		return f.Fail(err)
	case len(body) > wire.MaxFrameSize-wire.SmallFrame:
		return f.Fail(fmt.Errorf("%w: the answer has %d bytes; ask for less", mq.ErrTooLarge, len(body)))
	}
	return f.Answer(wire.OK, nil, body)
}
