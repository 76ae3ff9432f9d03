package behaviour

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/framework"
	"github.com/fxmq/fxmq/listener"
	"github.com/fxmq/fxmq/template"
)

var modes = []string{"concurrent", "orderly", "keyed"}

func (suite) ANewGroupStartsWhereItIsTold(w *world) {
	sender := w.start()
	sender.sendAll("orders", numbered("old", 8), nil)
	time.Sleep(time.Second)
	since := time.Now().Format(time.RFC3339Nano)
	sender.sendAll("orders", numbered("recent", 2), nil)

	last, at, first := w.listen(keys{"group": "last", "from": "last"}, nil), w.listen(keys{"group": "at", "from": since}, nil), w.listen(nil, nil)
	running := w.start(last)
	w.start(at)
	w.start(first)
	sender.send("orders", "new")
	w.Equal([]string{"new"}, last.bodies(1))
	w.ElementsMatch([]string{"recent0", "recent1", "new"}, at.bodies(3))
	first.exactly(11)

	running.stop()
	sender.send("orders", "meanwhile")
	w.start(last)
	w.Equal([]string{"new", "meanwhile"}, last.bodies(2), "stored progress wins")
}

func (suite) SelectorsPickAndTheRestShowsAsFiltered(w *world) {
	tagged := w.listen(keys{"tags": "Aa || C"}, nil)
	a := w.start(tagged)
	selected := w.listen(keys{"group": "large", "sql": "amount > 3 AND NOT region = 'us'"}, nil)
	large := w.start(selected)
	a.sendAll("orders:BB", numbered("same hash as Aa ", 1000), nil)
	passed := a.send("orders:BB", "eu 3.5", template.Header("amount", "3.5"), template.Header("region", "eu"))
	a.send("orders:Aa", "us 9", template.Header("amount", "9"), template.Header("region", "us"))
	a.send("orders", "no region", template.Header("amount", "9"))

	w.Equal([]string{"us 9"}, tagged.bodies(1))
	w.Equal([]string{"eu 3.5"}, selected.bodies(1))
	a.untilCaughtUp("probe")
	large.untilCaughtUp("probe")
	w.Equal(mq.Filtered, w.fate(passed.ID, "billing").State)
	w.Equal(mq.Consumed, w.fate(passed.ID, "large").State)
}

func (suite) TwoSelectorsForOneGroupFailTheStart(w *world) {
	a := w.build(w.listen(keys{"tags": "A"}, nil),
		framework.Set("fxmq.listeners.second", keys{"handler": "probe", "group": "billing", "topic": "orders", "tags": "B"}))
	err := a.fx.Start(w.Context())
	w.ErrorContains(err, `"probe"`)
	w.ErrorContains(err, `"second"`)
}

func (suite) ADisabledListenerJoinsNoGroup(w *world) {
	disabled, enabled := w.listen(keys{"enabled": false}, nil), w.listen(nil, nil)
	sent := w.start(disabled).send("orders", "first")
	fates, err := w.Trace(w.Context(), sent.ID)
	w.NoError(err)
	w.Empty(fates)

	w.start(enabled).sendAll("orders", numbered("m", 19), nil)
	enabled.exactly(20)
	w.Zero(disabled.count())
}

func (suite) ExactlyConcurrencyHandlersRunAtOnce(w *world) {
	for _, concurrency := range []int{1, 20, 3000} {
		held := make(gate)
		p := w.listen(keys{"group": "g" + strconv.Itoa(concurrency), "topic": "single", "from": "last", "concurrency": concurrency}, held.hold)
		a := w.start(p)
		a.sendAll("single", numbered("m", concurrency+50), nil)
		p.exactly(concurrency)
		held.open()
		p.exactly(concurrency + 50)
		a.stop()
	}
}

// countingConn counts the bytes that have been pulled.
type countingConn struct {
	mq.Conn
	messages, bytes atomic.Int64
}

func (c *countingConn) Pull(ctx context.Context, request driver.PullRequest) (driver.PullResult, error) {
	if part := request.Part; part != nil {
		request.Part = func(result driver.PullResult) { part(c.count(result)) }
	}
	result, err := c.Conn.Pull(ctx, request)
	return c.count(result), err
}

func (c *countingConn) count(result driver.PullResult) driver.PullResult {
	for _, m := range result.Messages() {
		c.messages.Add(1)
		c.bytes.Add(int64(len(m.Body)))
	}
	return result
}

func (suite) ASlowListenerHoldsOnlySoMuch(w *world) {
	sender := w.start()
	sender.sendAll("orders", numbered("m", 20_000), nil)
	sender.sendAll("large", slices.Repeat([]string{strings.Repeat("x", 1<<20)}, 64), nil)
	for topic, total := range map[string]int{"orders": 20_000, "large": 64} {
		held, conn := make(gate), &countingConn{Conn: w.Conn}
		p := w.listen(keys{"topic": topic, "concurrency": 2}, held.hold)
		a := w.start(p, framework.UseConn(conn))
		p.exactly(2)
		w.LessOrEqual(conn.messages.Load(), int64(16<<10+2))
		w.LessOrEqual(conn.bytes.Load(), int64(16<<20))
		held.open()
		p.exactly(total)
		a.stop()
	}
}

