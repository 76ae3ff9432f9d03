package rocketmq5

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/fxmq/fxmq/broker/internal/rocketmq5/schema"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/wake"
)

// maxCheckedTopics bounds the topics about which one producer is asked.
const maxCheckedTopics = 256

// producers are the clients that can be asked about transactions.
type producers struct {
	mu      sync.Mutex
	streams map[string]*telemetry // by client
	turns   map[string]*turn      // by topic
}

// A turn has a topic's producers asked one after the other, since those without a checker look like the rest, and never answer.
type turn struct {
	wake.Slots
	producers int
}

func (p *producers) add(t *telemetry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.streams[t.id] = t
}

// remove follows the end of a stream's context. No goroutine is started for it after that.
func (p *producers) remove(t *telemetry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.streams[t.id] == t {
		delete(p.streams, t.id)
	}
	for topic := range t.topics {
		if p.turns[topic].producers--; p.turns[topic].producers == 0 {
			delete(p.turns, topic)
		}
	}
}

// offerChecksOn is for a topic that the client's settings may not list.
func (c *call) offerChecksOn(topic string) {
	p := &c.server.producers
	id, _ := c.client() // no stream is without one
	p.mu.Lock()
	t := p.streams[id]
	p.mu.Unlock()
	if t != nil {
		p.offer(t, topic)
	}
}

// offer makes a client one of those that are asked about a topic's transactions, if its user may decide them.
func (p *producers) offer(t *telemetry, topic string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.ctx.Err() != nil || t.topics[topic] || len(t.topics) >= maxCheckedTopics || cmp.Or(driver.CheckChecker(topic), t.caller.MayJoin(topic)) != nil {
		return
	}
	uncount, err := t.caller.Admit(0)
	if err != nil {
		return
	}
	own := cmp.Or(p.turns[topic], &turn{Slots: make(wake.Slots, 1)})
	p.turns[topic], own.producers, t.topics[topic] = own, own.producers+1, true
	t.checking.Go(func() {
		defer uncount()
		for t.ctx.Err() == nil {
			if t.check(own, topic) != nil {
				wake.After(t.ctx, time.Second)
			}
		}
	})
}

// check sends the next check. It counts only if the client answers.
func (t *telemetry) check(own *turn, topic string) error {
	if err := own.Take(t.ctx); err != nil {
		return err
	}
	half, err := t.caller.NextCheck(t.ctx, topic)
	if own.Release(); err != nil {
		return err
	}
	t.caller.Release(half.Handle)
	m := messageOf(half.Topic, &half)
	m.SystemProperties.MessageType = schema.MessageType_TRANSACTION
	return t.write(&schema.TelemetryCommand{Command: &schema.TelemetryCommand_RecoverOrphanedTransactionCommand{
		RecoverOrphanedTransactionCommand: &schema.RecoverOrphanedTransactionCommand{Message: m, TransactionId: formatHandle(half.Handle)},
	}})
}

func (c *call) endTransaction(r *schema.EndTransactionRequest) (_ *schema.EndTransactionResponse, err error) {
	handle := parseHandle(r.TransactionId)
	if handle == 0 {
		return nil, coded{schema.Code_INVALID_TRANSACTION_ID, fmt.Errorf("there is no transaction %.100q", r.TransactionId)}
	}
	switch checked := r.Source == schema.TransactionSource_SOURCE_SERVER_CHECK; {
	case r.Resolution == schema.TransactionResolution_COMMIT:
		_, err = c.caller.EndTransaction(c.Context(), r.MessageId, handle, mq.Committed)
	case r.Resolution == schema.TransactionResolution_ROLLBACK && checked:
		_, err = c.caller.EndTransaction(c.Context(), r.MessageId, handle, driver.Uncommitted)
	case r.Resolution == schema.TransactionResolution_ROLLBACK:
		_, err = c.caller.EndTransaction(c.Context(), r.MessageId, handle, mq.RolledBack)
	case checked:
		err = c.caller.CountCheck(c.Context(), handle)
	default:
		_, err = c.caller.EndTransaction(c.Context(), r.MessageId, handle, mq.Undecided)
	}
	return &schema.EndTransactionResponse{Status: ok}, err
}
