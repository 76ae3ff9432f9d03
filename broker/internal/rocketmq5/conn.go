package rocketmq5

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/fxmq/fxmq/broker/internal/budget"
	"github.com/fxmq/fxmq/broker/internal/grpcport"
	"github.com/fxmq/fxmq/broker/internal/login"
	"github.com/fxmq/fxmq/broker/internal/rocketmq5/h2"
	"github.com/fxmq/fxmq/broker/internal/rocketmq5/rpc"
	"github.com/fxmq/fxmq/broker/internal/service"
	"github.com/fxmq/fxmq/broker/internal/wire"
	"github.com/fxmq/fxmq/broker/mq/wake"
)

// A conn is a connection and its session, which has its quotas. Several clients may share one.
type conn struct {
	socket  net.Conn
	link    *h2.Conn
	server  *Server
	origin  grpcport.Origin
	session *service.Session
	memory  *rpc.Memory
	sends   gatherer
	end     context.CancelFunc
	// stranger closes the connection, unless a call is signed in time.
	stranger *time.Timer
	// guessing has slowed logins wait one after the other.
	guessing          wake.Slots
	signed, described sync.Once
}

// A lifetime is a [service.Connection].
type lifetime struct {
	ctx    context.Context
	socket net.Conn
}

func (l lifetime) Context() context.Context { return l.ctx }
func (l lifetime) Close(error)              { _ = l.socket.Close() }

func newConn(s *Server, socket net.Conn, origin grpcport.Origin) (_ *conn, err error) {
	ctx, end := context.WithCancel(context.Background())
	c := &conn{socket: socket, server: s, origin: origin, end: end, guessing: make(wake.Slots, 1)}
	if c.session, err = s.service.Open(lifetime{ctx, socket}); err != nil {
		end()
		return nil, err
	}
	c.link = h2.NewConn(socket, h2.Options{Context: c.session.Context(), Open: c.open, Panicked: s.logPanic, MaxStreams: MaxCalls, Timeouts: timeouts})
	c.memory = rpc.NewMemory(c.session.Account, c.link.Close)
	if c.stranger = time.AfterFunc(grpcport.GreetingTimeout, func() { _ = socket.Close() }); len(origin.Users) == 0 {
		c.stranger.Stop()
	}
	context.AfterFunc(ctx, c.session.Close)
	return c, nil
}

func (c *conn) run() {
	defer context.AfterFunc(c.server.closing, c.link.Shutdown)()
	defer context.AfterFunc(c.server.closed, func() { c.link.Close(h2.ErrClosed) })()
	if err := c.link.Run(); errors.Is(err, budget.ErrCrowdedOut) {
		c.server.complaints.Warn("closed a gRPC connection that has stalled, to make room for others", "client", c.origin.Peer, "error", err)
	} else if !errors.Is(err, io.EOF) {
		c.server.logger.Debug("a gRPC connection ended", "client", c.origin.Peer, "error", err)
	}
	c.stranger.Stop()
	c.end()
	_ = c.socket.Close() // last, since it can wait with TLS
}

// authenticate returns who has signed a call. The protocol signs only the text of its date, which clients write
// in local time, so nothing but TLS keeps a signature from being used again.
func (c *conn) authenticate(ctx context.Context, m *metadata) (user *service.Principal, err error) {
	if len(c.origin.Users) == 0 {
		return service.Anyone, nil
	}
	key, signature := parseAuthorization(m.authorization)
	if c.server.logins.Slows(c.origin.Peer) {
		if c.guessing.Take(ctx) != nil {
			return nil, service.ErrUnsigned
		}
		defer c.guessing.Release()
	}
	if !c.server.logins.Try(ctx, login.Attempt{Peer: c.origin.Peer, AccessKey: key}, func() bool {
		user, err = c.origin.Users.Authenticate(key, func(secret string) bool {
			mac := hmac.New(sha1.New, []byte(secret))
			mac.Write([]byte(m.date))
			return hmac.Equal(signature, mac.Sum(nil))
		})
		return err == nil
	}) {
		c.server.complaints.Warn("refused a gRPC call without a valid signature", "client", c.origin.Peer)
		return nil, service.ErrUnsigned
	}
	c.signed.Do(func() {
		c.origin.Signed() // which waits for a client that does not read, until that is closed as a stranger
		c.stranger.Stop()
	})
	return user, nil
}

// renamedLanguages are those that RocketMQ's tools know by another name.
var renamedLanguages = map[string]string{"GOLANG": "GO", "DOT_NET": "DOTNET"}

// describe keeps for those tools what the connection's first call says of its client.
func (c *conn) describe(language string) {
	c.described.Do(func() {
		c.session.Describe(service.Client{Address: c.origin.Peer, Language: wire.LanguageOf(cmp.Or(renamedLanguages[language], language)).String()})
	})
}

// parseAuthorization reads "MQv2-HMAC-SHA1 Credential=KEY, SignedHeaders=x-mq-date-time, Signature=HEX".
func parseAuthorization(header string) (accessKey string, signature []byte) {
	fields, _ := strings.CutPrefix(header, "MQv2-HMAC-SHA1 ")
	for field := range strings.SplitSeq(fields, ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(field), "="); name {
		case "Credential":
			accessKey, _, _ = strings.Cut(value, "/") // Go's client adds a region and a service
		case "Signature":
			signature, _ = hex.DecodeString(value) // a part of one is wrong like any other
		}
	}
	return accessKey, signature
}
