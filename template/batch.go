package template

import (
	"math/bits"
	"sync"

	"github.com/fxmq/fxmq/broker/mq/driver"
)

// A batch is the flights that share a request to the broker, and so its outcome.
// The pipeline's lock guards it until its callbacks are taken.
type batch struct {
	pipeline *pipeline
	destination
	flights []flight
	number  driver.Number
	// earlier and later link the batches that the broker has not answered.
	earlier, later *batch

	// Once it has ended it has an error, or a receipt for each flight that is left. So many of their callbacks have begun.
	receipts []driver.Receipt
	err      error
	called   int
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func (p *pipeline) newBatch(to destination, first *flight) *batch {
	b := batches.Get().(*batch)
	b.pipeline, b.destination = p, to
	b.add(first)
	return b
}

// add takes over a flight.
func (b *batch) add(f *flight) {
	if f.waiter != nil && !f.over {
		f.waiter.batch, f.waiter.nth = b, len(b.flights)
	}
	b.flights = append(b.flights, *f)
}

func (b *batch) recycle() {
	clear(b.flights)
	clear(b.receipts)
	*b = batch{flights: b.flights[:0], receipts: b.receipts[:0]}
	batches.Put(b)
}

// recycleIfEmpty follows [pipeline.conclude], which may have left the batch to its callbacks.
func (b *batch) recycleIfEmpty() {
	if len(b.flights) == 0 {
		b.recycle()
	}
}

// Sent implements [driver.SendWaiter].
func (b *batch) Sent(receipts []driver.Receipt, err error) { b.pipeline.answered(b, receipts, err) }

// transmit numbers a batch and hands its request to the broker.
func (p *pipeline) transmit(b *batch, request *driver.SendRequest) error {
	b.number = p.next
	if first := p.oldest; first == nil {
		b.number.Oldest = b.number.Sequence
	} else if first.number.Producer == b.number.Producer {
		b.number.Oldest = first.number.Sequence
	}
	request.Number = b.number
	if err := p.conn.Send(request, b); err != nil {
		return err
	}
	p.next.Sequence += uint64(request.Batch.Count)
	if b.earlier = p.newest; b.earlier != nil {
		b.earlier.later = b
	} else {
		p.oldest = b
	}
	p.newest = b
	return nil
}

func (p *pipeline) unlink(b *batch) {
	if b.earlier != nil {
		b.earlier.later = b.later
	} else {
		p.oldest = b.later
	}
	if b.later != nil {
		b.later.earlier = b.earlier
	} else {
		p.newest = b.earlier
	}
}

// unanswered yields the flights that the broker has, oldest first.
func (p *pipeline) unanswered(yield func(*batch, *flight) bool) {
	for b := p.oldest; b != nil; b = b.later {
		for i := range b.flights {
			if !yield(b, &b.flights[i]) {
				return
			}
		}
	}
}

// The messages under way are divided into runs: so many for each queue, up to a limit. So a
// burst still spreads evenly over a topic's queues. Fewer than runsFrom take them in turn.
const (
	runsPerQueue = 8
	maxRuns      = 128
	runsFrom     = 256
)

// runFor returns the length of a run as a power of two, so that each queue gets whole runs.
func runFor(underWay uint32, queues int) (log2 int) {
	if underWay < runsFrom {
		return 0
	}
	runs := uint32(min(runsPerQueue*queues, maxRuns))
	return bits.Len32(min(underWay>>bits.Len32(runs-1), driver.BatchMessages)) - 1
}
