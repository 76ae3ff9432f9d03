package pop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/fxmq/fxmq/broker/internal/service"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/wake"
)

const (
	// maxBatch is the most messages that one poll gets.
	maxBatch = 1024
	// readBytes is how much is read for a client at a time, unless one message is larger.
	readBytes = 192 << 10
	// leastWait lets a poll that is not to wait take its turn.
	leastWait = 10 * time.Millisecond
)

var errTooManyOut = fmt.Errorf("%w: this consumer has too many messages that it has not acknowledged", mq.ErrBusy)

// A Poll asks for up to Max messages, and waits for the first.
type Poll struct {
	Subscription
	Max  int
	Wait time.Duration
	// Invisible is how long they are to be hidden. If Pushed is set, it is as long as their client is there.
	Invisible time.Duration
	Pushed    bool
	// ID, if it is that of the client's last poll, says that the answer to that was lost.
	ID string
}

// A Delivery is a message on its way to a consumer.
type Delivery struct {
	mq.Message
	Receipt string
	// Attempt counts from 1.
	Attempt int
}

// An Outlet is the way to a poll's client.
type Outlet interface {
	// Deliver waits until there is memory for some messages. It then calls deliver, which reads and sends them.
	Deliver(ctx context.Context, deliver func() error) error
	Send([]Delivery) error
}

// A claim is some messages of one queue.
type claim struct {
	*share
	offsets driver.Ranges
}

// An answer is what one poll has been given.
type answer struct {
	*member
	Poll
	caller   service.Caller
	settings service.GroupSettings
	outlet   Outlet
	sent     []*delivery
	// bytes counts the bodies that have been read.
	bytes int
}

// Receive passes a poll's messages to an outlet, some at a time. If that fails, they are all taken back.
func (cs *Consumers) Receive(ctx context.Context, c service.Caller, p Poll, outlet Outlet) error {
	if p.Max < 1 {
		return fmt.Errorf("%w batch size %d: ask for at least one message", mq.ErrInvalid, p.Max)
	}
	defer cs.Attend(p.Client)()
	end := time.Now().Add(p.Wait)
	m, settings, err := cs.enrol(ctx, c, p.Subscription)
	if err != nil || !m.caller.Begin() {
		return err
	}
	defer m.caller.End()
	ctx, cancel := wake.Either(ctx, m.ctx)
	defer cancel()
	waiting, cancel := context.WithTimeout(ctx, max(time.Until(end), leastWait))
	defer cancel()

	p.Max = m.batchFor(p)
	a := answer{member: m, Poll: p, caller: c, settings: settings, outlet: outlet}
	a.takeBackLost()
	for err == nil && len(a.sent) == 0 && waiting.Err() == nil {
		var claims []claim
		claims, err = m.claim(waiting, p.Max)
		for _, c := range claims {
			if err == nil {
				err = a.deliver(ctx, c)
			} else {
				m.handBack(c.share, c.offsets)
			}
		}
	}
	switch busy := errors.Is(err, mq.ErrBusy); {
	case busy && len(a.sent) > 0:
		return nil
	case busy:
		wake.After(waiting, tick) // a push consumer asks again at once
	case err != nil:
		a.withdraw(a.sent)
	}
	if m.ctx.Err() != nil && !m.caller.Stopping() && len(a.sent) == 0 {
		return nil
	}
	return err
}

