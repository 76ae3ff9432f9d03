package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/fx"

	"github.com/fxmq/fxmq/broker"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/wake"
	"github.com/fxmq/fxmq/framework"
	"github.com/fxmq/fxmq/listener"
	"github.com/fxmq/fxmq/template"
)

const topic = "bench"

// A sink is a tagged listener that calls a function.
type sink[T any] struct {
	listener.Of[T] `name:"sink" group:"bench" topic:"bench"`
	handle         func(context.Context, T) error
}

func (s *sink[T]) OnMessage(ctx context.Context, payload T) error { return s.handle(ctx, payload) }

func listen[T any](handle func(context.Context, T) error) fx.Option {
	return framework.Components(func() *sink[T] { return &sink[T]{handle: handle} })
}

// An app is a running fx app with fxmq in it.
type app struct {
	*template.Template
	body     body
	payload  any
	fx       *fx.App
	registry *listener.Registry
	broker   *broker.Broker
}

// settings are configuration keys below fxmq, with their values.
type settings map[string]any

func startApp(t trial, set settings, options ...fx.Option) (*app, error) {
	a := &app{body: t.body, payload: t.body.payload()}
	module := []framework.Option{framework.Set("fxmq.store.dir", t.dir)}
	if t.server != "" {
		module[0] = framework.Set("fxmq.name-server", t.server)
	}
	for _, each := range []settings{t.settings, set} {
		for key, value := range each {
			module = append(module, framework.Set("fxmq."+key, value))
		}
	}
	var conn mq.Conn
	a.fx = fx.New(fx.NopLogger, framework.Module(module...), fx.Options(options...), fx.Populate(&a.Template, &a.registry, &conn))
	if err := a.fx.Start(context.Background()); err != nil {
		return nil, err
	}
	a.broker, _ = conn.(*broker.Broker)
	return a, nil
}

// fxmqSystem runs one app to send, and another on the same directory to drain.
type fxmqSystem struct {
	*app
	trial trial
}

func openFxmq(t trial) (system, error) {
	a, err := startApp(t, nil)
	return &fxmqSystem{a, t}, err
}

func (s *fxmqSystem) send() error {
	_, err := s.Send(context.Background(), topic, s.payload)
	return err
}

func (s *fxmqSystem) sendAsync(more func(sent int) bool) (int, error) {
	return s.flood(more, func(_ int, done func(template.Result, error)) {
		s.SendAsync(context.Background(), topic, s.payload, done)
	})
}

// flood makes asynchronous sends while more says so, and waits for them all. The peers'
// clients keep to the window themselves, so here that is made to cost as little as it can.
func (a *app) flood(more func(sent int) bool, send func(n int, done func(template.Result, error))) (sent int, failure error) {
	var ended atomic.Int64
	changed, seen := make(chan struct{}, 1), 0
	done := func(_ template.Result, err error) {
		if err != nil {
			failure = err
		}
		ended.Add(1)
		wake.One(changed)
	}
	awaitEnded := func(n int) {
		for seen < n {
			if seen = int(ended.Load()); seen < n {
				<-changed
			}
		}
	}
	for ; more(sent); sent++ {
		if a.body.window > 0 {
			awaitEnded(sent + 1 - a.body.window)
		}
		send(sent, done)
	}
	awaitEnded(sent)
	return sent, failure
}

func (s *fxmqSystem) prepareDrain(count *arrivals) (func() error, error) {
	if err := s.close(); err != nil {
		return nil, err
	}
	sink := listen(func(_ context.Context, body []byte) error { return count.add(len(body) == len(s.body.bytes)) })
	if s.body.order != nil {
		sink = listen(func(_ context.Context, o order) error { return count.add(o.ID == s.body.order.ID) })
	}
	return func() (err error) { // listeners begin with the app
		if s.app, err = startApp(s.trial, nil, sink); err != nil {
			return err
		}
		return errors.Join(count.wait(), s.awaitCommits())
	}, nil
}

// awaitCommits returns once the broker has stored that the listener has finished everything.
func (a *app) awaitCommits() error {
	for ; ; time.Sleep(time.Millisecond) {
		if lag, err := a.registry.Lag(context.Background(), "sink"); lag == 0 || err != nil {
			return err
		}
	}
}

func (a *app) close() error { return a.fx.Stop(context.Background()) }

// arrivals counts the messages that a consumer has seen.
type arrivals struct {
	expected int
	// first is when the first one came. It may be read once all have.
	first time.Time
	left  atomic.Int64
	wrong atomic.Int64
	all   chan struct{}
}

func newArrivals(n int) *arrivals {
	a := &arrivals{expected: n, all: make(chan struct{})}
	a.left.Store(int64(n))
	return a
}

func (a *arrivals) add(right bool) error {
	if !right {
		a.wrong.Add(1)
	}
	left := a.left.Add(-1)
	if left == int64(a.expected-1) {
		a.first = time.Now()
	}
	if left == 0 {
		close(a.all)
	}
	return nil
}

func (a *arrivals) wait() error {
	select {
	case <-a.all:
	case <-time.After(patience):
	}
	if left, wrong := a.left.Load(), a.wrong.Load(); left != 0 || wrong != 0 {
		return fmt.Errorf("%d messages did not arrive, and %d were wrong", left, wrong)
	}
	return nil
}
