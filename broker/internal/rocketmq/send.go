package rocketmq

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fxmq/fxmq/broker/internal/wire"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/wake"
)

const (
	// maxInFlight bounds the requests that brokers are storing, so that none waits there until it is refused.
	maxInFlight = 64
	// Sends that wait for one queue go together, up to this size.
	maxMergedMessages = 256
	maxMergedBytes    = 128 << 10
	// maxSideBySide bounds the loose sends that one queue has in flight.
	maxSideBySide = 16
)

// A lane is a queue's pinned sends, or its others: those must not wait behind one that cannot move.
type lane struct {
	mq.TopicQueue
	pinned bool
}

// lanes line sends up. A broker may reorder the requests that it has, so each
// lane has one in flight, and a goroutine for as long as it is listed.
type lanes struct {
	mu      sync.Mutex
	waiting map[lane][]*queuedSend
	slots   wake.Slots
}

// A queuedSend is a copy of a send request, which waits in its lane.
type queuedSend struct {
	entries []wire.BatchEntry
	size    int
	// id is the first message's.
	id       string
	bornAt   time.Time
	delay    driver.Delay
	checker  string
	request  bool
	deadline time.Time
	done     driver.SendWaiter
}

// Send implements [driver.Sender]. RocketMQ knows nothing of the request's number.
func (c *Conn) Send(request *driver.SendRequest, done driver.SendWaiter) error {
	if err := cmp.Or(c.closed(), checkSend(request)); err != nil {
		return mq.Refused(err)
	}
	p, to := c.pack(request, done), lane{request.TopicQueue, request.Pinned}
	c.lanes.mu.Lock()
	defer c.lanes.mu.Unlock()
	waiting, running := c.lanes.waiting[to]
	if !running && !c.spawn(func() { c.runLane(to) }) {
		return mq.Refused(c.closed())
	}
	c.lanes.waiting[to] = append(waiting, p)
	return nil
}

// Soon implements [driver.Sender]. Sends gather in their lanes instead.
func (*Conn) Soon(send func()) { go send() }

// Hurry implements [driver.Sender]. Nothing gathers that Soon has not sent on.
func (*Conn) Hurry() {}

// MixesKeys implements [driver.Sender].
func (*Conn) MixesKeys() bool { return true }

func checkSend(request *driver.SendRequest) error {
	if err := request.Check(); err != nil {
		return err
	}
	switch n, delayed, half := request.Batch.Count, !request.Delay.IsZero(), request.Checker != ""; {
	case request.Queue.ID < 0:
		return fmt.Errorf("queue %v: %w", request.TopicQueue, mq.ErrNotFound)
	case n > 1 && (delayed || half):
		return unsupported("a batch with a delay or in a transaction")
	case delayed && half:
		return unsupported("a delay in a transaction")
	case half:
		return driver.CheckChecker(request.Checker)
	}
	return nil
}

func (c *Conn) pack(request *driver.SendRequest, done driver.SendWaiter) *queuedSend {
	now, messages := time.Now(), request.Batch.Messages()
	first := &messages[0]
	if first.BornAt.IsZero() {
		first.BornAt = now
	}
	p := &queuedSend{
		id: strings.Clone(first.ID), bornAt: first.BornAt, delay: request.Delay, checker: request.Checker,
		deadline: now.Add(c.options.Timeout), done: done,
	}
	for i := range messages {
		m := &messages[i]
		properties, flag := wire.PropertiesOf(m)
		markEmptyHeaders(properties, m)
		addDelay(properties, request.Delay)
		if p.checker != "" {
			properties[wire.PropertyHalf], properties[wire.PropertyProducerGroup] = "true", p.checker
		}
		if m.ReplyTo != "" {
			properties[wire.PropertyCorrelation], properties[wire.PropertyRequester] = m.ReplyTo, c.id
			properties[wire.PropertyTTL], p.request = wire.Itoa(c.options.Timeout.Milliseconds()), true
		}
		entry := wire.BatchEntry{Flag: flag, Body: bytes.Clone(m.Body), Properties: properties.String()}
		p.entries, p.size = append(p.entries, entry), p.size+len(entry.Body)+len(entry.Properties)
	}
	return p
}

// alone reports whether the send cannot be part of a batch.
func (p *queuedSend) alone() bool { return p.checker != "" || !p.delay.IsZero() }

// loose reports whether a send has no order to keep: it reaches its queue later, and has no key.
func (l lane) loose(p *queuedSend) bool { return p.alone() && !l.pinned }

