package driver

import (
	"time"
)

// A SendRequest is a batch of messages for one queue, stored whole or not at all.
type SendRequest struct {
	TopicQueue
	Batch Batch
	Delay Delay
	// Checker, if set, makes these half messages, which stay hidden until their
	// transaction commits, and names who decides when the sender does not.
	Checker string
	Number  Number
	// Pinned forbids moving the batch to another broker's queue when this one is down.
	Pinned bool
	// AnyTag allows a tag that no list of tags can name, such as "*", as RocketMQ does. A server sets it for RocketMQ's clients.
	AnyTag bool `json:"-"`
}

// HalfIDs returns copies of the messages' ids if they are half messages, or else nil.
func (r *SendRequest) HalfIDs() []string {
	if r.Checker == "" {
		return nil
	}
	return r.Batch.IDs()
}

// A Number places a request among those of its producer. The broker answers a
// repeat with the first result, and refuses with [ErrOutOfOrder] a request that
// leaves a gap. It also refuses a queue that is not the ordering key's, unless it
// can move the message there, as after a topic has grown. The zero Number turns all of that off.
type Number struct {
	// Producer is chosen at random, and is not zero.
	Producer uint64
	// Sequence numbers the request's first message; the others follow it.
	Sequence uint64
	// Oldest is the lowest sequence number that still awaits its result. With it
	// the broker can see a gap even after it has forgotten an idle producer.
	Oldest uint64
}

// A Delay holds a message back. At most one field is set; the zero Delay is none.
type Delay struct {
	// Level picks one of the broker's delays, from 1. Above the last means the last.
	Level int
	For   time.Duration
	Until time.Time
}

// IsZero reports whether the message is to be delivered at once.
func (d Delay) IsZero() bool { return d.Level <= 0 && d.For <= 0 && d.Until.IsZero() }

// DefaultDelayLevels returns RocketMQ's 18 levels.
func DefaultDelayLevels() []time.Duration {
	const s, m, h = time.Second, time.Minute, time.Hour
	return []time.Duration{s, 5 * s, 10 * s, 30 * s, m, 2 * m, 3 * m, 4 * m, 5 * m, 6 * m, 7 * m, 8 * m, 9 * m, 10 * m, 20 * m, 30 * m, h, 2 * h}
}

// A Receipt tells where a message was stored.
type Receipt struct {
	Handle Handle
	// Offset is -1 while the message is delayed, undecided, or held back behind an undecided one.
	Offset int64
	// DueAt is when a delayed message will be delivered, in Unix microseconds.
	DueAt int64
	// MovedTo is the message's queue, if that may be another than the one asked for.
	MovedTo *Queue
}

// Nth returns the receipt of a message that was stored n places further in the same record.
func (r Receipt) Nth(n int) Receipt {
	r.Handle, r.Offset = r.Handle+Handle(n), r.Offset+int64(n)
	return r
}

// A SendWaiter hears how a send ended.
type SendWaiter interface {
	// Sent gets a receipt for each message once all are durable, or else an
	// [ErrRefused] or [ErrOutcomeUnknown]. It must neither block nor keep receipts.
	Sent(receipts []Receipt, err error)
}

// A Reply answers a request with a body, or with the reason it was rejected.
type Reply struct {
	Body    []byte
	Headers map[string]string
	Error   string
}
