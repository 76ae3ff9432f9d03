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
	// wallClockEvery is how long a wallClock goes without a look at the wall clock, and so may miss that this was set.
	wallClockEvery = time.Millisecond
)

var errTimedOut = fmt.Errorf("the broker did not answer in time: %w", context.DeadlineExceeded)

// A wallClock halves the cost of [time.Now], since it mostly reads only the monotonic clock. It is for one goroutine.
type wallClock struct {
	// For a while, the time since the epoch is behind Unix time by lag.
	until, lag time.Duration
}

// now returns the time of day, and how long after the epoch that is.
func (c *wallClock) now(epoch time.Time) (time.Time, time.Duration) {
	since := time.Since(epoch)
	if since >= c.until {
		now := time.Now()
		since = now.Sub(epoch)
		c.until, c.lag = since+wallClockEvery, time.Duration(now.UnixNano())-since
	}
	return time.Unix(0, int64(since+c.lag)), since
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
			_ = p.fail(b.destination, f, mq.OutcomeUnknown(errTimedOut)) // its caller hears of it
		}
	}
}