func (m *member) batchFor(p Poll) int {
	if !p.Pushed {
		return min(p.Max, maxBatch)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return min(p.Max, maxBatch, m.pace.batch())
}

func (a *answer) takeBackLost() {
	a.mu.Lock()
	var lost []*delivery
	if a.ID != "" && a.ID == a.lastPoll {
		lost = a.takeAll(func(d *delivery) bool { return d.poll == a.ID })
	}
	a.lastPoll = a.ID
	a.mu.Unlock()
	a.takeBack(lost)
}

// withdraw takes back those of some deliveries that have not ended.
func (a *answer) withdraw(deliveries []*delivery) {
	a.mu.Lock()
	unsettled := slices.DeleteFunc(slices.Clone(deliveries), func(d *delivery) bool { return !a.take(d) })
	a.mu.Unlock()
	a.takeBack(unsettled)
}

// claim returns once it has messages or ctx has ended. It may get more than it wants.
func (m *member) claim(ctx context.Context, want int) (claims []claim, err error) {
	if m.polling.Take(ctx) != nil {
		return nil, nil
	}
	defer m.polling.Release()
	for {
		rearranged := m.rearranged.Next()
		m.mu.Lock()
		shares := m.shares
		m.mu.Unlock()
		if claims, err = m.sweep(shares, want, claims); len(claims) > 0 || err != nil || ctx.Err() != nil {
			return claims, err
		}
		claims = m.awaitAny(ctx, shares, want, rearranged)
	}
}

// sweep adds what the queues have ready, beginning at any so that none is starved. It leaves no share unsure.
func (m *member) sweep(shares []*share, want int, claims []claim) (_ []claim, failure error) {
	for _, c := range claims {
		want -= int(c.offsets.Count())
	}
	first := rand.IntN(max(1, len(shares)))
	for i := range shares {
		s := shares[(first+i)%len(shares)]
		m.mu.Lock()
		asks := s.unsure || want > 0 && s.isOpen()
		m.mu.Unlock()
		if !asks {
			continue
		}
		offsets, err := m.ask(m.ctx, s, max(want, 0), driver.NoWait)
		if failure = cmp.Or(failure, err); len(offsets) > 0 {
			claims, want = append(claims, claim{s, offsets}), want-int(offsets.Count())
		}
	}
	if len(claims) > 0 { // one queue that cannot be read does not stop the others
		return claims, nil
	}
	return nil, failure
}

// awaitAny waits in all queues at once, until one has answered.
func (m *member) awaitAny(ctx context.Context, shares []*share, want int, rearranged <-chan struct{}) (claims []claim) {
	ctx, cancel := context.WithCancel(ctx)
	var asking sync.WaitGroup
	m.mu.Lock()
	for _, s := range shares {
		if !s.isOpen() {
			continue
		}
		asking.Go(func() {
			defer cancel()
			if offsets, _ := m.ask(ctx, s, want, 0); len(offsets) > 0 { // the sweep that follows meets the same error
				m.mu.Lock()
				defer m.mu.Unlock()
				claims = append(claims, claim{s, offsets})
			}
		})
	}
	m.mu.Unlock()
	select {
	case <-ctx.Done():
	case <-rearranged:
	}
	cancel()
	asking.Wait()
	return claims
}

// deliver sends as much of a claim as the poll has room for, and hands the rest back.
func (a *answer) deliver(ctx context.Context, c claim) (err error) {
	defer func() { a.handBack(c.share, c.offsets) }()
	for err == nil && len(c.offsets) > 0 && len(a.sent) < a.Max {
		err = a.caller.Deliver(ctx, func() error {
			return a.outlet.Deliver(ctx, func() error { return a.deliverSome(ctx, &c) })
		})
	}
	return err
}

// deliverSome takes the offsets that it has dealt with out of the claim.
func (a *answer) deliverSome(ctx context.Context, c *claim) error {
	request := driver.PullRequest{TopicQueue: c.lease.TopicQueue, MaxBytes: readBytes}
	for _, r := range c.offsets {
		for offset := r.From; offset < r.To && len(a.sent)+len(request.Only) < a.Max; offset++ {
			request.Only = append(request.Only, offset)
		}
	}
	request.MaxMessages = len(request.Only)
	result, err := a.caller.Pull(ctx, request)
	if err != nil {
		return err
	}
	messages := result.Messages()
	for i := range messages {
		a.bytes += len(messages[i].Body)
	}
	if a.Pushed && a.bytes >= maxPushedBytes {
		a.Max = min(a.Max, leastPushed)
	}
	expired := c.offsets.Within(driver.Ranges{{To: result.Next}}).Without(result.Blocks.Offsets())
	a.mu.Lock()
	a.skip(c.share, expired)
	a.mu.Unlock()
	c.offsets = c.offsets.Without(expired)

	hidden, deliveries := a.hide(c.share, messages)
	if len(hidden) > 0 {
		c.offsets = c.offsets.Without(driver.Ranges{{To: hidden[len(hidden)-1].offset + 1}})
		if err := a.outlet.Send(deliveries); err != nil {
			a.withdraw(hidden)
			return err
		}
		a.sent = append(a.sent, hidden...)
	}
	if len(hidden) < len(messages) {
		return errTooManyOut
	}
	return nil
}
