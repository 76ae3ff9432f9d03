package native

import (
	"container/list"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/fxmq/fxmq/broker/internal/wire"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

const (
	// maxSendBytes bounds the sends that wait for an answer. The template makes its callers wait long before this.
	maxSendBytes = 96 << 20
	// A link gets about writeBytes for each write. It copies them, and a longer backlog is better kept once.
	writeBytes = 512 << 10
	// See holdsBack.
	streamBundles  = 4
	hurriedBundles = 2
	streamMessages = 256
)

// A bundle is sends that go out together. It has its own copy of them and is kept until it is answered,
// so that it can be repeated. The client's lock guards it, and its sends do not change once it has gone out.
type bundle struct {
	wire.Bundle
	client *Client
	place  *list.Element // nil once it has ended
	// waiters has one for each of the sends.
	waiters []waiter
	// messages counts those of all its sends.
	messages int
	// copies counts the links that it has gone out on. It waits for one since waitingSince.
	copies       int
	waitingSince time.Time
}

type waiter struct {
	// halves are the ids of its messages, if they are half messages.
	halves []string
	done   driver.SendWaiter
}

var bundles = sync.Pool{New: func() any { return new(bundle) }}

// Send implements [driver.Sender].
func (c *Client) Send(request *driver.SendRequest, done driver.SendWaiter) error {
	if known := c.routes.Get(request.Topic); known != nil {
		if err := known.admit(request); err != nil {
			return mq.Refused(err)
		}
	}
	w := waiter{halves: request.HalfIDs(), done: done}
	size := wire.MaxSendSize(request)
	if size > maxRequestBody {
		return mq.Refused(fmt.Errorf("%w: the send has about %d bytes", mq.ErrTooLarge, size))
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.unavailable != nil:
		return mq.Refused(c.unavailable)
	case c.sendBytes > maxSendBytes:
		return mq.Refused(mq.ErrBusy)
	}
	b := c.bundleFor(size)
	before := len(b.Bytes)
	b.Add(request)
	b.waiters, b.messages = append(b.waiters, w), b.messages+request.Batch.Count
	c.sendCount, c.sendBytes = c.sendCount+request.Batch.Count, c.sendBytes+len(b.Bytes)-before
	return nil
}

// bundleFor returns a bundle with room for a send.
func (c *Client) bundleFor(size int) *bundle {
	if b := c.open; b != nil && len(b.Bytes)+size <= wire.MaxBundleSize && len(b.Sends) < wire.MaxBundleSends {
		return b
	}
	b := bundles.Get().(*bundle)
	if b.client, b.place, c.open = c, c.bundles.PushBack(b), b; c.unsent == nil {
		c.unsent = b.place
	}
	if c.begunBytes += max(size, wire.MaxBundleSize); c.collecting == 0 && !c.awaitsHurry() {
		c.transmitSoon()
	}
	return b
}

// awaitsHurry reports whether full bundles are left for [Client.Hurry] to write, or else for the next answer.
// Waking the link's writer for each would have another core fetch them from their sender's.
func (c *Client) awaitsHurry() bool {
	return c.begunBytes <= writeBytes && c.hurriedLink() != nil && c.holdsBack()
}

// Soon implements [driver.Sender].
func (c *Client) Soon(send func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link == nil { // a bundle can wait for one, and knows when to give up
		go send()
		return
	}
	if c.soon.Add(send); !c.holdsBack() {
		c.transmitSoon()
	}
}

// Hurry implements [driver.Sender]. Otherwise a busy sender's messages would all leave when it
// pauses, and the server and its disk would idle until then.
func (c *Client) Hurry() {
	var link *wire.Link
	if c.update(func() { link = c.hurriedLink() }); link != nil {
		link.Now(func() { c.transmit(true) })
	}
}

// hurriedLink returns nil unless senders can write to the link themselves. The caller holds mu.
func (c *Client) hurriedLink() *wire.Link {
	if framed, ok := c.link.(framedLink); ok && framed.WritesNow() {
		return framed.Link
	}
	return nil
}

// transmitSoon has the link call transmit before its next write. The caller holds mu.
func (c *Client) transmitSoon() {
	if c.link != nil {
		c.link.Soon(func() { c.transmit(false) })
	}
}

// transmit gives the link the next bundles that it has not had.
func (c *Client) transmit(hurried bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	held := !hurried && c.holdsBack()
	if !held {
		c.collecting++
		c.mu.Unlock()
		c.soon.Run()
		c.mu.Lock()
		c.collecting--
	}
	c.begunBytes = 0
	for bytes := 0; c.unsent != nil && c.link != nil; c.unsent = c.unsent.Next() {
		b := c.unsent.Value.(*bundle)
		if b == c.open && held {
			return
		}
		if bytes >= writeBytes {
			c.transmitSoon()
			return
		}
		if bytes += len(b.Bytes); b == c.open {
			c.open = nil
		}
		if c.link.Send(&b.Bundle, b) {
			b.copies, b.waitingSince = b.copies+1, time.Time{}
		}
	}
}

// holdsBack reports whether further sends are to wait until they fill a bundle or others are answered. In a
// stream of sends, small writes would cost both ends more. A few dozen senders must share the next flush instead.
// The wait begins sooner where [Client.Hurry] ends it too.
func (c *Client) holdsBack() bool {
	bundles, messages := c.bundles.Len(), c.sendCount
	if c.open != nil {
		bundles, messages = bundles-1, messages-c.open.messages
	}
	return messages >= streamMessages && (bundles >= streamBundles || bundles >= hurriedBundles && c.hurriedLink() != nil)
}

// Sent implements [wire.BundleWaiter].
func (b *bundle) Sent(receipts [][]driver.Receipt, errs []error) {
	c := b.client
	c.mu.Lock()
	held := c.holdsBack()
	unended, repeated := c.remove(b), b.copies > 1
	if c.begunBytes > 0 || held && !c.holdsBack() {
		c.transmitSoon()
	}
	c.mu.Unlock()
	if !unended {
		return
	}

	for i, w := range b.waiters {
		if errs[i] != nil {
			if errors.Is(errs[i], mq.ErrBusy) {
				c.askForFullKeys(b.Sends[i].Topic)
			}
			w.done.Sent(nil, c.failed(errs[i], repeated))
			continue
		}
		for j, id := range w.halves {
			c.update(func() { c.halves[receipts[i][j].Handle] = half{id, c.trusted} })
		}
		w.done.Sent(receipts[i], nil)
	}
	if !repeated { // so no other link knows of it
		b.recycle()
	}
}

func (b *bundle) recycle() {
	b.Reset()
	clear(b.waiters)
	*b = bundle{Bundle: b.Bundle, waiters: b.waiters[:0]}
	bundles.Put(b)
}

// failed returns what a sender hears of the server's error.
func (c *Client) failed(err error, repeated bool) error {
	if errors.Is(err, mq.ErrNotFound) { // a topic has been deleted, and the next send is to create it
		for topic := range c.routes.Names {
			c.routes.Delete(topic)
		}
	}
	if !repeated && (errors.Is(err, mq.ErrRefused) || errors.Is(err, mq.ErrDenied)) { // a repeat's refusal says nothing of the first copy
		return mq.Refused(withoutOutcome{err})
	}
	return mq.OutcomeUnknown(withoutOutcome{err})
}

// withoutOutcome keeps an outcome from being said twice.
type withoutOutcome struct{ error }

func (e withoutOutcome) Unwrap() error { return e.error }

func (e withoutOutcome) Error() string {
	text := strings.TrimPrefix(e.error.Error(), mq.ErrRefused.Error()+": ")
	return strings.TrimPrefix(text, mq.ErrOutcomeUnknown.Error()+": ")
}

func (c *Client) remove(b *bundle) bool {
	if b.place == nil {
		return false
	}
	if c.unsent == b.place {
		c.unsent = b.place.Next()
	}
	c.bundles.Remove(b.place)
	b.place, c.sendCount, c.sendBytes = nil, c.sendCount-b.messages, c.sendBytes-len(b.Bytes)
	return true
}

// expireSends is called while there is no link. It gives up the sends that have waited too long for one.
func (c *Client) expireSends() {
	now := time.Now()
	c.failSends(func(b *bundle) bool {
		if b.waitingSince.IsZero() {
			b.waitingSince = now
		}
		return now.Sub(b.waitingSince) >= c.Timeout
	}, fmt.Errorf("%w at %v", mq.ErrUnreachable, c.Addresses))
}

func (c *Client) failSends(which func(*bundle) bool, cause error) {
	var failed []*bundle
	c.update(func() {
		c.open = nil // later sends have not waited as long
		for e := c.bundles.Front(); e != nil; {
			b := e.Value.(*bundle)
			if e = e.Next(); which(b) && c.remove(b) {
				failed = append(failed, b)
			}
		}
	})
	for _, b := range failed {
		err := mq.OutcomeUnknown(cause)
		if b.copies == 0 {
			err = mq.Refused(cause)
		}
		for _, w := range b.waiters {
			w.done.Sent(nil, err)
		}
	}
}
