package template

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/wake"
)

// A scriptedConn answers sends when the test says so.
type scriptedConn struct {
	mq.Conn
	mu       sync.Mutex
	numbers  []driver.Number
	batches  []driver.Batch
	queues   []int
	waiting  []waitingSend
	soon     wake.Calls
	verdicts []mq.Verdict
	// prompt has every send answered as soon as it can be.
	prompt bool
	// eager has it write when it is hurried.
	eager bool
	// mixes is its MixesKeys, and refusal what its Send returns.
	mixes   bool
	refusal error
	// width is the number of queues, if there are several.
	width int
}

type waitingSend struct {
	driver.SendWaiter
	messages int
}

func (c *scriptedConn) Route(context.Context, string) (queues []mq.Queue, _ error) {
	for id := range max(1, c.width) {
		queues = append(queues, mq.Queue{ID: id})
	}
	return queues, nil
}

func (c *scriptedConn) Send(request *driver.SendRequest, done driver.SendWaiter) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refusal != nil {
		return mq.Refused(c.refusal)
	}
	c.batches, c.queues = append(c.batches, driver.Batch{Count: request.Batch.Count, Bytes: bytes.Clone(request.Batch.Bytes)}), append(c.queues, request.Queue.ID)
	if c.numbers, c.waiting = append(c.numbers, request.Number), append(c.waiting, waitingSend{done, request.Batch.Count}); c.prompt {
		go c.answer(nil)
	}
	return nil
}

func (c *scriptedConn) Soon(send func()) {
	if c.soon.Add(send); c.prompt {
		go c.soon.Run()
	}
}

func (c *scriptedConn) Hurry() {
	if c.eager {
		c.soon.Run()
	}
}

func (c *scriptedConn) MixesKeys() bool { return c.mixes }

// perQueue counts the messages that it has been given.
func (c *scriptedConn) perQueue() []int {
	c.soon.Run()
	counts := make([]int, max(1, c.width))
	for i, batch := range c.batches {
		counts[c.queues[i]] += batch.Count
	}
	return counts
}

func (*scriptedConn) WhileUnchecked(ctx context.Context, _ mq.Handle) (context.Context, context.CancelFunc) {
	return context.WithCancel(ctx)
}

func (c *scriptedConn) EndTransaction(_ context.Context, _ string, _ mq.Handle, verdict mq.Verdict) (int64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.verdicts = append(c.verdicts, verdict)
	return -1, nil
}

// answer ends all the sends that wait, with an error or with a receipt.
func (c *scriptedConn) answer(err error) {
	c.soon.Run()
	c.mu.Lock()
	waiting := c.waiting
	c.waiting = nil
	c.mu.Unlock()
	for _, done := range waiting {
		if err != nil {
			done.Sent(nil, err)
		} else {
			receipts := make([]driver.Receipt, done.messages)
			for i := range receipts {
				receipts[i].Handle = mq.Handle(48 + i)
			}
			done.Sent(receipts, nil)
		}
	}
}

func scripted(t *testing.T, test func(t *testing.T, conn *scriptedConn, sender *Template)) {
	synctest.Test(t, func(t *testing.T) {
		conn := new(scriptedConn)
		sender := New(conn, Config{Logger: slog.New(slog.DiscardHandler)})
		test(t, conn, sender)
		conn.answer(nil)
		require.NoError(t, sender.Close(t.Context()))
	})
}

func into(errs chan error) func(Result, error) { return func(_ Result, err error) { errs <- err } }

func TestASendWithoutAnAnswerEndsAtItsDeadline(t *testing.T) {
	scripted(t, func(t *testing.T, conn *scriptedConn, sender *Template) {
		waited := func(ctx context.Context, opts ...Option) time.Duration {
			began := time.Now()
			result, err := sender.Send(ctx, "orders", "x", opts...)
			require.ErrorIs(t, err, mq.ErrOutcomeUnknown)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.NotEmpty(t, result.ID)
			return time.Since(began)
		}
		hour, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		require.Equal(t, time.Second, waited(hour, Timeout(time.Second)))
		require.Equal(t, 30*time.Second, waited(t.Context()))
		require.Equal(t, time.Hour-31*time.Second, waited(hour))

		errs, began := make(chan error, 9), time.Now()
		sender.SendAsync(t.Context(), "orders", "x", into(errs))
		sender.SendAsync(t.Context(), "orders", "x", into(errs), Timeout(time.Second))
		for _, want := range []time.Duration{time.Second, 30 * time.Second} {
			require.ErrorIs(t, <-errs, mq.ErrOutcomeUnknown)
			require.Equal(t, want, time.Since(began))
		}
		conn.answer(nil)
		synctest.Wait()
		require.Empty(t, errs, "done is called once")
	})
}

