package pop

import "time"

// A pushed poll gets as many messages as its consumer has lately acknowledged in one pacePeriod. So a quick
// consumer needs few polls, and a slow one leaves a backlog to the others, however many it asks for.
const (
	pacePeriod = 100 * time.Millisecond
	// leastPushed is for any consumer. Further messages are added only while the answer is below maxPushedBytes.
	leastPushed, maxPushedBytes = 32, 1 << 20
)

// A pace counts a member's acknowledgements.
type pace struct {
	began             time.Time
	current, previous int
}

func (p *pace) advance(now time.Time) {
	switch passed := now.Sub(p.began); {
	case passed >= 2*pacePeriod:
		*p = pace{began: now}
	case passed >= pacePeriod:
		*p = pace{began: p.began.Add(pacePeriod), previous: p.current}
	}
}

func (p *pace) count() {
	p.advance(time.Now())
	p.current++
}

// batch returns how many messages a pushed poll may get.
func (p *pace) batch() int {
	p.advance(time.Now())
	return max(leastPushed, p.current, p.previous)
}
