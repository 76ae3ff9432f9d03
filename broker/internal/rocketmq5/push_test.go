package rocketmq5_test

import (
	"slices"
	"testing"
	"time"

	"github.com/fxmq/fxmq/broker/internal/rocketmq5/schema"
)

func (r *rig) fill(messages int) {
	got(r.template().SendBatch(r.Context(), topic, slices.Repeat([][]byte{{1}}, messages)))
}

func TestOnlyAPushConsumerThatKeepsUpGetsLargeBatches(t *testing.T) {
	withRig(t, func(r *rig) {
		r.fill(3000)
		c := r.pushConsumer()
		asked := int(c.greet(c.consumerSettings()).first.GetSettings().GetSubscription().GetReceiveBatchSize())
		r.Len(c.poll(asked, time.Second), 32)
		var sizes []int
		for range 7 {
			batch := c.poll(asked, time.Second)
			c.ack(batch...)
			sizes = append(sizes, len(batch))
		}
		r.Equal([]int{32, 32, 64, 128, 256, 480, 512}, sizes)
		time.Sleep(time.Second)
		r.Len(c.poll(asked, time.Second), 32)
		r.Len(r.client().poll(100, time.Second), 100, "a simple consumer gets what it asks for")
	})
}

func TestALargeBatchEndsEarlyIfItsMessagesAreLarge(t *testing.T) {
	withRig(t, func(r *rig) {
		c := r.pushConsumer()
		r.fill(128)
		for range 3 {
			c.ack(c.poll(512, time.Second)...)
		}
		for range 64 {
			c.send(large("large", 64<<10))
		}
		r.Len(c.poll(512, time.Second), 32)
		r.NotEmpty(r.client().ready(), "the rest is handed back")
	})
}

func TestAnAcknowledgementThatSomethingWaitsForIsNotHeldBack(t *testing.T) {
	for name, test := range map[string]struct {
		push, fifo bool
		atOnce     int
	}{"a simple consumer's": {false, false, 2}, "in a FIFO group": {true, true, 2}, "one after the other": {true, false, 1}} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.configure(test.fifo, 16)
				c := r.client()
				c.push = test.push
				c.send(message("a", keyed("a")), message("b", keyed("b")), message("c", keyed("c")), message("d", keyed("d")))
				out, began := c.poll(4, time.Second), time.Now()
				r.Len(out, 4)
				for some := range slices.Chunk(out, test.atOnce) {
					c.ack(some...)
				}
				r.Zero(time.Since(began))
			})
		})
	}
}

func TestAGatheredAcknowledgementIsStoredBeforeItIsAnswered(t *testing.T) {
	withRig(t, func(r *rig) {
		r.fill(4)
		c := r.pushConsumer()
		out := c.poll(4, time.Second)
		c.ack(out[:2]...)
		began := time.Now()
		requireCode(r.T, schema.Code_OK, c.status("AckMessage", c.acking(out[2:]...)))
		r.Equal(2*time.Millisecond, time.Since(began))
		r.Zero(r.group().Lag)
	})
}
