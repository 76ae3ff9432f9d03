package pop

import (
	"errors"
	"time"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/wake"
)

// gatherTime is the pause after a commit of several acknowledgements that hold up neither their consumer nor a key.
// More of them then share the next flush.
const gatherTime = 2 * time.Millisecond

// A progress is one share's part in a member's next commit.
type progress struct {
	finished driver.Ranges
	waiters  []func(error)
}

// skip finishes, in the background, messages that no selector takes or that have expired. The caller holds mu.
func (m *member) skip(s *share, offsets driver.Ranges) {
	if len(offsets) > 0 && m.caller.Begin() {
		m.finish(s, offsets, func(error) { m.caller.End() }) // if that fails, they are dealt again
	}
}

// finish adds to the member's next commit, and has stored called with the outcome, without the lock.
// The caller holds mu, and has begun a piece of the member's work that lasts until then.
func (m *member) finish(s *share, offsets driver.Ranges, stored func(error)) {
	if m.unstored == nil {
		m.unstored = map[*share]*progress{}
	}
	p := m.unstored[s]
	if p == nil {
		p = new(progress)
		m.unstored[s] = p
	}
	for _, r := range offsets {
		p.finished.Add(r)
	}
	p.waiters = append(p.waiters, stored)
	if !m.committing {
		m.committing = true
		go m.storeAll()
	}
}

// storeAll makes one commit after the other, each of all that has gathered meanwhile.
func (m *member) storeAll() {
	for {
		m.mu.Lock()
		next, gathers := m.unstored, m.unhurried > 1
		m.unstored, m.unhurried, m.committing = nil, 0, next != nil
		m.mu.Unlock()
		if next == nil {
			return
		}
		if m.store(next); gathers {
			wake.After(m.ctx, gatherTime)
		}
	}
}

func (m *member) store(shares map[*share]*progress) {
	var all []driver.Commit
	for s, p := range shares {
		all = append(all, driver.Commit{Lease: s.lease, Finished: p.finished})
	}
	shared := m.caller.Commit(m.Consumers.ctx, m.key.Group, all)
	if shared != nil && !errors.Is(shared, mq.ErrFenced) {
		wake.After(m.ctx, tick) // or else they would be dealt and fail again at once
	}
	for s, p := range shares {
		err := shared
		if errors.Is(err, mq.ErrFenced) && len(all) > 1 { // it does not say under which lease
			err = m.caller.Commit(m.Consumers.ctx, m.key.Group, []driver.Commit{{Lease: s.lease, Finished: p.finished}})
		}
		m.settle(s, p.finished, err)
		for _, stored := range p.waiters {
			stored(err)
		}
	}
}

// settle follows a write that was to finish some messages.
func (m *member) settle(s *share, offsets driver.Ranges, err error) {
	if m.noteFence(s, err); err == nil {
		m.forget(s, offsets)
	} else {
		m.handBack(s, offsets)
	}
}
