package schedule

import "github.com/fxmq/fxmq/broker/mq/driver"

// Flow control: a consumer keeps this much in memory, and no more bytes than its allowance, divided among its queues.
const (
	consumerMessages = 16 << 10
	maxQueueMessages = 4096
	minQueueMessages = 64
	minQueueBytes    = 64 << 10
)

// While calls are so quick that turns have grown to quickPullTurn, a pull may bring this much, however
// small a queue's share is. Among a great many queues, the pulls would otherwise cost more than the calls.
const (
	quickPullTurn     = 32
	quickPullMessages = 512
	quickPullBytes    = 512 << 10
)

// While calls take microseconds, a window would be empty before the next pull has come. So it holds quickFactor times the messages, in no more bytes.
const quickFactor = 3

// fewQueues may each have some memory to spare.
const fewQueues = 64

// MaxHeld is how many unfinished messages a queue may have when the order is by key, evicted ones included.
const MaxHeld = 65_536

// A Size is an amount of messages.
type Size struct {
	Messages, Bytes int
}

// SizeOf counts some messages.
func SizeOf(messages []driver.Ref) Size {
	size := Size{Messages: len(messages)}
	for _, m := range messages {
		size.Bytes += m.Size()
	}
	return size
}

// Plus returns the two together.
func (s Size) Plus(other Size) Size { return Size{s.Messages + other.Messages, s.Bytes + other.Bytes} }

// Minus returns what is left without other.
func (s Size) Minus(other Size) Size { return Size{s.Messages - other.Messages, s.Bytes - other.Bytes} }

// SetQueues divides the consumer's memory among so many queues.
func (s *Scheduler) SetQueues(n int) {
	s.queues = max(n, 1)
	s.window.Messages = max(min(consumerMessages/s.queues, maxQueueMessages), minQueueMessages, 2*s.config.Batch)
	s.SetAllowance(s.allowance)
}

// SetAllowance says how many bytes the consumer may hold from now on. A queue may have twice its share, since some queues are empty.
func (s *Scheduler) SetAllowance(bytes int) {
	s.allowance, s.window.Bytes = bytes, min(bytes, max(bytes/s.queues*min(2, s.queues), minQueueBytes))
}

// Loaded is what the consumer holds that has not reached a handler.
func (s *Scheduler) Loaded() Size { return s.memory }

// used is how much of its window q takes. Evicted messages count unless other keys could pass them.
func (s *Scheduler) used(q *Queue) Size {
	if s.config.Order == ByKey {
		return q.loaded
	}
	return Size{q.waiting, q.loaded.Bytes}
}

// stretched returns a limit as it applies now. Slow keys may hide among quick ones, and many queues have enough between them.
func (s *Scheduler) stretched(limit Size) Size {
	if s.CallsAreQuick() && s.config.Order != ByKey && s.queues <= fewQueues {
		limit.Messages *= quickFactor
	}
	return limit
}

// Space is how much more of q may be pulled, once it has demand.
func (s *Scheduler) Space(q *Queue) Size {
	space := s.stretched(s.window).Minus(s.used(q))
	if s.turnLength >= quickPullTurn {
		space = Size{max(space.Messages, quickPullMessages), max(space.Bytes, min(s.allowance, quickPullBytes))}
	}
	if s.config.Order == ByKey {
		space.Messages = min(space.Messages, MaxHeld-q.waiting-q.inHand)
	}
	return space
}

// HasDemand reports whether q's window is half empty, so that a pull is worth making.
func (s *Scheduler) HasDemand(q *Queue) bool {
	used, window := s.used(q), s.stretched(s.window)
	return used.Messages <= window.Messages/2 && used.Bytes <= window.Bytes/2 && !s.AtLimit(q)
}

// AtLimit reports whether q has reached [MaxHeld].
func (s *Scheduler) AtLimit(q *Queue) bool {
	return s.config.Order == ByKey && q.waiting+q.inHand >= MaxHeld
}

// Full reports whether the consumer as a whole has all that it may, which large messages or a great many queues can cause.
func (s *Scheduler) Full() bool {
	most := s.stretched(Size{consumerMessages, s.allowance})
	return s.memory.Messages >= most.Messages || s.memory.Bytes >= most.Bytes
}

func (s *Scheduler) load(q *Queue, messages span) {
	size := messages.size()
	q.loaded, s.memory = q.loaded.Plus(size), s.memory.Plus(size)
}

// unload lets go of some messages, and keeps their offsets.
func (s *Scheduler) unload(q *Queue, messages *span) {
	size := messages.size()
	q.loaded, s.memory = q.loaded.Minus(size), s.memory.Minus(size)
	messages.block = nil
}

// Blocked reports whether every message of q waits behind a busy or parked one.
func (q *Queue) Blocked() bool { return q.listed == 0 }

// A Line describes the messages of one key.
type Line struct {
	Key string
	// Offset is that of the first message, and Behind counts the others.
	Offset int64
	Behind int
}

// LongestLine returns the key that has the most messages. The queue's turns must have been revoked.
func (q *Queue) LongestLine() (longest Line) {
	for _, l := range q.lanes {
		line := Line{l.key, l.takenAt, l.len}
		if !l.taken {
			line.Offset, line.Behind = l.spans.at(0).offset, l.len-1
		}
		if line.Behind >= longest.Behind {
			longest = line
		}
	}
	return longest
}
