package wire

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/fxmq/fxmq/broker/internal/budget"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/wake"
)

const (
	// SmallFrame is the size up to which a frame needs no memory of its own.
	SmallFrame = budget.Small
	// maxBacklog is how much may wait to be written before [Link.AwaitRoom] waits.
	maxBacklog = 4 << 20
	// stallTimeout ends a link on which a frame stops halfway, in either direction.
	stallTimeout = 30 * time.Second
)

// ErrLinkClosed is the cause of a link's end that was asked for.
var ErrLinkClosed = errors.New("the connection was closed")

var errBehind = errors.New("the peer is too far behind with its reading")

// LinkOptions configure a [Link].
type LinkOptions struct {
	// Serve gets each request from the peer, in order, on the goroutine that
	// reads. The frame and its body are valid only until it returns.
	Serve func(*Frame)
	// Receive, if set, gets every frame instead, replies too, with its encoding for [Link.Forward].
	Receive func(f *Frame, encoded []byte)
	// CaughtUp, if set, is called on the goroutine that reads before it waits for more, and when it ends.
	CaughtUp func()
	// Idle ends the link when nothing has come for so long.
	Idle time.Duration
	// MaxFrame is the largest frame that is accepted.
	MaxFrame int
	// MaxUnwritten, if set, ends the link when more bytes than this wait to be written.
	MaxUnwritten int
	// Budget, if set, bounds that for this link and others together. Replies with messages wait for room before they are made.
	Budget *budget.Budget
	// Reserve, if set, is asked before memory is taken for a frame above [SmallFrame].
	Reserve func(ctx context.Context, bytes int) (release func(), err error)
	// AccessKey and Secret, if set, sign the requests that are sent.
	AccessKey, Secret string
}

// A Link is a connection on which both ends make requests, and replies come in
// any order. Frames that are sent together share a write. Goroutines may share it.
type Link struct {
	conn    net.Conn
	options LinkOptions
	socket  idleReader
	ctx     context.Context
	end     context.CancelCauseFunc
	wake    chan struct{}

	writeMu  sync.Mutex // is taken before mu
	spare    []byte
	transfer budget.Transfer
	// inLine is held by the reply that waits for the budget.
	inLine wake.Slots

	mu       sync.Mutex
	outgoing []byte
	awake    bool // the writer has been told of what is outgoing
	soon     func()
	writing  int         // bytes
	room     wake.Signal // fires when a write has ended
	calls    openCalls
}

// A Caller hears how a request ended: with a reply, which is valid only until it
// returns, or with the link's end, which is an [mq.ErrUnreachable]. It must not block.
type Caller interface {
	Replied(reply *Frame, err error)
}

// A PartCaller also takes the [Partial] replies before its last. An error from Part ends the link, so that none can go missing.
type PartCaller interface {
	Caller
	Part(reply *Frame) error
}

// NewLink returns a link that does nothing until [Link.Run].
func NewLink(conn net.Conn, options LinkOptions) *Link {
	if options.CaughtUp == nil {
		options.CaughtUp = func() {}
	}
	socket := idleReader{conn: conn, idle: options.Idle, caughtUp: options.CaughtUp}
	l := &Link{conn: conn, options: options, socket: socket, wake: make(chan struct{}, 1), inLine: make(wake.Slots, 1)}
	l.ctx, l.end = context.WithCancelCause(context.Background())
	l.transfer.End = l.Close
	return l
}

// Context ends when the link does, with the reason as its cause.
func (l *Link) Context() context.Context { return l.ctx }

// SetIdle replaces the idle time. Only Serve, Receive and Replied may call it.
func (l *Link) SetIdle(idle time.Duration) { l.socket.idle = idle }

// Close ends the link. What has not been written is dropped.
func (l *Link) Close(cause error) {
	l.end(cause)
	_ = l.conn.SetDeadline(time.Now()) // a TLS connection's Close would wait for a stalled write
	_ = l.conn.Close()
}

