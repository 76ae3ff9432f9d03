package wire

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/packed"
)

// Several sends share a frame only within these limits. A larger one has a frame to itself.
const (
	MaxBundleSends = 256
	MaxBundleSize  = SmallFrame - 1<<10 // with room for a signed header
)

// A Bundle is the numbered sends in one frame, which has them one after another:
//
//	topic | queue | checker | producer | sequence | oldest | level | delay | until |
//	count of messages | their [driver.Batch]
//
// Its reply has, for each send in turn, a kind of outcome and what goes with that.
type Bundle struct {
	Sends []driver.SendRequest
	// Bytes is the encoding of the sends that [Bundle.Add] was given, and the memory of their batches.
	Bytes []byte
}

// A BundleWaiter hears how a bundle's sends ended.
type BundleWaiter interface {
	// Sent gets, for each send, its error or else its receipts. It must neither block nor keep the slices.
	Sent(receipts [][]driver.Receipt, errs []error)
}

// Add appends a copy of a send. That one copy serves as a value and as a part of the frame.
func (b *Bundle) Add(r *driver.SendRequest) {
	b.Bytes = AppendSend(slices.Grow(b.Bytes, MaxSendSize(r)), r)
	own := *r
	own.Batch.Bytes = slices.Clip(b.Bytes[len(b.Bytes)-len(r.Batch.Bytes):])
	b.Sends = append(b.Sends, own)
}

// MaxSendSize is no less than what [AppendSend] adds.
func MaxSendSize(r *driver.SendRequest) int {
	return 96 + len(r.Topic) + len(r.Checker) + len(r.Batch.Bytes)
}

// AppendSend adds a send to a bundle's encoding.
func AppendSend(b []byte, r *driver.SendRequest) []byte {
	var until int64
	if !r.Delay.Until.IsZero() {
		until = max(1, r.Delay.Until.Add(time.Microsecond-1).UnixMicro()) // rounded up, so as not to be early
	}
	b = packed.AppendText(packed.AppendNumber(packed.AppendText(b, r.Topic), uint64(r.Queue.ID)), r.Checker)
	b = appendNumbers(b, r.Number.Producer, r.Number.Sequence, r.Number.Oldest)
	b = appendNumbers(b, uint64(r.Delay.Level), uint64(r.Delay.For), uint64(until), uint64(r.Batch.Count))
	return append(b, r.Batch.Bytes...)
}

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = packed.AppendNumber(b, n)
	}
	return b
}

// Parse fills an empty bundle. All of it, texts included, shares body's memory.
func (b *Bundle) Parse(body []byte) error {
	in := packed.Reader{Rest: packed.View(body)}
	for {
		b.Sends = append(b.Sends, driver.SendRequest{})
		r := &b.Sends[len(b.Sends)-1]
		r.Topic, r.Queue.ID, r.Checker = in.Text(), int(in.Number()), in.Text()
		r.Number = driver.Number{Producer: in.Number(), Sequence: in.Number(), Oldest: in.Number()}
		r.Delay = driver.Delay{Level: int(in.Number()), For: time.Duration(in.Number())}
		if until := int64(in.Number()); until != 0 {
			r.Delay.Until = time.UnixMicro(until)
		}
		switch r.Batch = driver.ReadBatch(&in, in.Count()); {
		case r.Batch.Count > driver.MaxBatchMessages:
			return fmt.Errorf("%w: a batch has at most %d messages", mq.ErrTooLarge, driver.MaxBatchMessages)
		case in.Rest == "" && !in.Failed:
			return nil
		case in.Failed || len(body) > MaxBundleSize || len(b.Sends) == MaxBundleSends:
			return fmt.Errorf("%w send", ErrMalformed)
		}
	}
}

// Reset empties the bundle, and keeps its memory.
func (b *Bundle) Reset() {
	clear(b.Sends)
	b.Sends, b.Bytes = b.Sends[:0], b.Bytes[:0]
}

// The kinds of outcome.
const (
	// eachStored has a receipt for each message, and sendFailed a [Failure].
	eachStored = iota
	sendFailed
	// runStored has the first receipt. The other messages have the next handles and offsets.
	runStored
)

// AppendOutcome adds to a bundle's reply how its next send ended. runs is for a client that reads [runStored].
func AppendOutcome(b []byte, receipts []driver.Receipt, err error, runs bool) []byte {
	switch {
	case err != nil:
		failure := FailureOf(err)
		return packed.AppendText(packed.AppendText(append(b, sendFailed), failure.Text), strings.Join(failure.Causes, " "))
	case runs && isRun(receipts):
		b, receipts = append(b, runStored), receipts[:1]
	default:
		b = append(b, eachStored)
	}
	for _, r := range receipts {
		b = appendNumbers(b, uint64(r.Handle), uint64(r.Offset+1), uint64(r.DueAt))
	}
	return b
}

func isRun(receipts []driver.Receipt) bool {
	for i := range receipts {
		if receipts[i] != receipts[0].Nth(i) {
			return false
		}
	}
	return len(receipts) > 1
}

// ReadOutcome returns the error of a bundle's next send, or else fills in its receipts.
func ReadOutcome(in *packed.Reader, receipts []driver.Receipt) (err error) {
	kind := in.Number()
	if kind != eachStored && kind != runStored {
		err = Failure{strings.Clone(in.Text()), strings.Fields(in.Text())}.Err()
	}
	for i := 0; err == nil && i < len(receipts); i++ {
		if i > 0 && kind == runStored {
			receipts[i] = receipts[0].Nth(i)
		} else {
			receipts[i] = driver.Receipt{Handle: mq.Handle(in.Number()), Offset: int64(in.Number()) - 1, DueAt: int64(in.Number())}
		}
	}
	if in.Failed {
		return fmt.Errorf("%w receipts", ErrMalformed)
	}
	return err
}

// AppendMoves follows the outcomes of a bundle's sends, where a client that does not know of it reads no further.
// For each message that went to another queue than its sender picked, it has its send, its place in that, and the queue.
func AppendMoves(b []byte, receipts [][]driver.Receipt, errs []error) []byte {
	for send, own := range receipts {
		for nth := 0; errs[send] == nil && nth < len(own); nth++ {
			if to := own[nth].MovedTo; to != nil {
				b = packed.AppendText(appendNumbers(b, uint64(send), uint64(nth), uint64(to.ID)), to.Broker)
			}
		}
	}
	return b
}

// ReadMoves adds those to the receipts that [ReadOutcome] has filled in. It ends at one that is malformed.
func ReadMoves(in *packed.Reader, receipts [][]driver.Receipt) {
	for in.Rest != "" {
		send, nth, to := in.Number(), in.Number(), &mq.Queue{ID: int(in.Number()), Broker: strings.Clone(in.Text())}
		if in.Failed || send >= uint64(len(receipts)) || nth >= uint64(len(receipts[send])) {
			return
		}
		receipts[send][nth].MovedTo = to
	}
}
