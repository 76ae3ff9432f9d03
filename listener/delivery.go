package listener

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/listener/internal/dispatch"
)

// A delivery is one call of a handler, and the context that the handler gets.
// Since a handler may keep its context, each call has a new one, and so it is kept small.
type delivery struct {
	invoker *invoker
	began   time.Duration // by the invoker's clock
	// single is the message, unless there are several, which are among the extras.
	single [1]attempt
	more   atomic.Pointer[extras]
	over   atomic.Bool
	// retried is set if the messages' counts of retries are this group's. A dead letter's belongs to another.
	retried bool
	// shortened is set if a batch has ended before its last message.
	shortened bool
}

// extras are what only some deliveries need.
type extras struct {
	batch     []attempt
	followUps driver.FollowUps
	reply     []byte
	// undecodable has for each message why the handler did not get it. It is nil until one has failed to decode.
	undecodable atomic.Pointer[[]error]

	mu     sync.Mutex
	timed  context.Context // nil until the handler looks at its deadline
	cancel context.CancelFunc
}

// An attempt is one message of a delivery. The handler may change the opened message, but not the stored one.
type attempt struct {
	stored driver.Ref
	opened atomic.Pointer[mq.Message]
}

// begin makes a zero delivery that of a call.
func (d *delivery) begin(v *invoker, q *heldQueue, call *dispatch.Call) {
	d.invoker, d.began, d.retried = v, call.Began, call.Retries > 0 || q.retries
	attempts := d.single[:]
	if n := len(call.Messages); n > 1 {
		attempts = make([]attempt, n)
		d.extras().batch = attempts
	}
	for i, stored := range call.Messages {
		if call.Retries > 0 { // in place, of which the broker's copy knows nothing
			block, origin := *stored.Block, *stored.Block.Origin
			if !q.retries {
				origin.Retries = 0
			}
			origin.Retries, origin.LastError = origin.Retries+call.Retries, call.LastError
			block.Origin, stored.Block = &origin, &block
		}
		attempts[i].stored = stored
	}
}

func (d *delivery) attempts() []attempt {
	if x := d.more.Load(); x != nil && x.batch != nil {
		return x.batch
	}
	return d.single[:]
}

// shorten ends a batch after its first n messages. Their lane gets the others back.
func (d *delivery) shorten(n int) {
	if n < len(d.attempts()) {
		d.extras().batch, d.shortened = d.attempts()[:n], true
	}
}

// retries counts the group's earlier failures on the ith message.
func (d *delivery) retries(i int) int {
	if !d.retried && driver.IsDeadLetterTopic(d.invoker.topic) { // a letter's count is another group's
		return 0
	}
	return d.attempts()[i].stored.Block.Origin.Retries
}

// cause returns why the ith message has failed if the call ends with err, or nil.
func (d *delivery) cause(i int, err error) error {
	if d.invoker.batches {
		return cmp.Or(d.undecodable(i), err)
	}
	return err // a bad payload is in it, unless an interceptor has dealt with that
}

// once returns what p points to, which the first caller creates.
func once[T any](p *atomic.Pointer[T], create func() *T) *T {
	if p.Load() == nil {
		p.CompareAndSwap(nil, create())
	}
	return p.Load()
}

func (a *attempt) message() *mq.Message {
	return once(&a.opened, func() *mq.Message { return new(a.stored.Parcel().Open()) })
}

// body is what to decode. An interceptor may have replaced it.
func (a *attempt) body() []byte {
	if m := a.opened.Load(); m != nil {
		return m.Body
	}
	return a.stored.Body()
}

func (d *delivery) extras() *extras { return once(&d.more, func() *extras { return new(extras) }) }

func (d *delivery) decode(i int, into any) (err error) {
	switch a := &d.attempts()[i]; into.(type) {
	case *mq.Message, **mq.Message: // only these pay for opening the message
		err = d.invoker.payloads.DecodeMessage(a.message(), into)
	default:
		err = d.invoker.payloads.Decode(a.body(), into)
	}
	if err != nil || d.undecodable(i) != nil { // an interceptor may try again with another body
		errs := once(&d.extras().undecodable, func() *[]error { return new(make([]error, len(d.attempts()))) })
		(*errs)[i] = err
	}
	return err
}

// undecodable returns why the handler did not get the ith message, or nil.
func (d *delivery) undecodable(i int) error {
	if x := d.more.Load(); x != nil && x.undecodable.Load() != nil {
		return (*x.undecodable.Load())[i]
	}
	return nil
}

// setReply keeps a request handler's result, and returns its error.
func (d *delivery) setReply(reply any, err error) error {
	if err != nil || reply == nil {
		return err
	}
	if d.extras().reply, err = d.invoker.payloads.EncodeReply(reply); err != nil {
		return Reject(err)
	}
	return nil
}

// awaitFollowUps returns the first failure among the handler's asynchronous sends, once they have ended.
func (d *delivery) awaitFollowUps() error {
	if x := d.more.Load(); x != nil {
		return x.followUps.Wait()
	}
	return nil
}

type currentKey struct{}

// Current returns the message that a handler was called with, or for OnBatch
// the first one. It returns nil if ctx does not come from a handler's.
func Current(ctx context.Context) *mq.Message {
	m, _ := ctx.Value(currentKey{}).(*mq.Message)
	return m
}

func (d *delivery) Deadline() (time.Time, bool) { return d.context().Deadline() }
func (d *delivery) Done() <-chan struct{}       { return d.context().Done() }
func (d *delivery) Err() error                  { return d.context().Err() }

func (d *delivery) Value(key any) any {
	switch key.(type) {
	case deliveryKey:
		return d
	case currentKey:
		return d.attempts()[0].message()
	case driver.FollowUpsKey:
		return &d.extras().followUps
	}
	if timed, _ := d.timer(); timed != nil {
		return timed.Value(key) // how package context links a child to its parent
	}
	return nil
}

// timer returns nothing unless context has been called.
func (d *delivery) timer() (context.Context, context.CancelFunc) {
	x := d.more.Load()
	if x == nil {
		return nil, nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.timed, x.cancel
}

func (d *delivery) context() context.Context {
	x := d.extras()
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.timed == nil {
		v := d.invoker
		if x.timed, x.cancel = context.WithTimeout(v.handling, v.timeout-(v.now()-d.began)); d.over.Load() {
			x.cancel()
		}
	}
	return x.timed
}

// end cancels the context.
func (d *delivery) end() {
	d.over.Store(true)
	if _, cancel := d.timer(); cancel != nil {
		cancel()
	}
}
