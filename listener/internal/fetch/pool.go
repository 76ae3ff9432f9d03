package fetch

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/fxmq/fxmq/broker/mq/wake"
)

const (
	// All of an app's listeners have only so many pulls of a backlog under way.
	// One that has taken stalledAfter no longer counts, so that a broker which is away holds up no other.
	poolPulls    = 8
	stalledAfter = 50 * time.Millisecond
	// poolBytes is divided among the pulls that wait for a message, of which an app has at most poolQueues.
	poolBytes  = 16 << 20
	poolQueues = 256
)

// A Pool bounds what the pulls of all an app's fetchers bring at once. Goroutines may share it.
type Pool struct {
	pulls  wake.Slots
	queues atomic.Int64
}

// NewPool returns a pool without fetchers.
func NewPool() *Pool { return &Pool{pulls: make(wake.Slots, poolPulls)} }

// enter returns when a pull of a backlog may begin. Unless it fails, leave must follow.
func (p *Pool) enter(ctx context.Context) (leave func(), _ error) {
	if err := p.pulls.Take(ctx); err != nil {
		return nil, err
	}
	stalled := time.AfterFunc(stalledAfter, p.pulls.Release)
	return func() {
		if stalled.Stop() {
			p.pulls.Release()
		}
	}, nil
}

func (p *Pool) bytesForWaiting() int {
	return min(maxPullBytes, poolBytes/max(1, int(p.queues.Load())))
}
