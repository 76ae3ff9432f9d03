package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fxmq/fxmq/template"
)

var filling = flag.Bool("fill", false, "with -trial, only fill the store")

// fillInChild runs the same trial with -fill.
func fillInChild(t trial) (figures, error) {
	return runChild("-trial", *trialFlag, "-dir", t.dir, "-fill")
}

// A load is what fills a store.
type load struct {
	messages, queues int
	options          func(n int) []template.Option
	delayed          bool
}

func scaleRows() []row {
	plain := func(int) []template.Option { return nil }
	keys := func(n int) []template.Option { return []template.Option{template.Keys("order-" + strconv.Itoa(n))} }
	timers := func(n int) []template.Option {
		return []template.Option{template.Delay(time.Hour + time.Duration(n*7919%86_400)*time.Second)}
	}
	tenfold := func(id, what string, large, usual load, count int) row {
		return row{"F2-" + id, "memory and restart", []string{"128B"}, []contender{
			{fmt.Sprint(count, " ", what), crashAndRestart(large)},
			{fmt.Sprint(count/10, " ", what), crashAndRestart(usual)},
		}, []aim{{ratio: 1.5, atMost: true}, {nth: 1, ratio: 1.5, atMost: true}}}
	}
	return []row{
		{"F2-stored", "memory and restart", []string{"1KiB"}, []contender{
			{"5 GB", crashAndRestart(load{4_500_000, 4, plain, false})},
			{"10 MB", crashAndRestart(load{9000, 4, plain, false})},
		}, []aim{{nth: 1, ratio: 1.5, atMost: true}}},
		tenfold("backlog", "messages", load{10_000_000, 4, plain, false}, load{1_000_000, 4, plain, false}, 10_000_000),
		tenfold("keys", "keys", load{10_000_000, 4, keys, false}, load{1_000_000, 4, keys, false}, 10_000_000),
		tenfold("timers", "timers", load{5_000_000, 4, timers, true}, load{500_000, 4, timers, true}, 5_000_000),
		tenfold("queues", "queues", load{1_000_000, 10_000, plain, false}, load{1_000_000, 1000, plain, false}, 10_000),
	}
}

// crashAndRestart has a child fill the store and die. Then it starts on that
// store, and consumes the backlog. The memory is the higher of the two peaks.
func crashAndRestart(l load) func(trial) (figures, error) {
	set := settings{"topics." + topic + ".queues": l.queues}
	return func(t trial) (figures, error) {
		if *filling {
			return nil, fillAndCrash(t, set, l)
		}
		filled, err := fillInChild(t)
		if err != nil {
			return nil, err
		}

		began, count := time.Now(), newArrivals(1)
		if !l.delayed {
			count = newArrivals(l.messages + 1)
		}
		a, err := startApp(t, set, listen(func(context.Context, []byte) error { return count.add(true) }))
		if err != nil {
			return nil, err
		}
		_, err = a.Send(context.Background(), topic, a.payload)
		restart := time.Since(began)
		if err = errors.Join(err, count.wait(), a.broker.WaitIdle(context.Background())); err != nil {
			return nil, err
		}

		time.Sleep(time.Second) // for merges and the collector to finish
		before := cpuTime()
		time.Sleep(time.Second)
		idle := cpuTime() - before
		return figures{
			{max(filled[0].Value, peakMiB()), " MiB peak"},
			{restart.Seconds(), " s to restart"},
			{idle.Seconds() * 100, "% of a core when idle"},
		}, a.close()
	}
}

func fillAndCrash(t trial, set settings, l load) error {
	a, err := startApp(t, set)
	if err != nil {
		return err
	}
	_, err = a.flood(upTo(l.messages), func(n int, done func(template.Result, error)) {
		a.SendAsync(context.Background(), topic, a.payload, done, l.options(n)...)
	})
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(figures{{peakMiB(), " MiB peak"}})
	}
	return errors.Join(err, unix.Kill(os.Getpid(), unix.SIGKILL))
}

func usage() (u unix.Rusage) {
	_ = unix.Getrusage(unix.RUSAGE_SELF, &u) // it cannot fail for this process
	return u
}

func cpuTime() time.Duration {
	u := usage()
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}

func peakMiB() float64 { return float64(usage().Maxrss) / 1024 }
