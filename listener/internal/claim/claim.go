// Package claim fills a consumer's buffer from a queue that it shares with the group's other members.
// It claims only what its workers will soon start, and hands back what they do not.
package claim

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/wake"
	"github.com/fxmq/fxmq/listener/internal/backoff"
)

const (
	// patience is how long a claimed message may wait for a worker. It is also the longest
	// that a member which holds any is silent, and so that a new leader waits for it.
	patience = time.Second
	// A member claims what it has lately finished in a horizon.
	horizon = 50 * time.Millisecond
	// minRun is enough calls for one key to outweigh the pause before it is dealt again.
	minRun = 16
	// A key has a run of messages, so a member asks for this many times fewer keys than it would messages.
	messagesPerKey = 16
)

// A Broker is the part of [mq.Conn] that deals messages.
type Broker interface {
	ClaimMessages(ctx context.Context, request driver.ClaimRequest) (driver.Claims, error)
}

// A Buffer takes one queue's messages. A dispatch.Queue is one.
type Buffer interface {
	AwaitHunger(ctx context.Context, low int, within time.Duration) bool
	Add(blocks driver.Blocks)
	TakeBack() driver.Ranges
	Waits() bool
	Close(ctx context.Context) (drained bool)
	Running() driver.Ranges
}

// A Claimer works under one shared lease. Its exported fields are all required.
type Claimer struct {
	Broker Broker
	Member driver.Member
	Lease  driver.Lease
	// Workers is the consumer's concurrency divided among its queues, and Batch the most messages in a call.
	Workers, Batch int
	// Read returns some of the messages at these offsets, and the offset up to which it has left none out that exist.
	Read func(ctx context.Context, offsets []int64) (blocks driver.Blocks, next int64, err error)
	// Skip is told of offsets that need no handling, and Lose that the lease has been replaced.
	Skip func(driver.Ranges)
	Lose func()
	// Flush returns once what has been finished is stored, or cannot be.
	Flush  func()
	Logger *slog.Logger

	number    uint64
	held      driver.Ranges
	claimedAt time.Time
	// finished counts the messages since measuredAt, and pace those of a horizon before.
	finished   atomic.Int64
	measuredAt time.Time
	pace       int
}

// Count is told of the offsets that handlers have finished. Any goroutine may call it.
func (c *Claimer) Count(finished driver.Ranges) { c.finished.Add(finished.Count()) }

// Run fills a buffer until ctx ends.
func (c *Claimer) Run(ctx context.Context, buffer Buffer) {
	for failing := false; ctx.Err() == nil; {
		err := c.step(ctx, buffer)
		switch {
		case errors.Is(err, mq.ErrFenced):
			c.Lose()
		case errors.Is(err, mq.ErrClosed):
			<-ctx.Done()
		case err != nil && wake.After(ctx, backoff.Broker) && !failing:
			c.Logger.Error("a queue is blocked: it cannot be read", "queue", c.Lease.TopicQueue, "error", err)
		}
		failing = err != nil
	}
}

// Drain follows Run. It returns true once the running handlers have returned, or false when ctx ends.
// Meanwhile it goes on saying what it holds, since a new leader deals nothing until it has heard that.
func (c *Claimer) Drain(ctx context.Context, buffer Buffer) (drained bool) {
	for {
		silence, cancel := context.WithTimeout(ctx, patience)
		drained = buffer.Close(silence)
		if cancel(); drained || ctx.Err() != nil {
			return drained
		}
		c.KeepRunning(ctx, buffer)
	}
}

// KeepRunning hands back all of a closed buffer that no handler works on. If it fails, that stays held for longer.
func (c *Claimer) KeepRunning(ctx context.Context, buffer Buffer) {
	c.held = buffer.Running() // before the flush, so that what has ended by now is stored
	c.Flush()
	_, _ = c.ask(ctx, driver.ClaimRequest{})
}

// step makes one request, and adds what that brings to the buffer.
func (c *Claimer) step(ctx context.Context, buffer Buffer) error {
	request := c.appetite(time.Now())
	hungry := buffer.AwaitHunger(ctx, request.Lanes/2, patience)
	if err := ctx.Err(); err != nil {
		return err
	}
	if time.Since(c.claimedAt) >= patience {
		unstarted := buffer.TakeBack()
		c.held, hungry = c.held.Without(unstarted), hungry && len(unstarted) == 0
	}
	if !hungry {
		request.Lanes = 0
	} else if buffer.Waits() {
		request.Wait = patience
	}
	claims, err := c.ask(ctx, request)
	if err != nil {
		return err
	}
	c.Skip(claims.Unwanted)
	return c.load(ctx, buffer, claims.New)
}

func (c *Claimer) ask(ctx context.Context, request driver.ClaimRequest) (driver.Claims, error) {
	c.number++
	request.Group, request.Lease, request.Number, request.Held = c.Member.Group, c.Lease, c.number, c.held
	claims, err := c.Broker.ClaimMessages(ctx, request)
	if err == nil {
		c.held = claims.Held
	}
	return claims, err
}

// appetite sizes a request: a call for each worker, or more if calls are quick.
func (c *Claimer) appetite(now time.Time) driver.ClaimRequest {
	if elapsed := now.Sub(c.measuredAt); elapsed >= horizon {
		c.pace, c.measuredAt = int(float64(c.finished.Swap(0))*horizon.Seconds()/elapsed.Seconds()), now
	}
	pace := max(c.pace, int(c.finished.Load()))
	if c.Member.Order == driver.Unordered {
		return driver.ClaimRequest{Lanes: max(c.Workers*c.Batch, pace), Run: minRun}
	}
	return driver.ClaimRequest{Lanes: max(c.Workers, pace/messagesPerKey), Run: max(minRun*c.Batch, pace)}
}

// load reads claimed messages into the buffer. It hands back any that it cannot read.
func (c *Claimer) load(ctx context.Context, buffer Buffer, claimed driver.Ranges) error {
	for len(claimed) > 0 {
		var offsets []int64
		for _, r := range claimed {
			for offset := r.From; offset < r.To; offset++ {
				offsets = append(offsets, offset)
			}
		}
		blocks, next, err := c.Read(ctx, offsets)
		if err != nil {
			c.held = c.held.Without(claimed)
			return err
		}
		covered := claimed.Within(driver.Ranges{{To: next}})
		c.Skip(covered.Without(blocks.Offsets())) // they have expired
		buffer.Add(blocks)
		claimed, c.claimedAt = claimed.Without(covered), time.Now()
	}
	return nil
}
