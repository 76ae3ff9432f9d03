package template

import (
	"container/list"
	"context"
	"fmt"
	"log/slog"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/stats"
)

var errClosed = fmt.Errorf("the template is %w any more", mq.ErrClosed)

// A pipeline gathers sends into batches, numbers them, bounds those in flight, and ends each exactly once.
type pipeline struct {
	conn   mq.Conn
	logger *slog.Logger
	epoch  time.Time
	// waiters are for reuse. They are not the package's, since a channel belongs to one testing/synctest bubble.
	waiters sync.Pool
	// underWay is messages, rounded down to a power of two, for a look without the lock.
	underWay atomic.Uint32

	mu     sync.Mutex
	closed bool
	// next numbers the next send. After a failure it has a new producer, and the
	// broker refuses the sends in between, which would leave a gap.
	next            driver.Number
	oldest, newest  *batch
	open            openBatches
	messages, bytes int
	window          window
	waiting         list.List // of the waiting senders' channels, in order of arrival
	callbacks       callbacks
	blocks          map[orderedKey]*block
	// counted are the figures of the topics, and unrouted once it has any.
	counted  []*stats.Sends
	unrouted stats.Sends
	// untimed is how many flights end before the next is timed.
	untimed int
	// transactions counts those that have yet to give their verdict.
	transactions int
	// One timer serves all deadlines. It is set for timerAt, if that is not zero.
	timer   *time.Timer
	timerAt time.Duration
	// drained is closed when the pipeline is, and has nothing left to do.
	drained chan struct{}
}

func (p *pipeline) init(conn mq.Conn, logger *slog.Logger) {
	p.conn, p.logger, p.epoch, p.blocks = conn, logger, time.Now(), map[orderedKey]*block{}
	p.drained, p.open.sealLater = make(chan struct{}), p.sealWhenAsked
	p.renumber()
}

func (p *pipeline) renumber() { p.next = driver.Number{Producer: rand.Uint64() | 1} }

// launch sends a call, unless that has failed already. If it returns an error, f has ended with it.
func (p *pipeline) launch(ctx context.Context, f *flight, c *call) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	refusal := c.err
	if refusal == nil && !p.closed {
		refusal = p.awaitRoom(ctx, f)
	}
	if refusal == nil {
		refusal = p.send(f, c)
	}
	if refusal != nil {
		if f.waiter == nil && p.callbacks.waiting >= 2*maxCallbacks {
			// Refusals have callbacks too. Whatever ctx says, they must not pile up behind a stuck one.
			_ = p.awaitRoom(context.Background(), f)
		}
		err = p.fail(c.destination(), f, mq.Refused(refusal))
	}
	p.admitNext()
	return err
}

func (p *pipeline) send(f *flight, c *call) error {
	if p.closed {
		return errClosed
	}
	waits := p.makeWay(c) // which may fail an earlier send with the same key
	if p.isBlocked(c.request.Topic, f) {
		return mq.ErrOutOfOrder
	}
	if waits {
		p.gather(f, c)
	} else if err := p.transmit(p.newBatch(c.destination(), f), &c.request); err != nil {
		return err
	}
	p.hold(c.request.Batch.Count, int(f.size))
	p.watch(f.deadline)
	return nil
}

// hold adds to what the broker has yet to answer.
func (p *pipeline) hold(messages, bytes int) {
	p.messages, p.bytes = p.messages+messages, p.bytes+bytes
	if rounded := uint32(1) << bits.Len(uint(p.messages)) >> 1; rounded != p.underWay.Load() {
		p.underWay.Store(rounded)
	}
}

// answered takes the broker's answer to a batch.
func (p *pipeline) answered(b *batch, receipts []driver.Receipt, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	producer := b.number.Producer
	if p.conclude(b, receipts, err); err != nil {
		// They came after it, and so must not be stored without it. The broker sees the gap only while b counts as unanswered.
		p.sealAll()
	}
	p.unlink(b)
	b.recycleIfEmpty()
	if err != nil && producer == p.next.Producer {
		p.renumber()
		p.doomFlights()
	}
	p.admitNext()
	p.checkDrained()
}

// conclude gives each flight of a batch its outcome. Those that have a callback to come stay in it, and the others leave.
func (p *pipeline) conclude(b *batch, receipts []driver.Receipt, err error) {
	if err != nil {
		b.err = sendError(b.Topic, err)
	}
	var messages, bytes, staying int
	for i := range b.flights {
		f := &b.flights[i]
		own := receipts[:min(len(receipts), f.messages())]
		receipts, messages, bytes = receipts[len(own):], messages+f.messages(), bytes+int(f.size)
		switch {
		case f.over && f.waiter != nil && err == nil:
			p.reportLate(f.waiter, Result{ID: f.id, Handle: own[0].Handle})
		case !f.over && p.end(&b.destination, f, own, b.err):
			if staying < i {
				b.flights[staying] = *f
			}
			if staying++; err == nil {
				b.receipts = append(b.receipts, own[0])
			}
		}
	}
	if b.flights = slices.Delete(b.flights, staying, len(b.flights)); staying > 0 {
		p.callbacks.add(b)
	}
	p.hold(-messages, -bytes)
}

// fail ends a flight by itself, and returns the error that its caller hears.
func (p *pipeline) fail(to destination, f *flight, cause error) error {
	err := sendError(to.Topic, cause)
	if p.end(&to, f, nil, err) {
		b := p.newBatch(to, f)
		b.err = err
		p.callbacks.add(b)
	}
	return err
}

// end tells a synchronous flight's caller of the outcome. For any other, it reports that a callback is to do so.
func (p *pipeline) end(to *destination, f *flight, receipts []driver.Receipt, err error) (callsBack bool) {
	p.count(to.topic, f, err)
	if f.over = true; f.waiter != nil {
		f.waiter.end(receipts, err)
		return false
	}
	p.settleKey(to.Topic, f, err)
	return true
}

// countTransactions adds to the transactions that close waits for.
func (p *pipeline) countTransactions(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.transactions += n
	p.checkDrained()
}

func (p *pipeline) close(ctx context.Context) error {
	p.mu.Lock()
	p.closed = true
	p.admitNext()
	p.checkDrained()
	p.mu.Unlock()
	select {
	case <-p.drained:
		return nil
	default:
	}
	select {
	case <-p.drained:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("fxmq: sends were still pending: %w", context.Cause(ctx))
	}
}

func (p *pipeline) checkDrained() {
	if !p.closed || p.messages > 0 || p.callbacks.running || p.transactions > 0 {
		return
	}
	select {
	case <-p.drained:
	default:
		if p.timer != nil {
			p.timer.Stop()
		}
		close(p.drained)
	}
}