// Run reads and writes until the link ends, fails the open requests, and returns why.
func (l *Link) Run() error {
	defer context.AfterFunc(l.ctx, func() { _ = l.conn.Close() })() // for Start, which must not wait for that
	defer l.options.Budget.Watch(&l.transfer)()
	var writer sync.WaitGroup
	writer.Go(func() { l.Close(l.write()) })
	l.Close(l.read())
	writer.Wait()

	l.mu.Lock()
	calls := l.calls
	l.options.Budget.Add(-len(l.outgoing))
	l.calls, l.outgoing = openCalls{}, nil
	l.mu.Unlock()
	for _, call := range calls.slots {
		if call.caller != nil {
			call.caller.Replied(nil, l.unreachable())
		}
	}
	return context.Cause(l.ctx)
}

func (l *Link) unreachable() error {
	return fmt.Errorf("%w at %v: %w", mq.ErrUnreachable, l.conn.RemoteAddr(), context.Cause(l.ctx))
}

// Respond sends a reply, if there is one and the request wants it.
func (l *Link) Respond(request, reply *Frame) {
	if reply != nil && !request.OneWay {
		l.Send(reply)
	}
}

// Deliver is [Link.Respond] for a reply that may be large. It has read make the
// reply only once the peer and the budget have room, and writes a large tail from where it is.
func (l *Link) Deliver(ctx context.Context, request *Frame, read func() *Frame) error {
	if err := l.AwaitRoom(ctx); err != nil {
		return err
	}
	done, err := l.reserveReply(ctx)
	if err != nil {
		return err
	}
	defer done()
	reply, replies := read(), l.options.Budget
	if reply == nil || request.OneWay || len(reply.Tail) <= SmallFrame {
		l.Respond(request, reply)
		replies.Add(-budget.LargeReply)
		return nil
	}
	replies.Add(len(reply.Tail) - budget.LargeReply)
	defer replies.Add(-len(reply.Tail))
	if err := l.writeOut(reply); err != nil {
		l.Close(err)
	}
	return nil
}

// Send queues a reply or a one-way request. It never waits, and keeps nothing of f.
func (l *Link) Send(f *Frame) { _, _ = l.Start(f, nil) }

// Start queues a request, and has caller told of its end. After an error, nothing was sent and caller is not told.
func (l *Link) Start(f *Frame, caller Caller) (opaque int32, err error) {
	if !f.Reply && l.options.AccessKey != "" {
		f.Sign(l.options.AccessKey, l.options.Secret)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if most, unwritten := l.options.MaxUnwritten, len(l.outgoing)+l.writing; most > 0 && unwritten > most || l.options.Budget.Refuses(unwritten) {
		l.end(errBehind)
	}
	if l.ctx.Err() != nil {
		return 0, l.unreachable()
	}
	if !f.Reply {
		f.Opaque = l.calls.add(caller)
	}
	l.wakeWriter()
	l.queue(f.Append(withRoom(l.outgoing, len(f.Body)+len(f.Tail))))
	return f.Opaque, nil
}

// queue replaces what is outgoing by more. The caller holds mu.
func (l *Link) queue(outgoing []byte) {
	l.options.Budget.Add(len(outgoing) - len(l.outgoing))
	l.outgoing = outgoing
}

// Forward queues a frame from another link as it came. It never waits, and keeps nothing of it.
func (l *Link) Forward(encoded []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() == nil {
		l.wakeWriter()
		l.queue(append(be.AppendUint32(withRoom(l.outgoing, len(encoded)), uint32(len(encoded))), encoded...))
	}
}

// forget returns a request's caller, who will not be told, or nil if it is too late for that.
func (l *Link) forget(opaque int32) Caller {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.calls.remove(opaque)
}

// CallerFunc makes a function a [Caller].
type CallerFunc func(reply *Frame, err error)

// Replied calls f.
func (f CallerFunc) Replied(reply *Frame, err error) { f(reply, err) }

// Call sends a request and returns its reply, which the caller owns.
func (l *Link) Call(ctx context.Context, request *Frame) (*Frame, error) {
	var reply Frame
	done := make(chan error, 1)
	opaque, err := l.Start(request, CallerFunc(func(got *Frame, err error) {
		if err == nil {
			reply = *got
			reply.Body = append([]byte(nil), got.Body...)
		}
		done <- err
	}))
	if err != nil {
		return nil, err
	}
	select {
	case err := <-done:
		return &reply, err
	case <-ctx.Done():
		l.forget(opaque)
		return nil, context.Cause(ctx)
	}
}