func (suite) APanicIsRetriedAndThenDeadLettered(w *world) {
	p := w.listen(keys{"retries": 1, "backoff": "10ms"}, func(_ context.Context, body string) error {
		switch body {
		case "m2":
			panic("no such account")
		case "m5":
			runtime.Goexit()
		}
		return nil
	})
	a := w.start(p)
	a.sendAll("orders", numbered("m", 10), nil)
	w.ElementsMatch(append(numbered("m", 10), "m2", "m5"), p.bodies(12))
	reasons := map[string]string{}
	for _, letter := range w.deadLetters("billing", 2) {
		reasons[string(letter.Body)] = letter.LastError
	}
	w.Equal(map[string]string{"m2": "panic: no such account", "m5": "the handler ended its goroutine"}, reasons)
	w.Contains(w.logs.String(), "listening.go", "the panic's stack is logged")
	a.untilCaughtUp("probe")
}

func (suite) TwoRetriesMakeThreeCallsAndOneDeadLetter(w *world) {
	for _, mode := range modes {
		p := w.listen(keys{"group": mode, "topic": mode, "mode": mode, "retries": 2, "backoff": "10ms"}, func(ctx context.Context, _ string) error {
			listener.Current(ctx).Body[0] = '!' // which must not stick
			return errDown
		})
		sent := w.start(p).send(mode+":paid", "body", template.Header("region", "eu"), template.Keys("k"), template.OrderBy("account"))
		for retries, c := range p.exactly(3) {
			w.Equal([]any{sent.ID, mode, retries}, []any{c.ID, c.Topic, c.Retries})
			w.Equal(retries > 0, c.LastError == errDown.Error())
		}
		letter := w.deadLetters(mode, 1)[0]
		w.Equal([]error{errDown, errDown, errDown}, p.failed())
		w.Equal(mq.Message{
			ID: sent.ID, Topic: mode, Tag: "paid", Keys: []string{"k"}, OrderKey: "account", Headers: map[string]string{"region": "eu"},
			Body: []byte("body"), Retries: 2, LastError: errDown.Error(),
			Queue: letter.Queue, Handle: letter.Handle, BornAt: p.seen()[0].BornAt, StoredAt: letter.StoredAt,
		}, letter)
		w.Equal(mq.Fate{Group: mq.Group{Name: mode}, State: mq.Dead, Retries: 2, LastError: errDown.Error()}, w.fate(sent.ID, mode))
	}
}

func (suite) RetriesFollowRocketMQsScheduleAcrossARestart(w *world) {
	w.needVirtualTime()
	p := w.listen(nil, alwaysFail)
	sent := w.start(p).send("orders", "x")
	time.Sleep(25 * time.Minute)
	w.Equal(mq.Retrying, w.fate(sent.ID, "billing").State)
	w.restart()
	w.start(p)
	time.Sleep(5 * time.Hour)

	calls := p.exactly(17)
	var waits []string
	for i := range 16 {
		waits = append(waits, calls[i+1].at.Sub(calls[i].at).String())
	}
	w.Equal("10s 30s 1m0s 2m0s 3m0s 4m0s 5m0s 6m0s 7m0s 8m0s 9m0s 10m0s 20m0s 30m0s 1h0m0s 2h0m0s", strings.Join(waits, " "))
	w.Equal(16, w.deadLetters("billing", 1)[0].Retries)
}

func (suite) RejectAndRetryAfterOverrideTheSchedule(w *world) {
	for _, mode := range modes {
		p := w.listen(keys{"group": mode, "topic": mode, "mode": mode}, func(ctx context.Context, _ string) error {
			if listener.Current(ctx).Retries == 0 {
				return listener.RetryAfter(2*moment, errDown)
			}
			return errors.Join(errors.New("wrapped"), listener.Reject(errors.New("no such account")))
		})
		w.start(p).send(mode, "x")
		calls := p.exactly(2)
		w.WithinRange(calls[1].at, calls[0].at.Add(2*moment), calls[0].at.Add(2*moment+w.lateness()))
		w.Contains(w.deadLetters(mode, 1)[0].LastError, "no such account")
	}
}

func (suite) ABadPayloadIsDeadLetteredAtOnce(w *world) {
	p := listenFor[*order](w, nil, nil)
	a := w.start(p)
	bad := []string{"not json", `{"cents":1}`, "null"}
	a.sendAll("orders", bad, nil)
	letters := w.deadLetters("billing", 3)
	w.ElementsMatch(bad, bodiesOf(letters))
	for _, letter := range letters {
		w.Zero(letter.Retries)
		w.Contains(letter.LastError, map[string]string{bad[0]: "invalid character", bad[1]: "required", bad[2]: "nil"}[string(letter.Body)])
	}
	w.Zero(p.count())
	w.Len(p.failed(), 3)
	w.ErrorIs(p.failed()[0], mq.ErrPayload)
}

