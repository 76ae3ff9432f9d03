package behaviour

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/framework"
	"github.com/fxmq/fxmq/listener"
)

func queuesOf(calls []call) []int {
	queues := map[int]bool{}
	for _, c := range calls {
		queues[c.Queue.ID] = true
	}
	return slices.Sorted(maps.Keys(queues))
}

func (suite) MembersShareTheQueuesByTheirAllocation(w *world) {
	for allocation, want := range map[string][][]int{"average": {{0, 1}, {2, 3}}, "circle": {{0, 2}, {1, 3}}} {
		set := keys{"topic": allocation, "allocation": allocation}
		one, other := w.listen(set, nil), w.listen(set, nil)
		first, second := &holder{Conn: w.Conn}, &holder{Conn: w.Conn}
		w.start(one, framework.UseConn(first))
		sender := w.start(other, framework.UseConn(second))
		w.until("they have shared the queues", func() bool { return first.holds(2) && second.holds(2) })
		sender.sendAll(allocation, numbered("m", 100), nil)
		w.ElementsMatch(want, [][]int{queuesOf(one.exactly(50)), queuesOf(other.exactly(50))})
	}
}

// lastTakesAll is a listener with an allocation of its own.
type lastTakesAll struct{ probeListener[string] }

func (*lastTakesAll) Allocate(client string, clients []string, queues []mq.Queue) []mq.Queue {
	if client == clients[len(clients)-1] {
		return queues
	}
	return nil
}

func (suite) AListenerMayBringItsOwnAllocation(w *world) {
	probes := []*probe{newProbe(w, nil), newProbe(w, nil)}
	var last *holder
	for _, p := range probes {
		p.option = framework.Components(func() *lastTakesAll { return &lastTakesAll{probeListener[string]{probe: p}} })
		conn := &holder{Conn: w.Conn}
		if w.start(p, framework.UseConn(conn)); last == nil || conn.client > last.client {
			last = conn
		}
	}
	w.until("the last has all the queues", func() bool { return last.holds(4) })
	sender := w.start()
	sender.sendAll("orders", numbered("m", 20), nil)
	w.apps[0].untilCaughtUp("probe")
	w.ElementsMatch([]int{0, 20}, []int{probes[0].count(), probes[1].count()})
}

func (suite) ARebalanceRepeatsNothing(w *world) {
	p := w.listen(nil, func(context.Context, string) error { time.Sleep(time.Millisecond); return nil })
	sender, bodies := w.start(), numbered("m", 3000)
	sender.sendAll("orders", bodies, nil)
	for range 10 {
		leaving := w.start(p)
		w.start(p)
		time.Sleep(5 * time.Millisecond)
		leaving.stop()
	}
	got := p.bodies(len(bodies))
	w.Equal(slices.Sorted(slices.Values(bodies)), slices.Sorted(slices.Values(got)))
}

func (suite) MembersMayListenToDifferentTopics(w *world) {
	set := func(topic string) keys { return keys{"topic": topic, "backoff": "10ms"} }
	orders, refunds := w.listen(set("orders"), failTimes("order0", 2)), w.listen(set("refunds"), failTimes("refund0", 1))
	w.start(orders).sendAll("refunds", numbered("refund", 8), nil)
	w.start(refunds).sendAll("orders", numbered("order", 8), nil)
	w.ElementsMatch(append(numbered("order", 8), "order0", "order0"), orders.bodies(10))
	w.ElementsMatch(append(numbered("refund", 8), "refund0"), refunds.bodies(9))
}

func (suite) EveryBroadcastingInstanceHasItsOwnProgressAndRetries(w *world) {
	set := keys{"model": "broadcasting", "retries": 1, "backoff": "10ms"}
	sender := w.start()
	sender.send("orders", "before")
	sound, failing := w.listen(set, nil), w.listen(set, failTimes("m3", 2))
	w.start(sound)
	w.start(failing, framework.Set("fxmq.instance", "tokyo"))
	sender.sendAll("orders", numbered("m", 10), nil)

	w.ElementsMatch(numbered("m", 10), sound.bodies(10))
	w.ElementsMatch(append(numbered("m", 10), "m3"), failing.bodies(11))
	w.Equal(map[string]string{driver.InstanceHeader: "tokyo"}, w.deadLetters("billing", 1)[0].Headers)
}

func (suite) OnlyABroadcastingInstanceWithAnIdentityResumes(w *world) {
	set, identity := keys{"model": "broadcasting", "backoff": 2 * w.slack()}, framework.Set("fxmq.instance", "tokyo")
	named, nameless := w.listen(set, nil), w.listen(set, alwaysFail)
	w.start(named, identity)
	w.start(nameless).send("orders", "first")
	named.await(1)
	nameless.await(1)
	w.restart()
	logged := len(w.logs.String())
	missed := w.start().send("orders", "meanwhile")
	fates, err := w.Trace(w.Context(), missed.ID)
	w.NoError(err)
	w.Equal([]mq.Fate{{Group: mq.Group{Name: "billing", Instance: "tokyo"}, State: mq.Waiting}}, fates)

	w.start(named, identity)
	w.start(nameless)
	time.Sleep(2 * w.slack()) // for the forgotten instance's retry
	w.Equal([]string{"first", "meanwhile"}, named.bodies(2))
	nameless.exactly(1)
	w.NotContains(w.logs.String()[logged:], "level=ERROR")
}

