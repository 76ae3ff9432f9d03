// Package native is the client of an fxmq server: for a remote broker, and in a
// cluster for each node's own app, whose calls go to the leader.
package native

import (
	"container/list"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fxmq/fxmq/broker/internal/recent"
	"github.com/fxmq/fxmq/broker/internal/wire"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/wake"
)

var (
	errNotStarted = fmt.Errorf("the connection to the broker is %w yet; use it from a start hook or later", mq.ErrClosed)
	errClosed     = fmt.Errorf("the connection to the broker is %w any more", mq.ErrClosed)
)

// A Client is an [mq.Conn] on an fxmq server, over one link at a time. When the
// link ends it makes another, restores its session there, and repeats what was
// not answered. Every call bears repeating: sends are numbered, and the rest are
// idempotent or fenced.
type Client struct {
	*Dialer
	opener Opener
	// secret tells the server which of its connections are this client's.
	secret    string
	routes    recent.Table[route]
	mixesKeys atomic.Bool
	// busyTopics may have full keys, and gotBusy tells of a further one.
	busyTopics sync.Map
	gotBusy    chan struct{}
	// soon are the senders that add to the next write.
	soon wake.Calls

	running    context.Context
	stop       context.CancelFunc
	goroutines sync.WaitGroup

	mu          sync.Mutex
	unavailable error
	link        Link // nil while there is none
	// generation counts the links. It is part of a view's version, since a restarted server counts anew.
	generation uint64
	// changed is closed when a link is there, or has been away too long to trust leases.
	changed chan struct{}
	lapsed  bool
	// trusted ends with a lapse, and the next link has a new one.
	trusted  context.Context
	distrust context.CancelCauseFunc

	// The session: what a new link must be told.
	members              map[driver.MemberKey]driver.Member
	halves               map[mq.Handle]half
	replies              map[string]func(driver.Reply)
	bundles              list.List     // of *bundle, in order
	open                 *bundle       // the last of them, while it takes further sends
	unsent               *list.Element // the first that the link has not had
	sendCount, sendBytes int
	// begunBytes is the room of the bundles that have been begun since the link was last given any.
	begunBytes int
	// collecting counts the goroutines that are about to give the link its bundles.
	collecting int
}

// NewClient returns a client that has not started. Its links go over the dialer's connections.
func NewClient(d *Dialer) *Client { return NewClientOver(d, d.open) }

// NewClientOver is [NewClient] for links that opener makes, in place of the dialer's Dial.
func NewClientOver(d *Dialer, opener Opener) *Client {
	c := &Client{
		Dialer: d, opener: opener, secret: rand.Text(), unavailable: errNotStarted, changed: make(chan struct{}), gotBusy: make(chan struct{}, 1),
		members: map[driver.MemberKey]driver.Member{}, halves: map[mq.Handle]half{}, replies: map[string]func(driver.Reply){},
	}
	c.running, c.stop = context.WithCancel(context.Background())
	c.trusted, c.distrust = context.WithCancelCause(c.running)
	return c
}

// Start waits for the first link.
func (c *Client) Start(ctx context.Context) error {
	if c.running.Err() != nil {
		return errClosed
	}
	link, err := c.connect(ctx)
	if err != nil {
		return err
	}
	c.run(func() Link { return link })
	return nil
}

// StartAlone starts without a link, and returns a channel that is closed when
// the first is made. Until then Join fails at once, and other calls wait.
func (c *Client) StartAlone() (linked <-chan struct{}) {
	c.update(func() { linked = c.changed })
	c.run(c.reconnect)
	return linked
}

// HasLinked reports whether the first link has been made.
func (c *Client) HasLinked() (linked bool) {
	c.update(func() { linked = c.generation > 0 })
	return linked
}

func (c *Client) run(first func() Link) {
	c.update(func() { c.unavailable = nil })
	c.goroutines.Go(func() { c.keepConnected(first()) })
	c.goroutines.Go(c.refreshRoutes)
	c.goroutines.Go(c.refreshFullKeys)
}

func (c *Client) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

// announce wakes the calls that wait for a link. The caller holds mu.
func (c *Client) announce() {
	close(c.changed)
	c.changed = make(chan struct{})
}

func (c *Client) keepConnected(link Link) {
	for link != nil {
		<-link.Context().Done()
		c.update(func() { c.link = nil })
		c.soon.Run()
		if c.running.Err() != nil {
			return
		}
		c.Logger.Warn("lost the connection to the broker; reconnecting", "error", context.Cause(link.Context()))
		lapse := time.AfterFunc(wire.Trust, c.lapse)
		c.links.Wait() // for the answers that the old link had read
		if link = c.reconnect(); link != nil {
			c.Logger.Info("connected to the broker again")
		}
		lapse.Stop()
	}
}

