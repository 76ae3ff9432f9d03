package schedule

import "github.com/fxmq/fxmq/broker/mq/driver"

// A Cursor goes through a copy of what a turn has reserved, so its worker needs no lock. The zero Cursor is empty.
type Cursor struct {
	spans      []span
	next, left int
}

// Reset puts the cursor before the reserved messages of a turn that has just been taken.
func (c *Cursor) Reset(t *Turn) {
	clear(c.spans)
	*c = Cursor{spans: c.spans[:0]}
	for _, r := range t.reserved {
		c.spans, c.left = append(c.spans, r.span), c.left+r.len()
	}
}

// Left counts the messages that follow.
func (c *Cursor) Left() int { return c.left }

// Next returns the next message. There must be one left.
func (c *Cursor) Next() driver.Ref {
	s := &c.spans[c.next]
	next := s.cut(1).at(0)
	if c.left--; s.len() == 0 {
		c.next++
	}
	return next
}
