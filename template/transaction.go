package template

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/fxmq/fxmq/broker/mq"
)

type rollback struct{ error }

func (r rollback) Unwrap() error { return r.error }

// Rollback marks an error of a transaction's local step as certain: nothing was
// committed, so the message is discarded.
func Rollback(err error) error { return rollback{cmp.Or(err, errors.New("rolled back"))} }

// SendInTransaction sends a message if and only if a local step commits. It
// stores the message hidden, runs local, and then:
//
//   - if local returns nil, delivers the message;
//   - if it returns [Rollback], discards it and returns an [mq.ErrRefused];
//   - after any other error, a panic or a crash, leaves it to the named
//     [Checker], since a commit that reported failure may still have happened.
//     The error is an [mq.ErrOutcomeUnknown], and a panic goes on.
//
// Nothing is checked before local has returned or its context has ended, which it does
// when the broker has been out of reach for some seconds. If the opposite verdict has been
// stored meanwhile, as by an operator, that one stands and the error is an [mq.ErrOverruled].
//
// Until its verdict, the message holds back the later ones with its ordering key.
func (t *Template) SendInTransaction(ctx context.Context, destination string, payload any, checker string,
	local func(context.Context) error, opts ...Option,
) (Result, error) {
	t.pipeline.countTransactions(1)
	defer t.pipeline.countTransactions(-1)
	c := t.newCall(ctx, destination, opts)
	c.request.Checker = checker
	if local == nil {
		c.fail(fmt.Errorf("%w transaction: the local step is nil", mq.ErrInvalid))
	}
	if c.add(payload); c.err == nil {
		c.err = t.checkers.accept(checker, &c.messages[0], t.config.Payloads)
	}
	w := t.pipeline.newWaiter()
	w.storedLate = func(half Result) {
		_, _ = t.endTransaction(ctx, half, mq.RolledBack) // local never ran; failing that, the checker will say so
	}
	if c.await(ctx, w); w.err != nil {
		return w.results[0], w.err
	}
	return t.runLocal(ctx, w.results[0], local)
}

func (t *Template) runLocal(ctx context.Context, half Result, local func(context.Context) error) (result Result, err error) {
	verdict := mq.Undecided
	defer func() { // also after a panic
		result = half
		var stored error
		if result.Offset, stored = t.endTransaction(ctx, half, verdict); stored != nil {
			result.Offset = -1
		}
		switch cause := errors.Join(err, stored); {
		case cause == nil:
		case verdict == mq.RolledBack && stored == nil, verdict == mq.Committed && errors.Is(stored, mq.ErrOverruled):
			err = sendError(half.Topic, mq.Refused(cause))
		default:
			err = sendError(half.Topic, mq.OutcomeUnknown(cause))
		}
	}()
	unchecked, cancel := t.conn.WhileUnchecked(ctx, half.Handle)
	defer cancel()
	if err = local(unchecked); err == nil {
		verdict = mq.Committed
	} else if _, certain := errors.AsType[rollback](err); certain {
		verdict = mq.RolledBack
	}
	return result, err
}

// endTransaction gives a verdict even if the caller's context has ended.
func (t *Template) endTransaction(ctx context.Context, half Result, verdict mq.Verdict) (offset int64, err error) {
	ctx, cancel := t.withTimeout(context.WithoutCancel(ctx))
	defer cancel()
	return t.conn.EndTransaction(ctx, half.ID, half.Handle, verdict)
}
