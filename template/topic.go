package template

import (
	"errors"
	"math/rand/v2"
	"strings"
	"sync/atomic"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/stats"
)

// With more than timedInFull messages under way, only a random send in about timedOneIn
// is timed, and counts for that many. Reading the clock is most of the cost of counting.
const (
	timedInFull = 32
	timedOneIn  = 32
)

// A topic is what a template keeps for each one that it has found.
type topic struct {
	name string
	// turn spreads messages over its queues, each of which has driver.BatchMessages steps of it.
	turn atomic.Uint64
	_    [64]byte // senders write the one, and whoever takes the broker's answers the other

	// The rest is under the pipeline's lock. open has a place for each queue.
	sends stats.Sends
	open  []*openBatch
}

// nextQueue takes the queues in turn, and stays with each for a run of messages.
func (t *topic) nextQueue(queues int, underWay uint32) int {
	return int(t.turn.Add(driver.BatchMessages>>runFor(underWay, queues)) / driver.BatchMessages % uint64(queues))
}

// knownTopic returns nil for one that has not been found.
func (t *Template) knownTopic(name string) *topic {
	found, _ := t.topics.Load(name)
	known, _ := found.(*topic)
	return known
}

func (t *Template) addTopic(name string) *topic {
	p := &t.pipeline
	p.mu.Lock()
	defer p.mu.Unlock()
	if known := t.knownTopic(name); known != nil {
		return known
	}
	name = strings.Clone(name)
	added := &topic{name: name, sends: stats.Sends{Topic: name}}
	added.turn.Store(rand.Uint64() >> 1) // or else short-lived programs would all use the same queue
	t.topics.Store(name, added)
	p.counted = append(p.counted, &added.sends)
	return added
}

// count takes note of how a flight has ended. The caller holds mu.
func (p *pipeline) count(t *topic, f *flight, err error) {
	sends, messages := &p.unrouted, uint64(f.messages())
	if t != nil {
		sends = &t.sends
	} else if sends.Times.Count == 0 {
		p.counted = append(p.counted, sends)
	}
	switch {
	case err == nil:
		sends.Stored += messages
	case errors.Is(err, mq.ErrRefused):
		sends.Refused += messages
	default:
		sends.Unknown += messages
	}
	if err != nil || p.messages <= timedInFull {
		sends.Times.Add(p.now()-f.began, messages)
	} else if p.untimed--; p.untimed < 0 {
		sends.Times.Add(p.now()-f.began, messages*timedOneIn)
		p.untimed = rand.IntN(2*timedOneIn - 1)
	}
}

// Stats counts what has been sent to each topic, in the order of their first use.
func (t *Template) Stats() []stats.Sends {
	p := &t.pipeline
	p.mu.Lock()
	defer p.mu.Unlock()
	all := make([]stats.Sends, len(p.counted))
	for i, sends := range p.counted {
		all[i] = *sends
	}
	return all
}
