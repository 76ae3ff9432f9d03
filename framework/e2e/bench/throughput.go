package main

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// patience is how long a consumer waits for all its messages.
const patience = 3 * time.Minute

// A sender is a client of a broker with one topic, as its users call it.
type sender interface {
	send() error
	// sendAsync sends while more says so, and returns once all are acknowledged.
	sendAsync(more func(sent int) bool) (sent int, err error)
	close() error
}

// A system is what the workloads need of a broker.
type system interface {
	sender
	// prepareDrain returns a function that consumes and acknowledges the topic,
	// and fails unless it has exactly the whole messages that count expects.
	prepareDrain(count *arrivals) (func() error, error)
}

// A peer is another broker's Go client.
type peer interface {
	sender
	// consume handles and acknowledges n messages.
	consume(n int, handle func(body []byte)) error
}

type peerSystem struct {
	peer
	body body
}

func asSystem(open func(trial) (peer, error)) func(trial) (system, error) {
	return func(t trial) (system, error) {
		p, err := open(t)
		return peerSystem{p, t.body}, err
	}
}

func (s peerSystem) prepareDrain(count *arrivals) (func() error, error) {
	return func() error {
		if err := s.consume(count.expected, func(body []byte) { _ = count.add(s.body.matches(body)) }); err != nil {
			return err
		}
		return count.wait()
	}, nil
}

func throughputRows() []row {
	beside := func(workload func(system, body) (figures, error)) []contender {
		return []contender{
			{"fxmq, flushed", on(openFxmq, workload)},
			{"JetStream, not flushed", on(asSystem(openJetStream), workload)},
		}
	}
	return []row{
		{"E1", "64 senders", allBodies, beside(senders(64)), atLeast(2.5)},
		{"E2", "asynchronous sends", allBodies, beside(asyncSends), []aim{{ratio: 5}, {id: "J2", body: "json", ratio: 2.5}}},
		{"E3", "one sender", allBodies, []contender{
			{"fxmq, flushed", on(openFxmq, senders(1))},
			{"bare write and flush", func(t trial) (figures, error) {
				latencies, err := bareLoop(t)
				return figures{{float64(len(latencies)) / duration.Seconds(), "/s"}}, err
			}},
		}, atLeast(0.8)},
		{"E4", "draining a backlog", allBodies, beside(drain), []aim{{ratio: 6}, {id: "J4", body: "json", ratio: 3}}},
	}
}

func on(open func(trial) (system, error), workload func(system, body) (figures, error)) func(trial) (figures, error) {
	return func(t trial) (figures, error) {
		s, err := open(t)
		if err != nil {
			return nil, err
		}
		result, err := workload(s, t.body)
		return result, errors.Join(err, s.close())
	}
}

func senders(n int) func(system, body) (figures, error) {
	return func(s system, _ body) (figures, error) {
		return sendAndReadBack(s, func() (int, error) { return inParallel(n, s.send) })
	}
}

func asyncSends(s system, _ body) (figures, error) {
	return sendAndReadBack(s, func() (int, error) { return s.sendAsync(forDuration()) })
}

func sendAndReadBack(s system, send func() (int, error)) (figures, error) {
	sent, rate, err := timed(send)
	if err != nil {
		return nil, err
	}
	readBack, err := s.prepareDrain(newArrivals(sent))
	if err != nil {
		return nil, err
	}
	return rate, readBack()
}

// drain times from the first message, as the Java clients do, and gives the wait for that as a further figure.
func drain(s system, b body) (figures, error) {
	sent, err := s.sendAsync(upTo(b.backlog()))
	if err != nil {
		return nil, err
	}
	count := newArrivals(sent)
	consume, err := s.prepareDrain(count)
	if err != nil {
		return nil, err
	}
	var began, ended time.Time
	_, rate, err := timed(func() (int, error) {
		defer func() { ended = time.Now() }()
		began = time.Now()
		return sent, consume()
	})
	if err != nil {
		return nil, err
	}
	rate[0].Value = float64(sent) / ended.Sub(count.first).Seconds()
	return append(rate, figure{count.first.Sub(began).Seconds() * 1000, " ms to the first"}), nil
}

// inParallel has n goroutines call work until the trial's time is up, and counts the calls.
func inParallel(n int, work func() error) (int, error) { return together(n, forDuration(), work) }

func together(n int, more func(calls int) bool, work func() error) (int, error) {
	var total atomic.Int64
	var workers sync.WaitGroup
	errs := make([]error, n)
	for i := range n {
		workers.Go(func() {
			calls := 0
			for ; errs[i] == nil && more(calls); calls++ {
				errs[i] = work()
			}
			total.Add(int64(calls))
		})
	}
	workers.Wait()
	return int(total.Load()), errors.Join(errs...)
}

func forDuration() func(int) bool {
	var over atomic.Bool
	time.AfterFunc(*duration, func() { over.Store(true) })
	return func(int) bool { return !over.Load() }
}

func upTo(n int) func(int) bool { return func(done int) bool { return done < n } }
