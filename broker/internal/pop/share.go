package pop

import (
	"context"
	"errors"
	"time"

	"github.com/fxmq/fxmq/broker/internal/claims"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/wake"
)

// A share is a member's lease on one queue, and what it has claimed there.
type share struct {
	lease  driver.Lease
	number uint64
	// held is replaced, and never changed.
	held driver.Ranges
	// unsure is set while the broker may take more to be held, since a request's answer has not come.
	unsure bool
	// recalled is when it was asked back. One that is fenced has ended.
	recalled time.Time
	fenced   bool
}

func (s *share) isOpen() bool { return s.recalled.IsZero() && !s.fenced }

func only(offset int64) driver.Ranges { return driver.Ranges{{From: offset, To: offset + 1}} }

// ask claims up to so many messages: in a FIFO group, one of each key. It gets none if another request overtakes it.
func (m *member) ask(ctx context.Context, s *share, most int, wait time.Duration) (driver.Ranges, error) {
	m.mu.Lock()
	if !s.isOpen() {
		most = 0
	}
	s.number, s.unsure = s.number+1, true
	request := driver.ClaimRequest{Group: m.key.Group, Lease: s.lease, Number: s.number, Held: s.held, Lanes: most, Run: 1, Wait: wait}
	m.mu.Unlock()

	dealt, err := m.caller.ClaimMessages(ctx, request)
	m.noteFence(s, err)
	if errors.Is(err, claims.ErrOvertaken) || errors.Is(err, mq.ErrFenced) || err != nil && ctx.Err() != nil {
		return nil, nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil || s.number != request.Number || most > 0 && !s.isOpen() { // the later request has freed what this one got
		return nil, err
	}
	s.unsure = false
	s.held.Merge(dealt.New)
	s.held.Merge(dealt.Unwanted)
	m.skip(s, dealt.Unwanted)
	return dealt.New, nil
}

// declare tells the broker what is held, which frees all else.
func (m *member) declare(s *share) {
	_, _ = m.ask(m.ctx, s, 0, 0) // if it fails, the next request does that
}

func (m *member) noteFence(s *share, err error) {
	if errors.Is(err, mq.ErrFenced) {
		m.mu.Lock()
		defer m.mu.Unlock()
		s.fenced = true
		wake.One(m.due)
	}
}

// forget takes offsets out of what is held. It is enough for those that the group has finished.
func (m *member) forget(s *share, offsets driver.Ranges) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.held = s.held.Without(offsets); !s.isOpen() {
		wake.One(m.due)
	}
}

// handBack lets the group have messages again, as if they had never been claimed.
func (m *member) handBack(s *share, offsets driver.Ranges) {
	if len(offsets) > 0 {
		m.forget(s, offsets)
		m.declare(s)
	}
}
