package template

import (
	"fmt"
	"time"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// An Option adjusts one call. Every option works with every send method; in a
// batch it applies to each message.
type Option func(*call)

// Keys adds business keys, such as an order number, to find the message by. A
// key has no spaces.
func Keys(keys ...string) Option {
	return func(c *call) { c.model().Keys = append(c.model().Keys, keys...) }
}

// Header sets a header, which listeners can read and SQL selectors can test.
func Header(name, value string) Option {
	return func(c *call) {
		if c.model().Headers == nil {
			c.model().Headers = map[string]string{}
		}
		c.model().Headers[name] = value
	}
}

// OrderBy sends all messages with this key to one queue, where an orderly or
// keyed listener gets them in order.
func OrderBy(key string) Option {
	return func(c *call) {
		c.require(key != "", "OrderBy: the key is empty")
		c.require(c.selectQueue == nil, queueTwice)
		c.model().OrderKey = key
	}
}

// SelectQueue has pick choose the queue, from 0 up to the number of queues.
func SelectQueue(pick func(queues int) int) Option {
	return func(c *call) {
		c.require(pick != nil, "SelectQueue: the function is nil")
		c.require(c.model().OrderKey == "", queueTwice)
		c.selectQueue = pick
	}
}

const queueTwice = "OrderBy and SelectQueue: only one can pick the queue"

// DelayLevel delays the message by one of the broker's levels, by default
// 1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h. Level 0 is no
// delay, and a level above the last is the last.
func DelayLevel(level int) Option {
	return func(c *call) {
		c.require(level >= 0, "DelayLevel: the level is negative")
		c.delay(driver.Delay{Level: level})
	}
}

// Delay delivers the message after d, and never earlier. Messages with equal
// delays keep their order.
func Delay(d time.Duration) Option {
	return func(c *call) { c.delay(driver.Delay{For: d}) }
}

// DeliverAt delivers the message at t, or at once if t has passed.
func DeliverAt(t time.Time) Option {
	return func(c *call) {
		c.require(!t.IsZero(), "DeliverAt: the time is not set")
		c.delay(driver.Delay{Until: t})
	}
}

// Timeout replaces the template's timeout for this call.
func Timeout(d time.Duration) Option {
	return func(c *call) {
		c.require(d > 0, "Timeout: the duration is not above zero")
		c.timeout = d
	}
}

func (c *call) delay(d driver.Delay) {
	if !d.IsZero() {
		c.require(c.request.Delay.IsZero(), "DelayLevel, Delay and DeliverAt: give only one")
		c.request.Delay = d
	}
}

func (c *call) require(ok bool, problem string) {
	if !ok {
		c.fail(fmt.Errorf("%w option %s", mq.ErrInvalid, problem))
	}
}
