package template

import (
	"container/list"
	"context"
	"fmt"
	"time"

	"github.com/fxmq/fxmq/broker/mq"
)

// The buffer holds this much that the broker has not answered. Beyond it, senders wait.
const (
	bufferMessages = 16 << 10
	bufferBytes    = 16 << 20
)

func (p *pipeline) hasRoom() bool {
	return p.messages < bufferMessages && p.bytes < bufferBytes && !p.callbacks.backedUp()
}

// awaitRoom returns when it is f's turn and there is room. It unlocks while it waits.
func (p *pipeline) awaitRoom(ctx context.Context, f *flight) error {
	if p.hasRoom() && p.waiting.Len() == 0 {
		return nil
	}
	turn := make(chan struct{}, 1)
	var place *list.Element
	if p.callbacks.running && inCallback() {
		// Only a callback's return can clear a backlog of callbacks.
		p.callbacks.sending = true
		defer func() { p.callbacks.sending = false }()
		place = p.waiting.PushFront(turn)
	} else {
		place = p.waiting.PushBack(turn)
	}
	defer p.waiting.Remove(place)
	var timeout <-chan time.Time
	if f.deadline != 0 {
		timeout = time.After(f.deadline - p.now())
	}
	for !p.closed && (p.waiting.Front() != place || !p.hasRoom()) {
		var err error
		p.mu.Unlock()
		select {
		case <-turn:
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-timeout:
			err = context.DeadlineExceeded
		}
		if p.mu.Lock(); err != nil {
			return fmt.Errorf("%w, and the send buffer stayed full: %w", mq.ErrBusy, err)
		}
	}
	return nil
}

// admitNext wakes the first waiter if it can go on. It wakes the next in turn.
func (p *pipeline) admitNext() {
	if first := p.waiting.Front(); first != nil && (p.closed || p.hasRoom()) {
		select {
		case first.Value.(chan struct{}) <- struct{}{}:
		default:
		}
	}
}