func TestAFullBufferMakesSendersWaitUntilTheirDeadline(t *testing.T) {
	scripted(t, func(t *testing.T, conn *scriptedConn, sender *Template) {
		for range bufferMessages {
			require.NoError(t, sender.SendOneWay(t.Context(), "orders", "x"))
		}
		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := sender.SendOneWay(brief, "orders", "x")
		require.ErrorIs(t, err, mq.ErrRefused)
		require.ErrorIs(t, err, mq.ErrBusy)
		require.Equal(t, []int{bufferMessages}, conn.perQueue())

		time.AfterFunc(time.Second, func() { conn.answer(nil) })
		require.NoError(t, sender.SendOneWay(t.Context(), "orders", "x"))
	})
}

func TestSendsAreNumberedAndAFailureStartsAnew(t *testing.T) {
	scripted(t, func(t *testing.T, conn *scriptedConn, sender *Template) {
		send := func() { require.NoError(t, sender.SendOneWay(t.Context(), "orders", "x")) }
		send()
		conn.answer(nil)
		send()
		require.Error(t, sender.SendOneWay(t.Context(), "orders", ""))
		send()
		conn.answer(mq.Refused(mq.ErrDiskFull))
		send()

		first, second := conn.numbers[0].Producer, conn.numbers[3].Producer
		require.NotEqual(t, first, second)
		require.Equal(t, []driver.Number{
			{Producer: first}, {Producer: first, Sequence: 1, Oldest: 1}, {Producer: first, Sequence: 2, Oldest: 1}, {Producer: second},
		}, conn.numbers)
	})
}

func TestNothingOvertakesAFailedSendUntilItsSenderKnows(t *testing.T) {
	scripted(t, func(t *testing.T, _ *scriptedConn, sender *Template) {
		slow, errs := make(chan error), make(chan error, 1)
		sender.SendAsync(t.Context(), "orders", "", into(slow)) // holds the callbacks up
		sender.SendAsync(t.Context(), "orders", make([]byte, driver.MaxBodySize+1), into(errs), OrderBy("a"))
		require.ErrorIs(t, sender.SendOneWay(t.Context(), "orders", "x", OrderBy("a")), mq.ErrOutOfOrder)
		require.NoError(t, sender.SendOneWay(t.Context(), "orders", "x", OrderBy("b")))

		require.ErrorIs(t, <-slow, mq.ErrInvalid)
		require.ErrorIs(t, <-errs, mq.ErrTooLarge)
		require.NoError(t, sender.SendOneWay(t.Context(), "orders", "x", OrderBy("a")))
	})
}

func TestAKeyIsBlockedAlsoWhereTheBrokerSparedTheSendBefore(t *testing.T) {
	scripted(t, func(t *testing.T, conn *scriptedConn, sender *Template) {
		slow, errs := make(chan error), make(chan error, 2)
		sender.SendAsync(t.Context(), "elsewhere", "x", into(slow))
		sender.SendAsync(t.Context(), "orders", "spared", into(errs), OrderBy("a"))
		conn.soon.Run()
		sender.SendAsync(t.Context(), "orders", "fails", into(errs), OrderBy("a"))
		conn.soon.Run()
		waiting := conn.waiting
		conn.waiting = nil
		waiting[0].Sent(nil, mq.Refused(mq.ErrUnreachable))
		waiting[1].Sent([]driver.Receipt{{}}, nil)
		require.NoError(t, sender.SendOneWay(t.Context(), "orders", "x", OrderBy("a")))
		waiting[2].Sent(nil, mq.Refused(mq.ErrUnreachable))
		require.ErrorIs(t, sender.SendOneWay(t.Context(), "orders", "x", OrderBy("a")), mq.ErrOutOfOrder)
		require.ErrorIs(t, <-slow, mq.ErrUnreachable)
	})
}