// reconnect returns nil only when the client closes.
func (c *Client) reconnect() Link {
	for c.running.Err() == nil {
		link, err := c.connect(c.running)
		if err == nil {
			return link
		}
		if c.running.Err() == nil { // the credentials or the certificate may be put right
			c.Logger.Error("the broker does not accept this client", "error", err)
			c.expireSends()
			select {
			case <-time.After(refusedPause):
			case <-c.running.Done():
			}
		}
	}
	return nil
}

// lapse gives up the leases and the local steps before the server can give them to someone else.
func (c *Client) lapse() {
	c.update(func() {
		if c.link == nil {
			c.lapsed = true
			clear(c.members)
			c.distrust(errCutOff)
			c.announce()
		}
	})
}

func (c *Client) connect(ctx context.Context) (link Link, err error) {
	err = c.KeepTrying(ctx, func(address string) error {
		opening, cancel := context.WithTimeout(ctx, DialTimeout)
		defer cancel()
		opened, err := c.opener(opening, address, c.serve)
		if err != nil {
			return err
		}
		link = opened
		c.links.Go(func() { opened.Run(c.running) })
		if err = c.restore(ctx, link); err != nil {
			link.Close(err)
		}
		return err
	}, c.expireSends)
	return link, err
}

// restore tells a new link of the session, and then makes it the client's.
func (c *Client) restore(ctx context.Context, link Link) error {
	greeting, cancel := context.WithTimeout(ctx, DialTimeout)
	defer cancel()
	if _, err := link.Exchange(greeting, &wire.Call{Op: wire.OpHello, ID: c.secret, Runs: true}); err != nil {
		if greeting.Err() != nil {
			err = fmt.Errorf("%w: %w", mq.ErrUnreachable, err)
		}
		return err
	}
	var members []driver.Member
	c.update(func() { members = slices.Collect(maps.Values(c.members)) })
	for _, member := range members {
		if _, err := link.Exchange(ctx, &wire.Call{Op: wire.OpResume, Member: &member}); errors.Is(err, mq.ErrUnreachable) {
			return err
		} else if err != nil { // its next Watch tells it to give up its leases and join again
			c.update(func() { delete(c.members, member.Key()) })
		}
	}
	for {
		gone, err := c.adopt(link, members)
		if gone < 0 {
			return err
		}
		if _, err := link.Exchange(ctx, &wire.Call{Op: wire.OpLeave, Member: &members[gone]}); errors.Is(err, mq.ErrUnreachable) {
			return err
		}
		members = slices.Delete(members, gone, gone+1)
	}
}

// adopt makes a link the client's and returns -1, unless one of the members that
// it has been told of has left meanwhile. Then it returns the index of that one.
// Members that have lapsed instead have not left, and need a link that knows nothing of them.
func (c *Client) adopt(link Link, told []driver.Member) (gone int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lapsed && len(told) > 0 {
		return -1, fmt.Errorf("%w in time", mq.ErrUnreachable)
	}
	for i, member := range told {
		if _, wanted := c.members[member.Key()]; !wanted {
			return i, nil
		}
	}
	if c.lapsed {
		c.trusted, c.distrust = context.WithCancelCause(c.running)
	}
	for handle, half := range c.halves {
		link.Tell(&wire.Call{Op: wire.OpClaim, ID: half.id, Handle: handle})
	}
	for replyTo := range c.replies {
		link.Tell(&wire.Call{Op: wire.OpAwaitReply, Name: replyTo})
	}
	c.link, c.lapsed = link, false
	c.generation++
	c.unsent = c.bundles.Front()
	c.transmitSoon()
	c.announce()
	return -1, nil
}

// serve takes what the server sends unasked.
func (c *Client) serve(call *wire.Call) {
	if call.Op != wire.OpReplied || call.Reply == nil {
		return
	}
	var receive func(driver.Reply)
	c.update(func() {
		receive = c.replies[call.Name]
		delete(c.replies, call.Name)
	})
	if receive != nil {
		receive(*call.Reply)
	}
}

// Close fails what is still under way, and waits for all of the dialer's links to end.
func (c *Client) Close() error {
	c.update(func() {
		c.unavailable = errClosed
		c.announce()
	})
	c.stop()
	c.goroutines.Wait()
	c.links.Wait()
	c.failSends(func(*bundle) bool { return true }, errClosed)
	return nil
}
