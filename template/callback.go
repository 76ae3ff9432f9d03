package template

import (
	"log/slog"
	"reflect"
	"runtime"
	"slices"

	"github.com/fxmq/fxmq/broker/mq/component"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// maxCallbacks is how many callbacks may wait before senders do.
const maxCallbacks = 64 << 10

// callbacks wait for a goroutine that runs while there are any. The pipeline's lock guards them.
type callbacks struct {
	// queue has batches that have ended, with only the flights whose callers have yet to hear of that.
	queue   []*batch
	waiting int // flights
	running bool
	// sending is set while a callback waits for room in the buffer.
	sending bool
}

func (c *callbacks) backedUp() bool { return c.waiting >= maxCallbacks && !c.sending }

// add takes over a batch, which must not be used once the pipeline is unlocked.
func (c *callbacks) add(b *batch) {
	if c.queue, c.waiting = append(c.queue, b), c.waiting+len(b.flights); !c.running {
		c.running = true
		go runCallbacks(b.pipeline, nil)
	}
}

// takeCallbacks returns all that wait.
func (p *pipeline) takeCallbacks() []*batch {
	p.mu.Lock()
	defer p.mu.Unlock()
	c, due := &p.callbacks, p.callbacks.queue
	c.queue, c.waiting, c.running = nil, 0, len(due) > 0
	p.admitNext()
	p.checkDrained()
	return due
}

// runCallbacks begins with those that are due, and goes on until none wait.
func runCallbacks(p *pipeline, due []*batch) {
	defer func() {
		if len(due) > 0 { // a callback has ended the goroutine, as a test's FailNow does
			go runCallbacks(p, due)
		}
	}()
	for ; ; due = due[1:] {
		if len(due) == 0 {
			if due = p.takeCallbacks(); len(due) == 0 {
				return
			}
		}
		due[0].callBack()
		due[0].recycle()
	}
}

// callBack runs the callbacks that have not begun.
func (b *batch) callBack() {
	for b.called < len(b.flights) {
		f := &b.flights[b.called]
		result := b.result(f.id)
		if b.err == nil {
			result.place(&b.receipts[b.called])
		}
		if b.called++; f.blocksKey {
			b.pipeline.unblock(f.block)
		}
		tell(f.done, &result, b.err, b.pipeline.logger)
	}
}

// tell calls a send's done, which may be nil.
func tell(done func(Result, error), result *Result, err error, logger *slog.Logger) {
	panicked := component.Guard(func() {
		if done != nil {
			done(*result, err)
		} else if err != nil {
			logger.Error("a message was not sent", "id", result.ID, "error", err)
		}
	})
	if panicked != nil {
		logger.Error("a send's callback panicked", "id", result.ID, component.Attr(panicked))
	}
}

// watched returns done for a send that others are to hear of too: its interceptors first,
// and its handler last, so that what the callback sends counts as well.
func (p *pipeline) watched(done func(Result, error), observers observer, followUps *driver.FollowUps) func(Result, error) {
	if followUps != nil {
		followUps.Begin()
	}
	return func(result Result, err error) {
		if followUps != nil {
			defer followUps.End(err)
		}
		observers.notify(p.logger, []Result{result}, err)
		tell(done, &result, err, p.logger)
	}
}

// inCallback reports whether the caller is a callback. Nothing but the stack
// can tell, so it is asked only of a sender that is about to wait.
func inCallback() bool {
	stack := make([]uintptr, 64)
	for runtime.Callers(0, stack) == len(stack) {
		stack = make([]uintptr, 2*len(stack))
	}
	entry := reflect.ValueOf(runCallbacks).Pointer()
	return slices.ContainsFunc(stack, func(pc uintptr) bool {
		return pc != 0 && runtime.FuncForPC(pc).Entry() == entry
	})
}
