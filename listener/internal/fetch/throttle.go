package fetch

import (
	"container/list"
	"slices"
	"sync"

	"github.com/fxmq/fxmq/broker/mq"
)

const (
	pullsAtOnce = 4
	// A queue waits for the pull of one that is more than maxLead bytes behind it in
	// the broker's log. Beyond maxGap they have nothing to share, and the wait could be long.
	maxLead = 4 << 20
	maxGap  = 64 << 20
)

// A position is how far a queue has been read in its broker's log. Without a handle that is unknown.
type position struct {
	broker string
	handle mq.Handle
}

func (p position) leads(other position) bool {
	lead := p.handle - other.handle
	return other.handle != 0 && p.broker == other.broker && maxLead < lead && lead < maxGap
}

// A throttle lets a few of a listener's queues be read at a time, and keeps them abreast.
// A topic's queues are interleaved on the disk, so then one read serves them all.
type throttle struct {
	mu      sync.Mutex
	reading []position
	// The turns in line wait only for a place among the reading. Those that are ahead also wait for a queue that lags.
	line, ahead list.List
}

// A turn is a pull that waits for the throttle.
type turn struct {
	at   position
	pull func()
	// in is nil once it has begun or been withdrawn.
	in    *list.List
	place *list.Element
}

func (t *turn) moveTo(l *list.List) {
	if t.in != nil {
		t.in.Remove(t.place)
	}
	if t.in = l; l != nil {
		t.place = l.PushBack(t)
	}
}

// enter has pull run on a new goroutine, once one from that position may begin. It must call release.
// withdraw reports whether it has prevented that.
func (t *throttle) enter(at position, pull func()) (withdraw func() bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	waiting := &turn{at: at, pull: pull}
	if t.isAhead(waiting) {
		waiting.moveTo(&t.ahead)
	} else {
		waiting.moveTo(&t.line)
		t.admit()
	}
	return func() bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		defer waiting.moveTo(nil)
		return waiting.in != nil
	}
}

func (t *throttle) isAhead(waiting *turn) bool {
	return slices.ContainsFunc(t.reading, waiting.at.leads)
}

func (t *throttle) admit() {
	for len(t.reading) < pullsAtOnce && t.line.Len() > 0 {
		next := t.line.Front().Value.(*turn)
		next.moveTo(nil)
		t.reading = append(t.reading, next.at)
		go next.pull()
	}
}

func (t *throttle) release(at position) {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := slices.Index(t.reading, at)
	t.reading = slices.Delete(t.reading, i, i+1)
	t.admit()
	for place := t.ahead.Front(); place != nil; {
		waiting := place.Value.(*turn)
		if place = place.Next(); !t.isAhead(waiting) {
			waiting.moveTo(&t.line)
		}
	}
	t.admit()
}
