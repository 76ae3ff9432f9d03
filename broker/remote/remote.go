// Package remote is an [mq.Conn] over TCP, to an fxmq server or to Apache
// RocketMQ. It finds out which when it starts.
//
// An fx app gets one by setting fxmq.name-server. Without fx:
//
//	conn, err := remote.Open(ctx, remote.Config{NameServers: []string{"127.0.0.1:9876"}})
//	defer conn.Close()
//	t := template.New(conn, template.Config{})
package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"time"

	"github.com/fxmq/fxmq/broker/internal/native"
	"github.com/fxmq/fxmq/broker/internal/rocketmq"
	"github.com/fxmq/fxmq/broker/internal/tcp"
	"github.com/fxmq/fxmq/broker/internal/wire"
	"github.com/fxmq/fxmq/broker/mq"
)

// Config configures a [Conn]. A zero field has its default.
type Config struct {
	// NameServers are host:port pairs, tried in turn. At least one is required.
	NameServers []string
	// AccessKey and SecretKey sign each request, for a broker that has users.
	AccessKey string
	SecretKey mq.Secret
	// TLS, if set, secures every connection.
	TLS *tls.Config
	// Timeout is how long a call or a send waits for a broker that cannot be reached. The default is 30 seconds.
	Timeout time.Duration
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// CheckAddress returns an [mq.ErrInvalid] unless address can name a name server.
func CheckAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || host == "" || badPort != nil {
		return fmt.Errorf("%w name server %q: want host:port", mq.ErrInvalid, address)
	}
	return nil
}

// A Conn is a client of a remote broker. It reconnects by itself. Its calls fail
// with [mq.ErrClosed] before Start has returned and after Close.
type Conn struct {
	mq.Conn
	dialer *native.Dialer
	client *native.Client
	apache *rocketmq.Conn
}

// Open returns a Conn that has reached its broker.
func Open(ctx context.Context, config Config) (*Conn, error) {
	c := New(config)
	if err := c.Start(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

// New returns a Conn that can be handed out before it starts, and that holds nothing until then.
func New(config Config) *Conn {
	d := &native.Dialer{
		Addresses: config.NameServers, Dial: config.dial, AccessKey: config.AccessKey, SecretKey: config.SecretKey,
		Timeout: cmp.Or(config.Timeout, 30*time.Second), Logger: cmp.Or(config.Logger, slog.Default()),
	}
	client := native.NewClient(d)
	return &Conn{Conn: client, dialer: d, client: client}
}

func (c Config) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if conn = tcp.Tune(conn); err == nil && c.TLS != nil {
		conn, err = secure(ctx, conn, c.TLS.Clone(), address)
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, fmt.Errorf("%s: %w", address, err)
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", mq.ErrUnreachable, err)
	}
	return conn, nil
}

// secure begins TLS on a connection, and closes it if that fails.
func secure(ctx context.Context, conn net.Conn, config *tls.Config, address string) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(address) // it has been dialled
	config.ServerName = cmp.Or(config.ServerName, host)
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close() // the handshake's error says more
		return nil, err
	}
	return secured, nil
}

// Start waits until a name server answers, or until ctx ends or the timeout
// passes. If it fails, it leaves nothing running. No other call may run beside it.
func (c *Conn) Start(ctx context.Context) error {
	d := c.dialer
	err := errors.New("there is no name server")
	if len(d.Addresses) > 0 {
		err = nil
	}
	for _, address := range d.Addresses {
		err = errors.Join(err, CheckAddress(address))
	}
	ctx, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	var ours bool
	if err == nil {
		ours, err = c.identify(ctx)
	}
	if err == nil && ours {
		err = c.client.Start(ctx)
	} else if err == nil {
		c.apache = rocketmq.New(rocketmq.Options{NameServers: d.Addresses, Dial: d.Link, Timeout: d.Timeout, Logger: d.Logger})
		c.Conn = c.apache
	}
	if err != nil {
		return errors.Join(fmt.Errorf("connecting to the broker: %w", err), c.Close())
	}
	d.Logger.Info("connected to a remote broker", "name-server", d.Addresses, "fxmq", ours)
	return nil
}

// identify reports whether the name servers are fxmq's.
func (c *Conn) identify(ctx context.Context) (ours bool, err error) {
	err = c.dialer.KeepTrying(ctx, func(address string) error {
		link, err := c.dialer.Link(ctx, address, func(*wire.Link, *wire.Frame) {})
		if err != nil {
			return err
		}
		defer link.Close(wire.ErrLinkClosed)
		asking, cancel := context.WithTimeout(ctx, native.DialTimeout)
		defer cancel()
		reply, err := link.Call(asking, &wire.Frame{Code: wire.CodeRoute, Fields: wire.Fields{"topic": wire.TemplateTopic}})
		if err != nil {
			return fmt.Errorf("%w: %s does not answer as a name server; do both ends agree on TLS? %w", mq.ErrUnreachable, address, err)
		}
		version := reply.Fields[wire.FieldNative]
		if ours = version != ""; ours && version != wire.NativeVersion {
			return fmt.Errorf("%w: %s speaks version %s of fxmq's protocol; upgrade this client", mq.ErrUnsupported, address, version)
		}
		if ours {
			return nil
		}
		return checkNameServer(asking, link, address)
	}, nil)
	return ours, err
}

// checkNameServer refuses RocketMQ's proxy. It gives routes as a name server does, but cannot list the brokers.
func checkNameServer(ctx context.Context, link *wire.Link, address string) error {
	reply, err := link.Call(ctx, &wire.Frame{Code: wire.CodeClusterInfo})
	if err != nil {
		return fmt.Errorf("%w: %s does not list its brokers: %w", mq.ErrUnreachable, address, err)
	}
	if reply.Code == wire.Unsupported {
		return fmt.Errorf("%w: %s is RocketMQ's proxy or one of its brokers; give the addresses of its name servers, usually on port 9876", mq.ErrUnsupported, address)
	}
	return nil
}

// Close fails what is still under way, and closes the connections. Closing again does nothing.
func (c *Conn) Close() (err error) {
	if c.apache != nil {
		err = c.apache.Close()
	}
	return errors.Join(err, c.client.Close())
}