func (suite) ABadPayloadHoldsItsPlaceInAnOrderedMode(w *world) {
	p := listenFor[order](w, keys{"topic": "single", "mode": "orderly"}, nil)
	a := w.start(p)
	bad := a.send("single", "not json")
	a.send("single", order{"1", 1})
	w.until("it has been retried", func() bool { return len(p.failed()) > 1 })
	w.Zero(p.count())
	w.Empty(w.stored("%DLQ%billing"))
	w.Regexp("level=ERROR .*blocks.* id="+bad.ID, w.logs.String())
}

func (suite) AListenerTakesDeadLettersAndNeverDropsThem(w *world) {
	sent := w.start(w.listen(keys{"retries": 1, "backoff": "1ms"}, alwaysFail)).send("orders", "x")
	var calls atomic.Int64
	p := w.listen(keys{"group": "support", "topic": "%DLQ%billing", "backoff": "1ms"}, func(context.Context, string) error {
		if calls.Add(1) <= 20 {
			return errors.New("the ticket system is down")
		}
		return nil
	})
	w.start(p)
	first := p.exactly(21)[0]
	w.Equal([]any{sent.ID, "orders", errDown.Error()}, []any{first.ID, first.Topic, first.LastError})
	w.Empty(w.stored("%DLQ%support"))
}

func (suite) AGroupThatRejectsItsOwnDeadLettersDoesNotSpin(w *world) {
	p := w.listen(nil, func(context.Context, string) error { return listener.Reject(errDown) })
	w.start(p, framework.Set("fxmq.listeners.own", keys{"handler": "probe", "group": "billing", "topic": "%DLQ%billing"})).send("orders", "x")
	p.exactly(2)
	w.deadLetters("billing", 1)
}

func (suite) AHandlersContextEndsAtItsTimeout(w *world) {
	w.start(w.listen(keys{"timeout": moment, "retries": 0}, make(gate).hold)).send("orders", "x")
	w.Equal(context.DeadlineExceeded.Error(), w.deadLetters("billing", 1)[0].LastError)
}

func (suite) AHandlerThatNeverReturnsIsLogged(w *world) {
	held := make(gate)
	defer held.open()
	p := w.listen(keys{"timeout": moment}, func(context.Context, string) error { <-held; return nil })
	sent := w.start(p).send("orders", "x")
	w.untilLogged("a handler has not returned")
	w.Contains(w.logs.String(), "id="+sent.ID)
}

func (suite) AMessageIsRetriedIfWhatItsHandlerSentFails(w *world) {
	var a *app
	p := w.listen(keys{"backoff": "10ms"}, func(ctx context.Context, _ string) error {
		to := "receipts"
		if listener.Current(ctx).Retries == 0 {
			to = "not a topic"
		}
		a.SendAsync(ctx, "receipts", "first", func(template.Result, error) { a.SendAsync(ctx, to, "second", nil) })
		return nil
	})
	a = w.start(p)
	a.send("orders", "x")
	w.Contains(p.exactly(2)[1].LastError, "not a topic")
	w.ElementsMatch([]string{"first", "first", "second"}, w.untilStored("receipts", 3))
}

func (suite) ARateSpacesDeliveriesEvenly(w *world) {
	p := w.listen(keys{"rate": 100}, nil)
	a := w.start(p)
	time.Sleep(time.Second) // which earns no burst
	began := time.Now()
	a.sendAll("orders", numbered("m", 101), nil)
	calls := p.exactly(101)
	if w.backend.Virtual { // a busy machine only ever makes it slower
		w.Equal(time.Second, calls[100].at.Sub(calls[0].at))
	}
	for i, c := range calls {
		w.GreaterOrEqual(c.at.Sub(began), time.Duration(i)*10*time.Millisecond)
	}
}

func (suite) APausedListenerStartsNoHandlers(w *world) {
	p := w.listen(nil, nil)
	a := w.start(p)
	w.NoError(a.registry.Pause("probe"))
	w.True(a.registry.Listeners()[0].Paused)
	sent := a.send("orders", "x")
	a.sendAll("orders", numbered("m", 9999), nil)
	p.exactly(0)
	lag, err := a.registry.Lag(w.Context(), "probe")
	w.NoError(err)
	w.EqualValues(10_000, lag)
	w.Equal(mq.Waiting, w.fate(sent.ID, "billing").State)

	w.NoError(a.registry.Resume("probe"))
	p.exactly(10_000)
	w.ErrorIs(a.registry.Pause("nobody"), mq.ErrNotFound)
}
