package listener

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/component"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/loglimit"
	"github.com/fxmq/fxmq/listener/internal/dispatch"
	"github.com/fxmq/fxmq/listener/internal/schedule"
)

var errGoexit = errors.New("the handler ended its goroutine")

// An invoker calls a listener's methods, and tells the broker of failures and
// replies. Only groupRetries changes once its consumer has started.
type invoker struct {
	spec
	handler
	intercepted func(context.Context, *delivery) error // nil without interceptors
	payloads    mq.Payloads
	conn        mq.Conn
	member      driver.Member
	logger      *slog.Logger
	failures    *loglimit.Logger
	// groupRetries is the retry limit that the broker has for the group, or nil.
	groupRetries atomic.Pointer[int]
	// now is the clock by which calls begin.
	now func() time.Duration
	// handling ends when handlers are cancelled, and committing when nothing more is to be stored.
	handling, committing context.Context
}

// takeTurn makes a call, and those that follow it in the worker's turn.
func (v *invoker) takeTurn(q *heldQueue, call *dispatch.Call) {
	var slab deliverySlab
	for more := true; more; more = call.Next() {
		d := slab.take(call.Messages[0].Size(), call.Left())
		d.begin(v, q, call)
		v.invoke(q, call, d)
	}
}

// invoke makes a call and sets its outcome, even if the handler ends the goroutine.
func (v *invoker) invoke(q *heldQueue, call *dispatch.Call, d *delivery) {
	err := errGoexit
	defer func() {
		if d.end(); err != nil || v.replies || d.more.Load() != nil {
			call.Outcome = v.conclude(q, call, d, err)
		}
	}()
	err = v.call(d)
}

// call runs the handler, and then waits for the asynchronous sends that it made.
func (v *invoker) call(d *delivery) (err error) {
	defer component.Recover(&err)
	if v.intercepted != nil {
		err = v.intercepted(d, d)
	} else {
		err = v.handle(d, d)
	}
	if err != nil {
		_ = errors.Is(err, errGoexit) // unwrapping a nil pointer can panic, and here that is caught
		return err
	}
	if err := d.awaitFollowUps(); err != nil {
		return fmt.Errorf("a message that the handler sent was not stored: %w", err)
	}
	return nil
}

// conclude decides what becomes of each message, and tells the broker of those that failed.
func (v *invoker) conclude(q *heldQueue, call *dispatch.Call, d *delivery, err error) (outcome schedule.Outcome) {
	var failed []*failure
	attempts := d.attempts()
	for i := range attempts {
		if cause := d.cause(i, err); cause != nil {
			failed = append(failed, &failure{
				attempt: &attempts[i], index: i, queue: q, cause: cause, reason: fmt.Sprint(cause), retries: d.retries(i), result: schedule.Failed,
			})
		}
	}
	switch {
	case len(failed) == 0:
		if v.replies {
			v.answer(&attempts[0], driver.Reply{Body: d.extras().reply})
		}
		if !d.shortened {
			return outcome
		}
	case v.handling.Err() != nil: // cut short by the stop, which is not the message's fault
	case v.ordered():
		outcome.Error, outcome.Backoff = v.failInOrder(failed)
	default:
		v.failAll(call, d, failed)
	}
	outcome.Results = make([]schedule.Result, len(attempts))
	for _, f := range failed {
		outcome.Results[f.index] = f.result
	}
	return outcome
}

// answer replies to a request.
func (v *invoker) answer(a *attempt, reply driver.Reply) {
	if !v.replies || a.message().ReplyTo == "" {
		return
	}
	if err := v.conn.Reply(v.committing, a.message().ReplyTo, reply); err != nil {
		v.logger.Debug("a reply was not delivered", "id", a.message().ID, "error", err)
	}
}
