package remoting

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/fxmq/fxmq/broker/internal/admission"
	"github.com/fxmq/fxmq/broker/internal/budget"
	"github.com/fxmq/fxmq/broker/internal/commit"
	"github.com/fxmq/fxmq/broker/internal/remoting/classic"
	"github.com/fxmq/fxmq/broker/internal/service"
	"github.com/fxmq/fxmq/broker/internal/wire"
)

const (
	// A connection is closed after this long without a frame, and sooner before its first.
	idleTimeout     = 120 * time.Second
	greetingTimeout = 10 * time.Second
	// maxUnwritten bounds what comes for a client all at once, such as replies and checks.
	maxUnwritten = 128 << 20
)

// This compiles only while the quotas have room for the largest frame.
const _ = uint64(service.MaxRequestSize - wire.MaxRequestSize)

// An Origin is where a connection came in, which in a cluster may be another node's port.
type Origin struct {
	// Peer is the client's address, and Local the one that it connected to.
	Peer, Local string
	// Advertise and Users are those of that port's [Options].
	Advertise string
	Users     service.Users
}

// A conn is one client's connection. It authenticates the frames, and gives them to its handler.
type conn struct {
	server *Server
	link   *wire.Link
	origin Origin
	seat   *admission.Seat
	// greeted is set by the first request that is signed, or needs not be.
	greeted atomic.Bool
	refused refusal
	// helper is the goroutine that reads.
	helper commit.Helper

	handler handler
	// ctx and account are the handler's. ctx ends with the link, or when the server closes.
	ctx     context.Context
	account *service.Account
}

// A handler is what a server does with a connection's requests: a [dispatcher] or a [relay].
type handler interface {
	// serve runs on the goroutine that reads. The user is nil for an unsigned request for a route.
	serve(f *wire.Frame, encoded []byte, user *service.Principal)
	// answered takes the client's reply to a request of the server's. It runs on that goroutine too.
	answered(reply *wire.Frame, encoded []byte)
	// drain returns once every request that has begun is answered, and lets no other begin.
	drain()
	// close is called once, when the link has ended.
	close()
}

func newConn(s *Server, socket net.Conn, origin Origin) *conn {
	c := &conn{server: s, origin: origin}
	options := wire.LinkOptions{
		Receive: c.receive, CaughtUp: c.helper.Help, Idle: greetingTimeout,
		MaxFrame: wire.MaxRequestSize, MaxUnwritten: maxUnwritten, Budget: s.replies, Reserve: c.reserve,
	}
	if c.isRelayed() { // its client may have greeted an earlier leader
		options.Idle = idleTimeout
	}
	c.link = wire.NewLink(socket, options)
	c.helper.Within = c.link.Now
	return c
}

// isRelayed reports whether the connection comes from a cluster's node, not from a port of this server.
func (c *conn) isRelayed() bool { return c.server.listener == nil }

// isStranger reports whether the client has yet to show that it is one of the server's users.
func (c *conn) isStranger() bool { return len(c.origin.Users) > 0 && !c.greeted.Load() }

func (c *conn) reserve(ctx context.Context, bytes int) (release func(), err error) {
	return c.account.Reserve(ctx, bytes, c.isStranger())
}

func (c *conn) run() {
	defer c.handler.close()
	if err := c.link.Run(); errors.Is(err, wire.ErrMalformed) {
		c.server.complaints.Warn("closed a connection that sent something other than RocketMQ's protocol", "client", c.origin.Peer, "error", err)
	} else if errors.Is(err, budget.ErrCrowdedOut) {
		c.server.complaints.Warn("closed a connection that does not read its replies, to make room for others", "client", c.origin.Peer)
	} else if !errors.Is(err, io.EOF) {
		c.server.options.Logger.Debug("a connection ended", "client", c.origin.Peer, "error", err)
	}
}

// shutDown answers what it can until ctx ends, and closes the link.
func (c *conn) shutDown(ctx context.Context) {
	defer context.AfterFunc(ctx, func() { c.link.Close(wire.ErrLinkClosed) })()
	c.handler.drain()
	_ = c.link.Flush(ctx) // the client may be gone
	c.link.Close(wire.ErrLinkClosed)
}

// receive waits until the client has room for an answer, and refuses a request that is not signed.
func (c *conn) receive(f *wire.Frame, encoded []byte) {
	if f.Reply {
		if !c.isStranger() {
			c.handler.answered(f, encoded)
		}
		return
	}
	awaitRoom := c.link.AwaitRoom
	if c.isStranger() {
		awaitRoom = c.link.Flush
	}
	if awaitRoom(c.ctx) != nil || c.ctx.Err() != nil {
		return // the link's end tells the client to ask again
	}
	user, err := c.authenticate(f)
	if err == nil && !c.greeted.Load() {
		c.greeted.Store(true)
		c.seat.Signed()
		c.link.SetIdle(idleTimeout)
	}
	if err != nil && f.Code != wire.CodeRoute { // not every client signs these, and any name has one
		c.server.complaints.Warn("refused a request without a valid signature", "client", c.origin.Peer, "code", f.Code)
		c.link.Respond(f, classic.Failure(f, err))
		return
	}
	c.handler.serve(f, encoded, user)
}
