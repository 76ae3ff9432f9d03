package template

import (
	"fmt"
	"time"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// A flight is a send from its launch until the broker has answered. The pipeline's lock guards it.
//
// Flights are small, and lie side by side in their batch. Whoever takes the broker's answer runs on another core than
// their sender, and fetching scattered memory from there would take as long as the rest of a send.
type flight struct {
	// id is that of its first message.
	id, orderKey string
	// began and deadline are by the pipeline's clock. Without a deadline that is zero.
	began, deadline time.Duration
	// A synchronous flight has a waiter. Any other has one message, and may have done.
	waiter *waiter
	done   func(Result, error)
	// block and blocksKey are explained in order.go.
	block     *block
	blocksKey bool
	// A flight ends once: with the broker's answer, or when its caller gives up.
	over bool
	size int32
}

func (f *flight) messages() int {
	if f.waiter == nil {
		return 1
	}
	return len(f.waiter.results)
}

// A destination is where flights go.
type destination struct {
	mq.TopicQueue
	topic *topic // nil unless it has been found
}

// result is that of a message that has no place yet.
func (d *destination) result(id string) Result {
	return Result{ID: id, Topic: d.Topic, Queue: d.Queue, Offset: -1}
}

// place notes where the message was stored.
func (r *Result) place(receipt *driver.Receipt) {
	if r.Offset, r.Handle = receipt.Offset, receipt.Handle; receipt.MovedTo != nil {
		r.Queue = *receipt.MovedTo
	}
	if receipt.DueAt != 0 {
		r.DueAt = time.UnixMicro(receipt.DueAt).UTC()
	}
}

func sendError(topic string, err error) error {
	return fmt.Errorf("fxmq: send to %.140q: %w", topic, err)
}