func (w *world) puller(config listener.PullConfig) *listener.Puller {
	config.Group, config.Logger = "reports", w.config.Logger
	p, err := listener.NewPuller(w.Context(), w.Conn, config)
	w.NoError(err)
	return p
}

// poll waits for exactly n messages.
func (w *world) poll(p *listener.Puller, n int) (messages []mq.Message) {
	w.Helper()
	for wait := patience; ; {
		if len(messages) >= n {
			wait = moment
		}
		ctx, cancel := context.WithTimeout(w.Context(), wait)
		batch, err := p.Poll(ctx)
		if cancel(); err != nil {
			w.ErrorIs(err, context.DeadlineExceeded)
			w.Len(messages, n)
			return messages
		}
		messages = append(messages, batch...)
	}
}

func (suite) APullerGetsAgainWhatItDidNotCommit(w *world) {
	sender, config := w.start(), listener.PullConfig{Topic: "orders", Selector: mq.Selector{Tags: "A"}, Batch: 7}
	p := w.puller(config)
	sender.sendAll("orders:A", numbered("committed", 100), nil)
	sender.sendAll("orders:B", numbered("filtered", 10), nil)
	w.ElementsMatch(numbered("committed", 100), bodiesOf(w.poll(p, 100)))
	w.NoError(p.Commit(w.Context()))
	sender.sendAll("orders:A", numbered("polled", 10), nil)
	w.poll(p, 10)
	w.NoError(p.Close(w.Context()))
	_, err := p.Poll(w.Context())
	w.ErrorIs(err, mq.ErrClosed)

	p = w.puller(config)
	defer p.Close(w.Context()) //nolint:errcheck // checked above
	w.ElementsMatch(numbered("polled", 10), bodiesOf(w.poll(p, 10)))
}

func (suite) APullerSeeksByOffsetAndByTime(w *world) {
	sender := w.start()
	queue := sender.send("single", "m0").Queue
	sender.send("single", "m1")
	time.Sleep(time.Second)
	since := time.Now()
	sender.send("single", "m2")
	p := w.puller(listener.PullConfig{Topic: "single"})
	w.poll(p, 3)
	w.NoError(p.Commit(w.Context()))

	w.NoError(p.SeekTime(w.Context(), queue, since))
	w.Equal([]string{"m2"}, bodiesOf(w.poll(p, 1)))
	w.ErrorIs(p.Seek(w.Context(), queue, 4), mq.ErrInvalid)
	w.NoError(p.Seek(w.Context(), queue, 1))
	w.NoError(p.Close(w.Context()))
	p = w.puller(listener.PullConfig{Topic: "single"})
	w.Equal([]string{"m1", "m2"}, bodiesOf(w.poll(p, 2)))
	w.NoError(p.Close(w.Context()))
}

func (suite) PullersSubscribeOrAreAssigned(w *world) {
	w.start().sendAll("orders", numbered("m", 40), nil)
	assigned := w.puller(listener.PullConfig{Topic: "orders", Queues: []int{3}})
	got := w.poll(assigned, 10)
	w.False(slices.ContainsFunc(got, func(m mq.Message) bool { return m.Queue.ID != 3 }))
	w.NoError(assigned.Close(w.Context()))

	one := w.puller(listener.PullConfig{Topic: "orders"})
	w.poll(one, 40)
	other := w.puller(listener.PullConfig{Topic: "orders"})
	w.poll(other, 20)
	w.ErrorIs(one.Commit(w.Context()), mq.ErrFenced)
	w.NoError(one.Close(w.Context()))
	w.poll(other, 0) // the queues that it kept were committed
	w.NoError(other.Close(w.Context()))
}

// Beyond 16 queues, a listener waits for messages in another way.
func (suite) ManyQueuesGoOnThroughRebalancesAndAPause(w *world) {
	w.operator() // or else it is skipped
	w.resize(80)
	api := w.operator()
	bodies, ledger := numbered("", 1200), newLedger(97)
	p := w.listen(keys{"mode": "keyed", "backoff": "20ms"}, ledger.handle)
	staying := w.start(p)
	for part := range slices.Chunk(bodies[:900], 300) {
		leaving := w.start(p)
		staying.sendAll("orders", part, byAccount(100))
		leaving.stop()
	}
	staying.untilCaughtUp("probe")

	w.NoError(api.PauseGroup(w.Context(), billingPause))
	w.untilUnheld("billing")
	calls := p.count()
	staying.sendAll("orders", bodies[900:], byAccount(100))
	p.exactly(calls)
	w.NoError(api.ResumeGroup(w.Context(), billingPause))
	ledger.check(w, len(bodies))
}
