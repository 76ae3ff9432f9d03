// Package traffic follows the records that take effect after an engine's start. It wakes the pulls
// that wait for them, and counts what is sent, delivered and sent back. Nothing of that is stored.
package traffic

import (
	"sync"

	"github.com/fxmq/fxmq/broker/internal/ledger"
	"github.com/fxmq/fxmq/broker/internal/record"
	"github.com/fxmq/fxmq/broker/internal/state"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/wake"
)

// Traffic is that of one store. The ledger's lock guards it, so all calls need a view.
type Traffic struct {
	queues                map[*state.Queue]*queueTraffic
	fired, cancelled      uint64
	committed, rolledBack uint64
	tallies               sync.Map // *state.Cursor to *Tally
	// Progressed fires when a group may have finished what a topic held before it grew.
	Progressed wake.Signal
	// Reconfigured fires when a group's pause may have ended.
	Reconfigured wake.Signal
}

// queueTraffic goes when its queue does. A group's totals are with its
// dead-letter queue, which outlasts its broadcasting instances.
type queueTraffic struct {
	grew wake.Signal
	queueTotals
}

type queueTotals struct {
	messages, bodyBytes  uint64
	retries, deadLetters uint64
}

func (t *queueTotals) add(more queueTotals) {
	*t = queueTotals{t.messages + more.messages, t.bodyBytes + more.bodyBytes, t.retries + more.retries, t.deadLetters + more.deadLetters}
}

// Open starts over with the state that a start has recovered.
func (t *Traffic) Open(s *state.State) {
	t.queues = map[*state.Queue]*queueTraffic{}
	t.tallies.Clear()
	for _, topic := range s.Topics {
		t.follow(topic)
	}
}

func (t *Traffic) follow(topic *state.Topic) {
	for _, q := range topic.Queues {
		if t.queues[q] == nil {
			t.queues[q] = new(queueTraffic)
		}
	}
}

// Grew fires when a queue gets a message, or is deleted.
func (t *Traffic) Grew(q *state.Queue) *wake.Signal { return &t.queues[q].grew }

// Observe is told of each record that is applied.
func (t *Traffic) Observe(s *state.State, a *ledger.Applied) {
	t.observeDeliveries(s, a)
	for _, q := range a.Dropped {
		t.queues[q].grew.Fire() // those who wait find it gone
		delete(t.queues, q)
	}
	for _, name := range a.Resized {
		if topic := s.Topics[name]; topic != nil {
			t.follow(topic)
		}
	}
	if a.Control != nil || a.Message.Returns.Group.Name != "" {
		t.Progressed.Fire()
	}
	if c := a.Control; c != nil && (c.ConfigureGroup != nil || c.Delete != nil) {
		t.Reconfigured.Fire()
	}
	if a.Control != nil || a.Refusal != nil {
		return
	}
	to := t.queues[a.To]
	if t.count(s, a, to); a.Offset >= 0 {
		to.grew.Fire()
	}
}

// count adds a record that is bound for a queue, unless that is nil.
func (t *Traffic) count(s *state.State, a *ledger.Applied, to *queueTraffic) {
	v := &a.Message
	switch settles, timer := v.Settles.Handle != 0, v.Settles.Due != 0; {
	case a.HadItsTurn: // it was counted when it was held back
	case settles && timer && to != nil:
		t.fired++
	case settles && timer:
		t.cancelled++
	case settles && to != nil:
		t.committed++
	case settles:
		t.rolledBack++
	case to == nil, v.Returns.Epoch == record.ResentEpoch:
	case v.IsSend():
		to.messages, to.bodyBytes = to.messages+uint64(v.Count()), to.bodyBytes+uint64(a.BodyBytes)
	case driver.IsDeadLetterTopic(v.To.Topic):
		to.deadLetters++
	default:
		if dead := t.queues[s.Queue(state.LettersOf(v.Returns.Group.Name))]; dead != nil {
			dead.retries++
		}
	}
}
