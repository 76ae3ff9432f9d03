package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fxmq/fxmq/broker/internal/commit"
	"github.com/fxmq/fxmq/broker/internal/ledger"
	"github.com/fxmq/fxmq/broker/internal/propose"
	"github.com/fxmq/fxmq/broker/internal/record"
	"github.com/fxmq/fxmq/broker/internal/state"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// A sender stores new messages.
type sender struct {
	ledger *ledger.Ledger
	writer *propose.Writer
	topics *topics
	// format is the state's, for a look without its lock.
	format atomic.Int32
}

// Send implements [driver.Sender].
func (s *sender) Send(request *driver.SendRequest, done driver.SendWaiter) error {
	if err := s.check(request); err != nil {
		return mq.Refused(err)
	}
	return s.writer.Queue.Propose(func(d *commit.Draft, now time.Time) { s.add(d, Send{request, done}, now) })
}

// Soon implements [driver.Sender].
func (s *sender) Soon(send func()) { s.writer.Queue.Soon(send) }

// Hurry implements [driver.Sender]. The commit loop takes what has gathered as soon as it can use it.
func (*sender) Hurry() {}

// MixesKeys implements [driver.Sender].
func (s *sender) MixesKeys() bool { return s.format.Load() >= record.BatchFormat }

// A Send is a request and who hears how it ended.
type Send struct {
	Request *driver.SendRequest
	Done    driver.SendWaiter
}

// SendAll is Send for requests that are to share an entry. Their waiters
// hear of refusals too. It changes the slice. The helper is the caller's, or nil.
func (s *sender) SendAll(sends []Send, helper *commit.Helper) {
	sends = slices.DeleteFunc(sends, func(send Send) bool {
		err := s.check(send.Request)
		if err != nil {
			send.Done.Sent(nil, mq.Refused(err))
		}
		return err != nil
	})
	if len(sends) == 0 {
		return
	}
	err := s.writer.Queue.ProposeAs(helper, func(d *commit.Draft, now time.Time) {
		for _, send := range sends {
			s.add(d, send, now)
		}
	})
	for i := 0; err != nil && i < len(sends); i++ {
		sends[i].Done.Sent(nil, err)
	}
}

// batches reports whether a request's messages share records. Timers and half messages each end in their own time.
func (s *sender) batches(request *driver.SendRequest) bool {
	return s.MixesKeys() && request.Delay.IsZero() && request.Checker == ""
}

func (s *sender) add(d *commit.Draft, send Send, now time.Time) {
	request, batches := send.Request, s.batches(send.Request)
	v := record.Message{To: record.QueueOf(request.TopicQueue), Number: request.Number, Checker: request.Checker}
	if s.writer.Stamp(&v, request.Delay, now); s.writer.Placer.MayChange(request) {
		s.addPlaced(d, send, v, batches)
		return
	}
	for rest := request.Batch; rest.Count > 0; v.Number.Sequence += uint64(v.Count()) {
		if batches {
			v.More = rest.Cut()
			v.Properties, v.Body = v.More.Pop()
		} else {
			v.Properties, v.Body = rest.Pop()
		}
		d.Add(v.Count(), v.Append)
	}
	d.Await(send.Done)
}

// addPlaced is add for messages that may each go their own way. Neighbours that go the same way still share a record.
func (s *sender) addPlaced(d *commit.Draft, send Send, model record.Message, batches bool) {
	x, rest := s.writer.Placer.Begin(send.Done), send.Request.Batch
	var open record.Message
	var more driver.Batch // begins after the open record's first message
	for nth := 0; rest.Count > 0; nth++ {
		v := model
		v.Properties, v.Body = rest.Pop()
		v.Number.Sequence += uint64(nth)
		x.Place(&v, nth)
		if nth > 0 && batches && v.IsQueued() && open.IsQueued() && v.To == open.To && joins(&open, more.Before(rest)) {
			open.More = more.Before(rest)
			continue
		}
		if nth > 0 {
			d.Add(open.Count(), open.Append)
		}
		open, more = v, rest
	}
	d.Add(open.Count(), open.Append)
	d.Await(x)
}

// joins reports whether a record stays within a batch's limits with these further messages.
func joins(first *record.Message, more driver.Batch) bool {
	return driver.WithinBatch(1+more.Count, len(first.Properties)+len(first.Body)+len(more.Bytes))
}

// CanSend implements [driver.Sender].
func (s *sender) CanSend(context.Context) error {
	if err := s.ledger.Ready(); err != nil {
		return err
	}
	return s.ledger.Space.Admit()
}

func (s *sender) check(request *driver.SendRequest) error {
	if err := request.Check(); err != nil {
		return err
	}
	// A record is refused if one of its keys has moved, and a request must be stored whole or not at all.
	oneRecord := s.batches(request) && request.Batch.Fits()
	if request.Number.Producer != 0 && !oneRecord && request.Batch.MixesKeys() {
		return fmt.Errorf("%w batch: its messages have different ordering keys", mq.ErrInvalid)
	}
	switch route, err := s.topics.routeOf(request.Topic); {
	case err != nil:
		return err
	case route.settings.ReadOnly:
		return fmt.Errorf("%w: topic %q is read-only", mq.ErrDenied, request.Topic)
	case request.Queue.ID < 0 || request.Queue.ID >= len(route.queues):
		return state.NoQueue(record.QueueOf(request.TopicQueue))
	}
	if request.Checker != "" {
		err := cmp.Or(driver.CheckChecker(request.Checker), s.ledger.View(func(v *ledger.View) error { return v.AdmitTransaction() }))
		if err != nil {
			return err
		}
	}
	return cmp.Or(s.writer.Placer.Admit(request), s.ledger.Space.Admit())
}
