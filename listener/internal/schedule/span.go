package schedule

import "github.com/fxmq/fxmq/broker/mq/driver"

// A span is messages with consecutive offsets. Mostly a whole block is one, so
// that a message needs no record of its own.
type span struct {
	offset int64
	// block is nil once the messages have been evicted from memory.
	block *driver.Block
	n     int
}

// spanOf returns the span of so many messages of a block, from the first one on.
func spanOf(first driver.Ref, n int) span { return span{first.Offset(), first.Block, n} }

func (s span) len() int     { return s.n }
func (s span) loaded() bool { return s.block != nil }

// at returns the ith message, which is loaded.
func (s span) at(i int) driver.Ref {
	return driver.Ref{Block: s.block, Index: int(s.offset-s.block.Offset) + i}
}

// cut removes up to n messages from the front, and returns them.
func (s *span) cut(n int) span {
	front := *s
	front.n = min(n, s.n)
	s.offset, s.n = s.offset+int64(front.n), s.n-front.n
	return front
}

func (s span) size() Size {
	first := s.at(0).Index
	return Size{s.n, s.block.Size(first, first+s.n)}
}
