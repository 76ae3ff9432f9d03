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

// A callback is the outcome of an asynchronous send, of which its caller has yet to hear.
type callback struct {
	done   func(Result, error)
	result Result
	err    error
	// ends is the block of its key that lasts until then, or nil.
	ends *block
}

// callbacks wait for a goroutine that runs while there are any. The pipeline's lock guards them.
type callbacks struct {
	queue, spare []callback
	running      bool
	// sending is set while a callback waits for room in the buffer.
	sending bool
}

func (c *callbacks) backedUp() bool { return len(c.queue) >= maxCallbacks && !c.sending }

// add returns a callback at the end of the queue, for the caller to fill in.
func (c *callbacks) add(p *pipeline) *callback {
	if c.queue = append(c.queue, callback{}); !c.running {
		c.running = true
		go runCallbacks(p)
	}
	return &c.queue[len(c.queue)-1]
}

// take returns all that wait. It is given those that it returned last, for their memory.
func (c *callbacks) take(finished []callback) (due []callback) {
	if 0 < cap(finished) && cap(finished) <= 2*bufferMessages {
		c.spare = finished[:0]
	}
	if c.running = len(c.queue) > 0; c.running {
		due, c.queue, c.spare = c.queue, c.spare, nil
	}
	return due
}

func runCallbacks(p *pipeline) {
	var due, rest []callback
	defer func() {
		if len(rest) > 0 { // a callback has ended the goroutine, as a test's FailNow does
			p.mu.Lock()
			defer p.mu.Unlock()
			p.callbacks.queue = slices.Concat(rest[1:], p.callbacks.queue)
			go runCallbacks(p)
		}
	}()
	for {
		p.mu.Lock()
		due = p.callbacks.take(due)
		p.admitNext()
		p.checkDrained()
		p.mu.Unlock()
		if len(due) == 0 {
			return
		}
		for rest = due; len(rest) > 0; rest = rest[1:] {
			if rest[0].ends != nil {
				p.unblock(rest[0].ends)
			}
			rest[0].run(p.logger)
		}
		clear(due)
	}
}

func (c *callback) run(logger *slog.Logger) {
	panicked := component.Guard(func() {
		if c.done != nil {
			c.done(c.result, c.err)
		} else if c.err != nil {
			logger.Error("a message was not sent", "id", c.result.ID, "error", c.err)
		}
	})
	if panicked != nil {
		logger.Error("a send's callback panicked", "id", c.result.ID, component.Attr(panicked))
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
		(&callback{done: done, result: result, err: err}).run(p.logger)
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
