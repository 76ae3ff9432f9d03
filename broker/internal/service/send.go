package service

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/fxmq/fxmq/broker/internal/engine"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

var errLeftToChecker = mq.OutcomeUnknown(errors.New("the sender was away for so long that its half message is left to a checker"))

// A SendWaiter hears how the requests of one [Caller.Send] ended.
type SendWaiter interface {
	// Sent gets, for each request, its error or else its receipts. It must neither block nor keep the slices.
	Sent(receipts [][]driver.Receipt, errs []error)
}

// Send starts storing some requests, in their order and each with an outcome of its own. It waits
// only while all clients together have too many sends under way. Half messages are
// claimed for the session, until [Caller.EndTransaction] or [Session.Release].
//
// The requests are read until Send returns or done is called, whichever is first. It calls done
// once, maybe before it returns, or else returns false because the session has ended.
func (c Caller) Send(requests []driver.SendRequest, done SendWaiter) bool {
	var size int64
	for i := range requests {
		size += int64(sendOverhead + len(requests[i].Batch.Bytes))
	}
	if c.quotas.sending.Acquire(c.ctx, size) != nil {
		return false
	}
	if !c.Begin() {
		c.quotas.sending.Release(size)
		return false
	}
	g := sendGroups.Get().(*sendGroup)
	g.session, g.size, g.done = c.Session, size, done
	g.expect(requests)
	for i := range requests {
		if err := c.maySend(&requests[i]); err != nil {
			g.sends[i].Sent(nil, mq.Refused(err))
		} else {
			g.permitted = append(g.permitted, engine.Send{Request: &requests[i], Done: &g.sends[i]})
		}
	}
	c.service.engine.SendAll(g.permitted, c.Helper)
	g.countDown()
	return true
}

func (c Caller) maySend(request *driver.SendRequest) error {
	if err := c.MayPublish(request.Topic); err != nil || request.Checker == "" {
		return err
	}
	return c.MayJoin(request.Checker)
}

// SendOnce is the broker's [driver.Sender.SendOnce], up to the first request that the user may not send.
func (c Caller) SendOnce(ctx context.Context, requests []driver.SendRequest) (stored int, err error) {
	var denial error
	for i := range requests {
		if err := c.maySend(&requests[i]); err != nil {
			requests, denial = requests[:i], mq.Refused(err)
			break
		}
	}
	stored, err = c.service.engine.SendOnce(ctx, requests)
	return stored, cmp.Or(err, denial)
}

// Identify is the broker's [driver.Sender.Identify].
func (s *Session) Identify(ctx context.Context) (string, error) {
	return s.service.engine.Identify(ctx)
}

// CanSend is the broker's [driver.Sender.CanSend].
func (s *Session) CanSend(ctx context.Context) error { return s.service.engine.CanSend(ctx) }

// MixesKeys is the broker's [driver.Sender.MixesKeys].
func (s *Session) MixesKeys() bool { return s.service.engine.MixesKeys() }

// Cancel withdraws a delayed message.
func (c Caller) Cancel(ctx context.Context, id string, handle mq.Handle) error {
	handle, err := c.service.engine.HandleOr(id, handle)
	if err = cmp.Or(err, c.mayCancel(handle)); err != nil {
		return err
	}
	return c.service.engine.Cancel(ctx, id, handle)
}

// A sendGroup collects the outcomes of one call of Send.
type sendGroup struct {
	session *Session
	size    int64
	done    SendWaiter
	// left counts the sends that have not ended, and the call itself until it has read them.
	left atomic.Int32

	sends     []pendingSend
	permitted []engine.Send
	receipts  [][]driver.Receipt
	errs      []error
	// room is the memory of the receipts.
	room []driver.Receipt
}

type pendingSend struct {
	group *sendGroup
	index int
	// halves are the ids of its messages, if they are half messages.
	halves []string
}

var sendGroups = sync.Pool{New: func() any { return new(sendGroup) }}

// expect makes room for the outcomes of some requests.
func (g *sendGroup) expect(requests []driver.SendRequest) {
	g.left.Store(int32(len(requests)) + 1)
	for i := range requests {
		first, messages := len(g.room), requests[i].Batch.Count
		g.room = slices.Grow(g.room, messages)[:first+messages]
		g.sends = append(g.sends, pendingSend{group: g, index: i, halves: requests[i].HalfIDs()})
		g.receipts, g.errs = append(g.receipts, g.room[first:]), append(g.errs, nil)
	}
}

// Sent implements [driver.SendWaiter].
func (p *pendingSend) Sent(receipts []driver.Receipt, err error) {
	g := p.group
	for i := 0; err == nil && i < len(p.halves); i++ { // if this is a repeat, the end of the first copy's session has released them
		if !g.session.service.claims.claim(g.session, p.halves[i], receipts[i].Handle, false) {
			err = errLeftToChecker
		}
	}
	copy(g.receipts[p.index], receipts)
	g.errs[p.index] = err
	g.countDown()
}

func (g *sendGroup) countDown() {
	if g.left.Add(-1) > 0 {
		return
	}
	g.done.Sent(g.receipts, g.errs)
	g.session.quotas.sending.Release(g.size)
	g.session.End()

	clear(g.sends)
	clear(g.permitted)
	clear(g.receipts)
	clear(g.errs)
	*g = sendGroup{sends: g.sends[:0], permitted: g.permitted[:0], receipts: g.receipts[:0], errs: g.errs[:0], room: g.room[:0]}
	sendGroups.Put(g)
}
