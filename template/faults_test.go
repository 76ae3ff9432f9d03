package template

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// answerFirst fails only the send that has waited longest.
func (c *scriptedConn) answerFirst(err error) {
	c.mu.Lock()
	first := c.waiting[0]
	c.waiting = c.waiting[1:]
	c.mu.Unlock()
	first.Sent(nil, err)
}

func TestNothingOvertakesASendThatAnotherKeysFailureDooms(t *testing.T) {
	scripted(t, func(t *testing.T, conn *scriptedConn, sender *Template) {
		errs := make(chan error, 1)
		require.NoError(t, sender.SendOneWay(t.Context(), "orders", "x", OrderBy("a")))
		sender.SendAsync(t.Context(), "orders", "first", into(errs), OrderBy("b"))
		conn.answerFirst(mq.Refused(mq.ErrDiskFull))
		synctest.Wait()
		require.ErrorIs(t, sender.SendOneWay(t.Context(), "orders", "second", OrderBy("b")), mq.ErrOutOfOrder)

		conn.answer(mq.Refused(mq.ErrOutOfOrder))
		require.ErrorIs(t, <-errs, mq.ErrOutOfOrder)
		require.NoError(t, sender.SendOneWay(t.Context(), "orders", "first", OrderBy("b")))
	})
}

func TestCallbacksThatResendAfterALostConnectionKeepTheOrder(t *testing.T) {
	scripted(t, func(t *testing.T, conn *scriptedConn, sender *Template) {
		slow, resent := make(chan error), make(chan error, 3)
		sender.SendAsync(t.Context(), "orders", "", into(slow)) // holds the callbacks up
		for range cap(resent) {
			sender.SendAsync(t.Context(), "orders", "x", func(Result, error) {
				resent <- sender.SendOneWay(t.Context(), "orders", "x", OrderBy("a"))
			}, OrderBy("a"))
		}
		conn.answer(mq.OutcomeUnknown(errors.New("connection lost")))
		require.ErrorIs(t, <-slow, mq.ErrInvalid)
		require.Equal(t, []error{nil, nil, nil}, []error{<-resent, <-resent, <-resent})
	})
}

type afterSend func(Result, error)

func (after afterSend) InterceptSend(context.Context, *mq.Message) (func(Result, error), error) {
	return after, nil
}

func TestAnInterceptorThatPanicsAfterwardsHidesNoOutcome(t *testing.T) {
	scripted(t, func(t *testing.T, conn *scriptedConn, sender *Template) {
		conn.prompt = true
		require.NoError(t, sender.AddChecker(payments{}))
		sender.Use(afterSend(func(Result, error) { panic("oops") }))
		errs := make(chan error, 1)
		sender.SendAsync(t.Context(), "orders", "x", into(errs))
		synctest.Wait()
		require.Len(t, errs, 1)

		_, err := sender.SendInTransaction(t.Context(), "orders", "x", "payments", func(context.Context) error { return nil })
		require.NoError(t, err)
	})
}

func TestASendThatPanicsIsNoFollowUpToWaitFor(t *testing.T) {
	scripted(t, func(t *testing.T, _ *scriptedConn, sender *Template) {
		followUps := new(driver.FollowUps)
		ctx := context.WithValue(t.Context(), driver.FollowUpsKey{}, followUps)
		require.Panics(t, func() { sender.SendAsync(ctx, "orders", "x", nil, SelectQueue(func(int) int { panic("oops") })) })
		waited := make(chan error, 1)
		go func() { waited <- followUps.Wait() }()
		synctest.Wait()
		defer followUps.End(nil)
		require.Len(t, waited, 1)
	})
}

func TestCloseWaitsForATransactionsVerdict(t *testing.T) {
	scripted(t, func(t *testing.T, conn *scriptedConn, sender *Template) {
		conn.prompt = true
		require.NoError(t, sender.AddChecker(payments{}))
		go sender.SendInTransaction(t.Context(), "orders", "x", "payments", func(context.Context) error { //nolint:errcheck // the verdict tells
			time.Sleep(time.Second)
			return nil
		})
		defer time.Sleep(time.Minute)
		synctest.Wait()
		require.NoError(t, sender.Close(t.Context()))
		require.Equal(t, []mq.Verdict{mq.Committed}, conn.verdicts)
	})
}

// A repliedConn has every reply before the request is stored.
type repliedConn struct{ scriptedConn }

func (*repliedConn) AwaitReply(_ string, receive func(driver.Reply)) func() {
	receive(driver.Reply{Body: []byte("pong")})
	return func() {}
}

func TestAReplyThatHasArrivedBeatsClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 20 {
			conn, errs := new(repliedConn), make(chan error)
			sender := New(conn, Config{})
			go func() { errs <- sender.Request(t.Context(), "orders", "ping", new(string)) }()
			synctest.Wait()
			go sender.Close(t.Context()) //nolint:errcheck // it has no deadline
			synctest.Wait()
			conn.answer(nil)
			require.NoError(t, <-errs)
		}
	})
}

// A forgetfulConn has to ask a slow broker for every route.
type forgetfulConn struct {
	scriptedConn
	takes time.Duration
}

func (c *forgetfulConn) Route(ctx context.Context, _ string) ([]mq.Queue, error) {
	select {
	case <-time.After(c.takes):
		return []mq.Queue{{}}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func TestASlowRouteIsBoundedLikeTheSend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := &forgetfulConn{scriptedConn: scriptedConn{prompt: true}, takes: time.Second}
		sender := New(conn, Config{Logger: slog.New(slog.DiscardHandler)})
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		for range 2 {
			require.NoError(t, sender.SendOneWay(ended, "orders", "x"))
		}

		conn.takes = time.Hour
		began := time.Now()
		_, err := sender.Send(t.Context(), "orders", "x")
		require.ErrorIs(t, err, mq.ErrRefused)
		require.Equal(t, 30*time.Second, time.Since(began))
	})
}

type bodyKeeper struct{ kept [][]byte }

func (k *bodyKeeper) InterceptSend(_ context.Context, m *mq.Message) (func(Result, error), error) {
	k.kept = append(k.kept, m.Body)
	return nil, nil
}

func TestABodyThatAnInterceptorKeepsStaysAsItWas(t *testing.T) {
	scripted(t, func(t *testing.T, conn *scriptedConn, sender *Template) {
		conn.prompt = true
		keeper := new(bodyKeeper)
		sender.Use(keeper)
		for _, payload := range []any{"one", []int{2}, "six"} {
			require.NoError(t, sender.SendOneWay(t.Context(), "orders", payload))
		}
		require.Equal(t, [][]byte{[]byte("one"), []byte("[2]"), []byte("six")}, keeper.kept)
	})
}

type rekeyer struct{}

func (rekeyer) InterceptSend(_ context.Context, m *mq.Message) (func(Result, error), error) {
	m.OrderKey = "another"
	return nil, nil
}

func TestAnInterceptorCannotChangeTheOrderingKey(t *testing.T) {
	scripted(t, func(t *testing.T, conn *scriptedConn, sender *Template) {
		conn.prompt = true
		sender.Use(rekeyer{})
		_, err := sender.Send(t.Context(), "orders", "x", OrderBy("7"))
		require.ErrorIs(t, err, mq.ErrInvalid)
		require.ErrorContains(t, err, "ordering key")
		_, err = sender.Send(t.Context(), "orders", "x", OrderBy("another"))
		require.NoError(t, err)
	})
}
