package rocketmq5

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/fxmq/fxmq/broker/filter"
	"github.com/fxmq/fxmq/broker/internal/rocketmq5/schema"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// usualProperties is enough for most messages, whose batch then need not grow.
const usualProperties = 96

// A shortBatch holds a short call's messages until the broker has copied them.
type shortBatch [2 << 10]byte

var shortBatches = sync.Pool{New: func() any { return new(shortBatch) }}

// send stores each message with an outcome of its own, or none if one is not well-formed.
func (c *call) send(r *schema.SendMessageRequest) (err error) {
	if len(r.Messages) == 0 {
		return fmt.Errorf("%w send: it has no message", mq.ErrInvalid)
	}
	if err := c.inflate(r.Messages); err != nil {
		return err
	}
	p := &pendingSend{call: c, messages: r.Messages, requests: make([]driver.SendRequest, len(r.Messages)), memory: shortBatches.Get().(*shortBatch)}
	packed := p.memory[:0]
	for i, m := range r.Messages {
		if p.requests[i], err = c.prepare(m, packed[len(packed):]); err != nil {
			return err
		}
		packed = p.requests[i].Batch.Bytes
	}
	c.conn.sends.add(p)
	return errPending
}

// A pendingSend waits for the disk.
type pendingSend struct {
	*call
	messages []*schema.Message
	requests []driver.SendRequest
	memory   *shortBatch
	outcomes []outcome
}

type outcome struct {
	driver.Receipt
	err error
}

// sent must not block.
func (p *pendingSend) sent(receipts [][]driver.Receipt, errs []error) {
	for i, err := range errs {
		p.outcomes = append(p.outcomes, outcome{receipts[i][0], err})
	}
	p.replyLater(p.respond)
}

func (p *pendingSend) respond() proto.Message {
	entries := make([]*schema.SendResultEntry, len(p.requests))
	for i, outcome := range p.outcomes {
		id := p.messages[i].SystemProperties.MessageId
		entries[i] = &schema.SendResultEntry{Status: statusOf(outcome.err), MessageId: id, Offset: max(0, outcome.Offset)}
		switch {
		case outcome.err != nil:
		case p.requests[i].Checker != "":
			entries[i].TransactionId = formatHandle(outcome.Handle)
			p.caller.Release(outcome.Handle) // its sender never says that it has given up
			p.offerChecksOn(p.requests[i].Topic)
		case !p.requests[i].Delay.IsZero():
			entries[i].RecallHandle = formatHandle(outcome.Handle) + ":" + id
		}
	}
	p.messages, p.requests = nil, nil // their memory no longer counts while the response is written
	return &schema.SendMessageResponse{Status: overall(entries), Entries: entries}
}

// inflate makes compressed bodies plain, so that every consumer can read them.
func (c *call) inflate(messages []*schema.Message) (err error) {
	compressed := func(m *schema.Message) bool { return m.SystemProperties.GetBodyEncoding() > schema.Encoding_IDENTITY }
	if !slices.ContainsFunc(messages, compressed) {
		return nil
	}
	c.Detach()
	room := driver.MaxBodySize
	c.releaseInflated, err = c.caller.Hold(room)
	for _, m := range messages {
		if compressed(m) && err == nil {
			m.Body, err = gunzip(m.Body, room)
			room -= len(m.Body)
		}
	}
	return err
}

func gunzip(compressed []byte, limit int) (plain []byte, err error) {
	r, err := gzip.NewReader(bytes.NewReader(compressed))
	if err == nil {
		plain, err = io.ReadAll(io.LimitReader(r, int64(limit)+1))
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w body: it is not in gzip's format: %w", mq.ErrInvalid, err)
	case len(plain) > limit:
		return nil, fmt.Errorf("%w: a send's bodies inflate to more than %d bytes", mq.ErrTooLarge, driver.MaxBodySize)
	}
	return plain, nil
}

// prepare appends the message to room, and picks the queue itself.
// A transaction's checker is named for its topic, as the protocol has no producer groups.
func (c *call) prepare(m *schema.Message, room []byte) (send driver.SendRequest, err error) {
	p := m.SystemProperties
	if err := cmp.Or(c.caller.MayPublish(m.Topic.GetName()), checkKind(p)); err != nil {
		return send, err
	}
	message := mq.Message{
		ID: p.MessageId, Topic: m.Topic.GetName(), Tag: p.GetTag(), Keys: p.Keys, OrderKey: p.GetMessageGroup(),
		Headers: m.UserProperties, Body: m.Body, BornAt: p.BornTimestamp.AsTime(),
	}
	if !p.BornTimestamp.IsValid() {
		message.BornAt = time.Now()
	}
	if p.DeliveryTimestamp != nil {
		if !p.DeliveryTimestamp.IsValid() {
			return send, fmt.Errorf("%w delivery time: it is not between the years 1 and 9999", mq.ErrInvalid)
		}
		send.Delay.Until = p.DeliveryTimestamp.AsTime()
	}
	if p.MessageType == schema.MessageType_TRANSACTION {
		send.Checker = message.Topic
		if immunity := p.OrphanedTransactionRecoveryDuration.GetSeconds(); immunity > 0 {
			message.Headers = map[string]string{driver.ImmunityHeader: strconv.FormatInt(immunity, 10)}
			maps.Copy(message.Headers, m.UserProperties)
		}
	}
	send.Topic, send.Batch.Bytes = message.Topic, slices.Grow(room, usualProperties+len(m.Body))
	send.Batch.Add(&message)
	if err := send.Check(); err != nil { // before the topic is created
		return send, err
	}
	queues, err := c.caller.Route(c.Context(), send.Topic)
	switch {
	case err != nil:
	case message.OrderKey != "":
		send.Queue = queues[filter.QueueForKey(message.OrderKey, len(queues))]
	default:
		send.Queue = queues[rand.IntN(len(queues))]
	}
	return send, ofTopic(err)
}

func checkKind(p *schema.SystemProperties) error {
	switch kind := p.GetMessageType(); {
	case p.GetMessageId() == "":
		return coded{schema.Code_ILLEGAL_MESSAGE_ID, errors.New("the message has no id")}
	case kind == schema.MessageType_PRIORITY || p.Priority != nil:
		return errPriority
	case kind == schema.MessageType_LITE || p.GetLiteTopic() != "":
		return errLite
	case kind > schema.MessageType_PRIORITY:
		return fmt.Errorf("%w: fxmq knows no message type %d", mq.ErrUnsupported, kind)
	case kind == schema.MessageType_FIFO && p.GetMessageGroup() == "", kind == schema.MessageType_DELAY && p.DeliveryTimestamp == nil:
		return coded{schema.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, errors.New("a FIFO message needs a message group, and a DELAY message a delivery time")}
	}
	return nil
}

func formatHandle(handle mq.Handle) string { return strconv.FormatUint(uint64(handle), 10) }

// parseHandle returns zero, which is no message's, for any other text.
func parseHandle(text string) mq.Handle {
	handle, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0
	}
	return mq.Handle(handle)
}

func (c *call) recall(r *schema.RecallMessageRequest) (*schema.RecallMessageResponse, error) {
	handle, id, _ := strings.Cut(r.RecallHandle, ":")
	if parseHandle(handle) == 0 || id == "" {
		return nil, fmt.Errorf("%w recall handle %.100q", mq.ErrInvalid, r.RecallHandle)
	}
	return &schema.RecallMessageResponse{Status: ok, MessageId: id}, c.caller.Cancel(c.Context(), id, parseHandle(handle))
}