func TestSlowCallbacksHoldSendersUpButMaySendAgain(t *testing.T) {
	scripted(t, func(t *testing.T, conn *scriptedConn, sender *Template) {
		const total = 2 * maxCallbacks
		conn.prompt = true
		var started, echoed atomic.Int64
		release := make(chan struct{})
		var all sync.WaitGroup
		all.Add(total)
		// Callbacks that have been taken up do not count as waiting, so only this one is.
		sender.SendAsync(t.Context(), "orders", "x", func(Result, error) { <-release })
		synctest.Wait()
		go func() {
			for range total {
				sender.SendAsync(t.Context(), "orders", "x", func(Result, error) {
					<-release
					sender.SendAsync(t.Context(), "orders", "again", func(_ Result, err error) {
						defer all.Done()
						if err == nil {
							echoed.Add(1)
						}
					})
				})
				started.Add(1)
			}
		}()
		synctest.Wait()
		require.Less(t, started.Load(), int64(maxCallbacks+2*bufferMessages))

		began := time.Now()
		close(release)
		all.Wait()
		require.EqualValues(t, total, echoed.Load())
		require.Zero(t, time.Since(began), "nobody waited for a timeout")
	})
}

func TestRefusalsDoNotPileUpBehindAStuckCallback(t *testing.T) {
	scripted(t, func(t *testing.T, _ *scriptedConn, sender *Template) {
		const total = 2*maxCallbacks + 100
		stuck, finished := make(chan error), make(chan struct{})
		sender.SendAsync(t.Context(), "orders", "", into(stuck))
		synctest.Wait()
		var started atomic.Int64
		go func() {
			defer close(finished)
			for range total {
				sender.SendAsync(t.Context(), "orders", "", func(Result, error) {})
				started.Add(1)
			}
		}()
		synctest.Wait()
		require.EqualValues(t, 2*maxCallbacks, started.Load())
		require.Error(t, <-stuck)
		<-finished
	})
}

func TestAPanicInACallbackHarmsNoOther(t *testing.T) {
	scripted(t, func(t *testing.T, conn *scriptedConn, sender *Template) {
		errs := make(chan error)
		sender.SendAsync(t.Context(), "orders", "x", func(Result, error) { panic("oops") })
		sender.SendAsync(t.Context(), "orders", "x", func(Result, error) { runtime.Goexit() })
		sender.SendAsync(t.Context(), "orders", "x", into(errs))
		conn.answer(nil)
		require.NoError(t, <-errs)
	})
}

func TestCloseWaitsForPendingSends(t *testing.T) {
	scripted(t, func(t *testing.T, conn *scriptedConn, sender *Template) {
		errs := make(chan error, 1)
		sender.SendAsync(t.Context(), "orders", "x", into(errs))
		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, sender.Close(brief), context.DeadlineExceeded)

		time.AfterFunc(time.Second, func() { conn.answer(nil) })
		require.NoError(t, sender.Close(t.Context()))
		require.Len(t, errs, 1)
	})
}

type payments struct {
	Checker[string] `name:"payments"`
}

func (payments) Check(context.Context, string) (bool, error) { return false, errors.ErrUnsupported }

func TestAHalfMessageThatIsStoredTooLateIsRolledBack(t *testing.T) {
	scripted(t, func(t *testing.T, conn *scriptedConn, sender *Template) {
		require.NoError(t, sender.AddChecker(payments{}))
		_, err := sender.SendInTransaction(t.Context(), "orders", "x", "payments", func(context.Context) error { panic("local must not run") })
		require.ErrorIs(t, err, mq.ErrOutcomeUnknown)
		conn.answer(nil)
		synctest.Wait()
		require.Equal(t, []mq.Verdict{mq.RolledBack}, conn.verdicts)
	})
}

func TestOptionsThatContradictEachOtherAreRefused(t *testing.T) {
	scripted(t, func(t *testing.T, _ *scriptedConn, sender *Template) {
		first := SelectQueue(func(int) int { return 0 })
		for _, opts := range [][]Option{{OrderBy("a"), first}, {first, OrderBy("a")}, {Delay(time.Second), DelayLevel(2)}, {Timeout(0)}} {
			require.ErrorIs(t, sender.SendOneWay(t.Context(), "orders", "x", opts...), mq.ErrInvalid)
		}
	})
}
