package dispatch

import (
	"context"
	"time"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// This file has what a queue needs whose messages other consumers could have instead.

// AwaitHunger reports whether, within a time, the consumer has come to have room and no more than low
// messages or keys of the queue that wait for a worker. After [Queue.TakeBack] it also needs a worker to have come free.
func (q *Queue) AwaitHunger(ctx context.Context, low int, within time.Duration) bool {
	d := q.dispatcher
	d.mu.Lock()
	defer d.mu.Unlock()
	hungry := func() bool {
		return !d.paused && d.scheduler.Startable(&q.messages) <= low && d.hasRoom() && (d.settled >= q.stalledUntil || d.mayStartWorker())
	}
	for timeout := time.After(within); !hungry(); {
		room := d.room.Next() // which follows each change, while there is room
		d.mu.Unlock()
		select {
		case <-room:
			d.mu.Lock()
			continue
		case <-timeout:
		case <-ctx.Done():
		}
		d.mu.Lock()
		return false
	}
	return true
}

// TakeBack removes the messages that wait only for a worker, and returns their offsets.
func (q *Queue) TakeBack() driver.Ranges {
	d := q.dispatcher
	d.mu.Lock()
	defer d.mu.Unlock()
	d.revokeIf(func(w *worker) bool { return w.queue == q })
	offsets := d.scheduler.TakeBack(&q.messages)
	if len(offsets) > 0 {
		q.stalledUntil = d.settled + 1
	}
	q.changed()
	return offsets
}

// Waits reports whether any message has yet to reach a handler.
func (q *Queue) Waits() bool {
	q.dispatcher.mu.Lock()
	defer q.dispatcher.mu.Unlock()
	return q.messages.Waiting() > 0
}

// Running returns the offsets that handlers are working on. It may follow [Queue.Close].
func (q *Queue) Running() (offsets driver.Ranges) {
	d := q.dispatcher
	d.mu.Lock()
	defer d.mu.Unlock()
	for w := range d.workers {
		w.mu.Lock()
		w.catchUp(false)
		for i := 0; w.queue == q && i < len(w.turn.Messages); i++ {
			offsets.Add(mq.Range{From: w.turn.Messages[i].Offset(), To: w.turn.Messages[i].Offset() + 1})
		}
		w.mu.Unlock()
	}
	return offsets
}
