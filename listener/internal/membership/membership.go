// Package membership keeps a consumer in its group, and holding its share of the queues.
package membership

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/component"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/wake"
	"github.com/fxmq/fxmq/listener/internal/backoff"
)

// Config describes a member, and what it does with its queues.
type Config struct {
	Conn   driver.Coordinator
	Member driver.Member
	// Allocate returns a client's share of the queues. If it panics, [Average] stands in.
	Allocate func(client string, clients []string, queues []mq.Queue) []mq.Queue
	// TakesRetries has the member share the group's retry queue too.
	TakesRetries bool
	Logger       *slog.Logger
	// LimitRetries, if set, is told the group's retry limit, or nil, before a queue is served and when it may have changed.
	LimitRetries func(limit *int)
	// Expect is told how many queues the member is to hold, before they are served.
	Expect func(queues int)
	// Serve begins to consume a queue, and returns at once. After lose has been called, or if it finds that the lease has been
	// replaced, it drains, commits and calls done. Once ctx has ended, it may say that the lease is not free, and must then end that itself.
	Serve func(ctx context.Context, lease driver.Lease, done func(_ driver.Lease, free bool)) (lose func())
}

// A membership hands a queue over by having it lost, waiting until it is done, and unlocking.
type membership struct {
	Config

	held map[mq.TopicQueue]hold
	// freed are leases that have ended and are still to be unlocked.
	freed []driver.Lease
	// unanswered are queues whose Lock failed. It may have granted them all the same.
	unanswered []mq.TopicQueue
	// conflict is set while the other members use another selector.
	conflict bool
	paused   bool

	// mu guards ended, which are the leases that are done and not yet collected. someEnded tells of them.
	mu        sync.Mutex
	ended     []served
	someEnded chan struct{}
}

// A hold is a lease that is being served.
type hold struct {
	epoch uint64
	lose  func()
}

// served is how a Serve has ended.
type served struct {
	driver.Lease
	free bool
}

// NewClientID is unique even among containers that share a host name and a pid.
func NewClientID() string {
	host, _ := os.Hostname() // it only helps people tell the members apart
	return fmt.Sprintf("%s@%d#%016x", host, os.Getpid(), rand.Uint64())
}

// Join returns where a later Join is to start. "Last" goes on meaning now, in case this one
// fails or the broker forgets the member: repeating is better than skipping.
func Join(ctx context.Context, conn driver.Coordinator, member driver.Member) (mq.Start, error) {
	later := member.From
	if later.Last {
		later = mq.Start{At: time.Now()}
	}
	return later, conn.Join(ctx, member)
}

// MayJoinLater reports whether [Run] can make up for a Join that failed.
func MayJoinLater(ctx context.Context, err error) bool {
	return errors.Is(err, mq.ErrUnreachable) && ctx.Err() == nil
}

// Run follows the group until ctx ends, and returns once every Serve has. The member has
// tried to join. It returns the leases that it has not given back, which leaving ends.
func Run(ctx context.Context, config Config) []driver.Lease {
	m := &membership{Config: config, held: map[mq.TopicQueue]hold{}, someEnded: make(chan struct{}, 1)}
	views := make(chan driver.View)
	go m.watch(ctx, views)
	var share []mq.TopicQueue
	var retry <-chan time.Time
	for {
		select {
		case view, watching := <-views:
			if !watching {
				m.drain(context.WithoutCancel(ctx))
				return m.freed
			}
			if share = nil; view.Shared {
				share, m.conflict = slices.Concat(view.Queues, view.Retries), false
			} else if m.admitted(view) {
				share = m.share(view)
			}
			for _, lease := range view.Recalled {
				if held, ok := m.held[lease.TopicQueue]; ok && held.epoch == lease.Epoch {
					held.lose()
				}
			}
			m.notePause(view)
		case <-m.someEnded:
			m.collect()
		case <-retry:
		}
		if retry = nil; ctx.Err() != nil {
			continue
		}
		if err := m.rebalance(ctx, share); err != nil && ctx.Err() == nil {
			m.Logger.Error("cannot take or hand over queues", "error", err)
			retry = time.After(backoff.Broker)
		}
	}
}

// drain ends every Serve. If some take long, it gives back the other leases, which would hold up shared queues.
func (m *membership) drain(ctx context.Context) {
	for _, held := range m.held {
		held.lose()
	}
	for tick := time.Tick(backoff.Broker); len(m.held) > 0; {
		select {
		case <-m.someEnded:
			m.collect()
		case <-tick:
			unlocking, cancel := context.WithTimeout(ctx, backoff.Broker)
			if m.Conn.Unlock(unlocking, m.Member, m.freed) == nil {
				m.freed = nil
			}
			cancel()
		}
	}
}