// take returns the sends for a lane's next request or its next loose ones, or ends it.
func (ls *lanes) take(to lane) []*queuedSend {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	waiting := ls.waiting[to]
	if len(waiting) == 0 {
		delete(ls.waiting, to)
		return nil
	}
	first := waiting[0]
	n, messages, size := 1, len(first.entries), first.size
	for _, p := range waiting[1:] {
		messages, size = messages+len(p.entries), size+p.size
		merges := !first.alone() && !p.alone() && messages <= maxMergedMessages && size <= maxMergedBytes
		if !merges && (!to.loose(first) || !to.loose(p) || n == maxSideBySide) {
			break
		}
		n++
	}
	taken := slices.Clone(waiting[:n])
	clear(waiting[:n])
	ls.waiting[to] = waiting[n:]
	return taken
}

func (ls *lanes) takeAll(to lane) []*queuedSend {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	all := ls.waiting[to]
	ls.waiting[to] = nil
	return all
}

func (c *Conn) runLane(to lane) {
	for sends := c.lanes.take(to); sends != nil; sends = c.lanes.take(to) {
		if to.loose(sends[0]) {
			_ = each(sends, func(i int, _ *queuedSend) error { return c.dispatch(to, sends[i:i+1]) }) // their senders have heard
		} else if err := c.dispatch(to, sends); err != nil && to.pinned {
			// This comes after the failure is told, to include what was sent before the sender could know.
			for _, p := range c.lanes.takeAll(to) {
				p.done.Sent(nil, mq.Refused(cmp.Or(c.closed(), mq.ErrOutOfOrder)))
			}
		}
	}
}

// dispatch delivers sends and tells their senders.
func (c *Conn) dispatch(to lane, sends []*queuedSend) error {
	receipts, err := c.deliver(to, sends)
	for _, p := range sends {
		if err != nil {
			p.done.Sent(nil, err)
		} else {
			p.done.Sent(receipts[:len(p.entries)], nil)
			receipts = receipts[len(p.entries):]
		}
	}
	return err
}

// frameOf returns the request that stores the sends in a queue, and the number of their messages.
func frameOf(topic string, queue int, sends []*queuedSend) (request *wire.Frame, messages int) {
	first := sends[0]
	if e := first.entries[0]; len(sends) == 1 && len(first.entries) == 1 {
		request = sendFrame(wire.CodeSendShort, cmp.Or(first.checker, ownGroup), topic, queue, first.bornAt, e.Flag, e.Properties, e.Body)
		if first.checker != "" {
			request.Fields[wire.ShortSendFields["sysFlag"]] = wire.Itoa(wire.TransactionPrepared)
		}
		return request, 1
	}
	var body []byte
	for _, p := range sends {
		for _, e := range p.entries {
			body, messages = e.Append(body), messages+1
		}
	}
	request = sendFrame(wire.CodeSendBatch, ownGroup, topic, queue, first.bornAt, 0, "WAIT\x01true\x02", body)
	request.Fields[wire.ShortSendFields["batch"]] = "true"
	return request, messages
}

func sendFrame(code int, group, topic string, queue int, bornAt time.Time, flag int32, properties string, body []byte) *wire.Frame {
	// The letters are those of [wire.ShortSendFields].
	return &wire.Frame{Code: code, Body: body, Fields: wire.Fields{
		"a": group, "b": topic, "c": wire.TemplateTopic, "d": wire.Itoa(newTopicQueues), "e": wire.Itoa(queue),
		"f": "0", "g": wire.Itoa(bornAt.UnixMilli()), "h": wire.Itoa(flag), "i": properties,
	}}
}

func receiptsOf(reply *wire.Frame, messages int, first *queuedSend) (receipts []driver.Receipt, err error) {
	ids := strings.Split(reply.Fields["msgId"], ",")
	if len(ids) != messages || !reply.Fields.HasInt("queueOffset") {
		return nil, fmt.Errorf("%w receipt: it has %d ids for %d messages, or no offset", wire.ErrMalformed, len(ids), messages)
	}
	receipts = make([]driver.Receipt, messages)
	for i, id := range ids {
		r := &receipts[i]
		if r.Handle, err = wire.HandleOf(id); err != nil {
			return nil, err
		}
		if r.Offset = reply.Fields.Int("queueOffset") + int64(i); first.alone() {
			r.Offset = -1 // it is one in an internal topic
		}
		if !first.delay.IsZero() {
			r.DueAt = dueAt(first.delay).UnixMicro()
		}
	}
	return receipts, nil
}
