package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"

	"go.uber.org/fx"

	"github.com/fxmq/fxmq/listener"
	"github.com/fxmq/fxmq/template"
)

// A shape is an unusual way to spread messages over topics and listeners. A zero count is one.
type shape struct {
	name     string
	messages int
	// Of the topics that are sent to in turn, so many have listeners, each of which has so many groups.
	topics, heard, groups int
	queues                int
	options               []template.Option
	// selector and its value pick one message in a thousand.
	selector, value string
}

func wideRows() []row {
	var laden []template.Option
	for i := range 20 {
		laden = append(laden, template.Header(fmt.Sprint("header-", i), "some value"))
	}
	laden = append(laden, template.Keys("a", "b", "c", "d", "e", "f", "g", "h", "i", "j"))
	var live, backlog []contender
	for _, s := range []shape{
		{name: "one topic and group", messages: 500_000},
		{name: "20 headers and 10 keys", messages: 100_000, options: laden},
		{name: "1,000 queues", messages: 500_000, queues: 1000},
		{name: "1,000 topics", messages: 500_000, topics: 1000, heard: 1000},
		{name: "20 topics", messages: 500_000, topics: 20, heard: 20},
		{name: "one of 20 topics", messages: 500_000, topics: 20},
		{name: "100 groups", messages: 100_000, groups: 100},
		{name: "a tag, 1 in 1,000 matching", messages: 500_000, selector: "tags", value: "t0"},
		{name: "SQL, 1 in 1,000 matching", messages: 500_000, selector: "sql", value: "amount < 1"},
	} {
		live, backlog = append(live, contender{s.name, s.live}), append(backlog, contender{s.name, s.backlog})
	}
	backlog = append(backlog, contender{"beside 64 senders", besideSenders})
	return []row{
		{"wide-live", "messages sent while listeners keep up", []string{"128B", "1KiB"}, live, nil},
		{"wide-backlog", "messages of a backlog, handled or passed over", []string{"128B", "1KiB"}, backlog, nil},
		{"wide-large", "large bodies", []string{"1MiB"}, []contender{
			{"asynchronous sends", on(openFxmq, asyncSends)},
			{"draining", on(openFxmq, drain)},
			{"asynchronous sends over TCP", withFxmq(on(openFxmq, asyncSends))},
			{"draining over TCP", withFxmq(on(openFxmq, drain))},
		}, nil},
	}
}

func (s shape) settings() settings {
	return settings{"topics." + topic + "0.queues": cmp.Or(s.queues, 4)}
}

// deliveries counts the messages that the listeners would get if they had no selector.
func (s shape) deliveries() int {
	return s.messages / max(1, s.topics) * max(1, s.heard) * max(1, s.groups)
}

func (s shape) send(a *app) error {
	_, err := a.flood(upTo(s.messages), func(n int, done func(template.Result, error)) {
		destination, options := topic+strconv.Itoa(n%max(1, s.topics)), s.options
		if amount := strconv.Itoa(n % 1000); s.selector != "" {
			destination, options = destination+":t"+amount, []template.Option{template.Header("amount", amount)}
		}
		a.SendAsync(context.Background(), destination, a.payload, done, options...)
	})
	return err
}

// listen starts an app with the shape's listeners.
func (s shape) listen(t trial) (*app, *arrivals, error) {
	count := newArrivals(s.deliveries())
	if s.selector != "" {
		count = newArrivals(s.deliveries() / 1000)
	}
	handler := &sink[[]byte]{handle: func(_ context.Context, body []byte) error { return count.add(t.body.matches(body)) }}
	a, err := startApp(t, s.settings(), fx.Invoke(func(r *listener.Registry) (err error) {
		for i := range max(1, s.heard) * max(1, s.groups) {
			name := fmt.Sprint("sink", i)
			set := listener.Settings{"name": {Text: name}, "group": {Text: name}, "topic": {Text: fmt.Sprint(topic, i%max(1, s.heard))}}
			if s.selector != "" {
				set[s.selector] = listener.Setting{Text: s.value}
			}
			err = errors.Join(err, r.Subscribe(handler, set))
		}
		return err
	}))
	return a, count, err
}

func (s shape) live(t trial) (figures, error) {
	a, count, err := s.listen(t)
	if err != nil {
		return nil, err
	}
	_, rate, err := timed(func() (int, error) { return s.messages, errors.Join(s.send(a), count.wait()) })
	return rate, errors.Join(err, a.close())
}

func (s shape) fill(t trial) (figures, error) {
	a, err := startApp(t, s.settings())
	if err != nil {
		return nil, err
	}
	err = errors.Join(s.send(a), a.close())
	return figures{{peakMiB(), " MiB peak to fill"}}, err
}

// drain has a child fill the store, so that each peak of memory is that of one broker.
func (s shape) drain(t trial, beside func(*app, *arrivals) error) (figures, error) {
	if *filling {
		return s.fill(t)
	}
	filled, err := fillInChild(t)
	if err != nil {
		return nil, err
	}
	var a *app
	_, rate, err := timed(func() (_ int, err error) {
		var count *arrivals
		if a, count, err = s.listen(t); err != nil {
			return 0, err
		}
		return s.deliveries(), beside(a, count)
	})
	if err != nil {
		return nil, err
	}
	return append(rate, filled[0], figure{peakMiB(), " MiB peak to drain"}), a.close()
}

func (s shape) backlog(t trial) (figures, error) {
	return s.drain(t, func(_ *app, count *arrivals) error { return count.wait() })
}

// besideSenders drains a backlog while another topic is sent to.
func besideSenders(t trial) (figures, error) {
	var sent atomic.Int64
	s := shape{messages: 1_000_000}
	result, err := s.drain(t, func(a *app, count *arrivals) error {
		_, err := together(64, func(int) bool { return count.left.Load() > 0 }, func() error {
			sent.Add(1)
			_, err := a.Send(context.Background(), "other", a.payload)
			return err
		})
		return errors.Join(err, count.wait())
	})
	if err != nil || *filling {
		return result, err
	}
	return append(result, figure{float64(sent.Load()) * result[0].Value / float64(s.messages), "/s sent meanwhile"}), nil
}