// watch sends each new view until ctx ends or the broker stops. A view without
// clients says that the member's leases have lapsed.
func (m *membership) watch(ctx context.Context, views chan<- driver.View) {
	defer close(views)
	for seen := uint64(0); ; {
		view, err := m.Conn.Watch(ctx, m.Member, seen)
		if errors.Is(err, mq.ErrNotFound) || errors.Is(err, mq.ErrFenced) { // the broker has dropped the member
			views <- driver.View{}
			if seen, err = 0, m.Conn.Join(ctx, m.Member); err == nil {
				continue
			}
		}
		switch {
		case ctx.Err() != nil || errors.Is(err, mq.ErrClosed):
			return
		case err != nil:
			m.Logger.Error("cannot follow the group", "error", err)
			wake.After(ctx, backoff.Broker)
		default:
			if seen = view.Version; m.LimitRetries != nil {
				m.LimitRetries(view.RetryLimit)
			}
			views <- view
		}
	}
}

// notePause tells whoever wonders why nothing comes. The broker enforces the pause.
func (m *membership) notePause(view driver.View) {
	if view.Version == 0 || view.Paused == m.paused {
		return
	}
	if m.paused = view.Paused; m.paused {
		m.Logger.Warn("an operator has paused the group; it gets no messages until fxmq group resume")
	} else {
		m.Logger.Info("the group is no longer paused")
	}
}

// admitted reports whether the member is to have queues, and logs when a selector changes that.
func (m *membership) admitted(view driver.View) bool {
	if len(view.Clients) == 0 {
		return false
	}
	member := slices.Contains(view.Clients, m.Member.Client)
	if !member && !m.conflict {
		m.Logger.Error("this listener gets no queues while other members of its group use another selector, or other topics",
			"selector", m.Member.Selector, "theirs", view.Selector, "members", view.Clients)
	} else if member && m.conflict {
		m.Logger.Info("the group has switched to this listener's selector", "selector", view.Selector)
	}
	m.conflict = !member
	return member
}

func (m *membership) share(view driver.View) (share []mq.TopicQueue) {
	queues := make([]mq.Queue, len(view.Queues))
	for i, q := range view.Queues {
		queues[i] = q.Queue
	}
	for _, q := range m.allocate(view.Clients, queues) {
		share = append(share, mq.TopicQueue{Topic: m.Member.Topic, Queue: q})
	}
	if !m.TakesRetries {
		return share
	}
	own := m.allocate(view.Clients, view.RetryQueues)
	for _, retry := range view.Retries {
		if slices.Contains(own, retry.Queue) {
			share = append(share, retry)
		}
	}
	return share
}

func (m *membership) allocate(clients []string, queues []mq.Queue) (own []mq.Queue) {
	if err := component.Guard(func() { own = m.Allocate(m.Member.Client, clients, queues) }); err != nil {
		m.Logger.Error("the allocation failed; using the average one", component.Attr(err))
		return Average(m.Member.Client, clients, queues)
	}
	return own
}

// Average gives each client a run of neighbouring queues. The first clients get any extra ones.
func Average(client string, clients []string, queues []mq.Queue) []mq.Queue {
	i := slices.Index(clients, client)
	each, extra := len(queues)/len(clients), len(queues)%len(clients)
	return queues[i*each+min(i, extra) : (i+1)*each+min(i+1, extra)]
}

func (m *membership) done(lease driver.Lease, free bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ended = append(m.ended, served{lease, free})
	wake.One(m.someEnded)
}

// collect notes the leases that are done.
func (m *membership) collect() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, lease := range m.ended {
		if delete(m.held, lease.TopicQueue); lease.free {
			m.freed = append(m.freed, lease.Lease)
		}
	}
	m.ended = nil
}

// rebalance takes one step towards holding exactly share.
func (m *membership) rebalance(ctx context.Context, share []mq.TopicQueue) error {
	wanted := make(map[mq.TopicQueue]bool, len(share))
	var missing []mq.TopicQueue
	for _, q := range share {
		if _, held := m.held[q]; !held && !wanted[q] {
			missing = append(missing, q)
		}
		wanted[q] = true
	}
	for _, q := range m.unanswered { // only a lease can be given back
		if _, held := m.held[q]; !held && !wanted[q] {
			missing = append(missing, q)
		}
	}
	for q, held := range m.held {
		if !wanted[q] {
			held.lose()
		}
	}
	if err := m.Conn.Unlock(ctx, m.Member, m.freed); err != nil {
		return err
	}
	if m.freed = nil; len(missing) == 0 {
		return nil
	}
	m.Expect(len(share))
	leases, err := m.Conn.Lock(ctx, m.Member, missing)
	if m.unanswered = nil; err != nil && !errors.Is(err, mq.ErrNotFound) {
		m.unanswered = missing
	}
	done := m.done
	for _, lease := range leases {
		lose := m.Serve(ctx, lease, done)
		if m.held[lease.TopicQueue] = (hold{lease.Epoch, lose}); !wanted[lease.TopicQueue] {
			lose()
		}
	}
	return err
}
