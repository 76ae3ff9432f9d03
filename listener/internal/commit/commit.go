// Package commit stores a consumer's progress with the broker as it is made.
package commit

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/wake"
	"github.com/fxmq/fxmq/listener/internal/backoff"
)

const (
	// interval is the least time between commits. A crash repeats about this much work.
	interval = 10 * time.Millisecond
	// After a commit of busyMessages for each of its queues, the next costs little beside the work that it saves.
	busyInterval = 3 * time.Millisecond
	busyMessages = 2048
)

// A Broker is the part of [mq.Conn] that stores progress.
type Broker interface {
	Commit(ctx context.Context, group mq.Group, commits []driver.Commit) error
}

// A Committer stores the progress of all of a consumer's queues in one call.
type Committer struct {
	broker Broker
	group  mq.Group
	logger *slog.Logger
	due    chan struct{}

	// mu guards dirty and each Progress. Nothing else is locked or called under it.
	mu    sync.Mutex
	dirty []*Progress
}

// New returns a committer, which stores nothing until it is run.
func New(broker Broker, group mq.Group, logger *slog.Logger) *Committer {
	return &Committer{broker: broker, group: group, logger: logger, due: make(chan struct{}, 1)}
}

// Progress is what has been finished under one lease, and is not stored yet.
type Progress struct {
	committer *Committer
	lease     *driver.Lease
	lose      func()

	finished driver.Ranges
	// inFlight is set during a commit, and answered is fired after it.
	inFlight bool
	answered wake.Signal
}

// Track begins to collect a lease's progress. It has lose called if the broker no longer honours the lease.
func (c *Committer) Track(lease *driver.Lease, lose func()) *Progress {
	return &Progress{committer: c, lease: lease, lose: lose}
}

// Finish notes offsets that need no more handling. It neither waits nor keeps the list.
func (p *Progress) Finish(offsets driver.Ranges) {
	if len(offsets) == 0 {
		return
	}
	c := p.committer
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(p.finished) == 0 {
		if c.dirty = append(c.dirty, p); len(c.dirty) == 1 {
			wake.One(c.due)
		}
	}
	for _, r := range offsets {
		p.finished.Add(r)
	}
}

// Flush returns once all that is finished has been stored or refused for good, or when ctx ends.
func (p *Progress) Flush(ctx context.Context) {
	for {
		p.committer.mu.Lock()
		clean, answered := len(p.finished) == 0 && !p.inFlight, p.answered.Next()
		p.committer.mu.Unlock()
		if clean {
			return
		}
		select {
		case <-answered:
		case <-ctx.Done():
			return
		}
	}
}

// Run commits whenever there is progress, until ctx ends.
func (c *Committer) Run(ctx context.Context) {
	for failing := false; ; {
		select {
		case <-c.due:
		case <-ctx.Done():
			return
		}
		dirty, commits := c.takeDirty()
		err := c.commit(ctx, dirty, commits)
		if err != nil && !failing && ctx.Err() == nil {
			c.logger.Error("cannot store progress; a restart now would repeat messages", "error", err)
		}
		if failing = err != nil; failing {
			wake.After(ctx, backoff.Broker)
		} else {
			wake.After(ctx, intervalAfter(commits))
		}
	}
}

func intervalAfter(commits []driver.Commit) time.Duration {
	var messages int64
	for i := range commits {
		messages += commits[i].Finished.Count()
	}
	if messages > busyMessages*int64(len(commits)) {
		return busyInterval
	}
	return interval
}

func (c *Committer) commit(ctx context.Context, dirty []*Progress, commits []driver.Commit) (failure error) {
	if len(dirty) == 0 {
		return nil
	}
	for i, err := range Each(ctx, c.broker, c.group, commits) {
		p := dirty[i]
		switch {
		case errors.Is(err, mq.ErrFenced), errors.Is(err, mq.ErrClosed):
			c.logger.Warn("lost a queue; what was just finished there will be repeated", "queue", p.lease.TopicQueue, "error", err)
			p.lose()
		case err != nil:
			failure = err
			p.Finish(commits[i].Finished)
		}
		c.mu.Lock()
		p.inFlight = false
		c.mu.Unlock()
		p.answered.Fire()
	}
	return failure
}

func (c *Committer) takeDirty() (dirty []*Progress, commits []driver.Commit) {
	c.mu.Lock()
	defer c.mu.Unlock()
	dirty, c.dirty = c.dirty, nil
	commits = make([]driver.Commit, len(dirty))
	for i, p := range dirty {
		commits[i] = driver.Commit{Lease: *p.lease, Finished: p.finished}
		p.finished, p.inFlight = nil, true
	}
	return dirty, commits
}

// Each stores commits together, and returns the outcome of each.
func Each(ctx context.Context, broker Broker, group mq.Group, commits []driver.Commit) []error {
	err := broker.Commit(ctx, group, commits)
	if len(commits) == 1 || !errors.Is(err, mq.ErrFenced) {
		return slices.Repeat([]error{err}, len(commits))
	}
	errs := make([]error, len(commits))
	for i := range commits { // find out which
		errs[i] = broker.Commit(ctx, group, commits[i:i+1])
	}
	return errs
}
