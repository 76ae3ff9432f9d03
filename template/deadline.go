package template

import (
	"context"
	"fmt"
	"time"

	"github.com/fxmq/fxmq/broker/mq"
)

const (
	// longestTimeout keeps a deadline from overflowing.
	longestTimeout = 100 * 365 * 24 * time.Hour
	// wallClockEvery is how long a clock goes without a look at the wall clock, and so may miss that this was set.
	wallClockEvery = time.Millisecond
)

var errTimedOut = fmt.Errorf("the broker did not answer in time: %w", context.DeadlineExceeded)

// A clock is a cheaper [time.Now] for one goroutine, since it mostly reads only the monotonic clock.
type clock struct{ read time.Time }

func (c *clock) now() time.Time {
	if since := time.Since(c.read); since < wallClockEvery {
		return c.read.Add(since)
	}
	c.read = time.Now()
	return c.read
}

// now is the pipeline's clock.
func (p *pipeline) now() time.Duration { return time.Since(p.epoch) }

// watch makes sure that the timer goes off by a deadline, if there is one.
func (p *pipeline) watch(deadline time.Duration) {
	if deadline == 0 || p.timerAt != 0 && deadline >= p.timerAt {
		return
	}
	if p.timerAt = deadline; p.timer == nil {
		p.timer = time.AfterFunc(deadline-p.now(), p.expire)
	} else {
		p.timer.Reset(deadline - p.now())
	}
}

func (p *pipeline) expire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	p.timerAt = 0
	p.sealAll()
	for b, f := range p.unanswered {
		switch {
		case f.over:
		case f.deadline == 0 || f.deadline > now:
			p.watch(f.deadline)
		default:
			_ = p.end(&b.destination, f, nil, mq.OutcomeUnknown(errTimedOut)) // its caller hears of it
		}
	}
}
