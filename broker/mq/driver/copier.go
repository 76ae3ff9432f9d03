package driver

import (
	"encoding/binary"
	"strings"

	"github.com/fxmq/fxmq/broker/mq/packed"
)

// Neighbours share an allocation. These limits bound what an app keeps alive by keeping one body.
const (
	slabMessages = 16
	// smallSlab is filled by as many small messages as that takes.
	smallSlab = 6 << 10
	slabBytes = 32 << 10
)

// extentsTogether share an allocation, unless a block has more.
const extentsTogether = 512

// A Copier collects runs as blocks.
type Copier struct {
	Blocks Blocks
	// Malformed is set once a run's bytes were not its messages.
	Malformed bool

	origin *Origin
	slab   strings.Builder // whose memory, unlike a slice's, is not cleared first
	// extents is room for those of further blocks.
	extents []extent
}

// Add takes all of a run, and keeps none of its memory. With these, at most so many messages are left to add.
func (c *Copier) Add(r Run, left int) {
	if end, _ := propertiesEnd(r.Properties); end != len(r.Properties) {
		c.Malformed = true
		return
	}
	if c.origin == nil || *c.origin != *r.Origin {
		c.origin = r.Origin.Clone()
	}
	count := 1 + r.More.Count
	if count > cap(c.extents) {
		c.extents = make([]extent, 0, max(count, min(left, extentsTogether)))
	}
	length := binary.AppendUvarint(make([]byte, 0, binary.MaxVarintLen64), uint64(len(r.Body)))
	start := c.makeRoom(r.Size()+len(length), left)
	c.slab.WriteString(r.Properties)
	c.slab.Write(length)
	c.slab.Write(r.Body)

	// Each round fills a slab in one copy, and leaves the message that this has cut off to the next.
	for n, rest := 0, packed.View(r.More.Bytes); ; {
		first := c.slab.Len() - start
		c.slab.WriteString(rest[:min(len(rest), c.room())])
		b := &Block{Origin: c.origin, Offset: r.Offset + int64(n), Handle: r.Handle + Handle(n), StoredAt: r.StoredAt}
		c.fill(b, c.slab.String()[start:], count-n)
		if n += b.Len(); n == count {
			return
		}
		rest = rest[len(b.bytes)-first:]
		size := measure(rest).end
		if size == 0 {
			c.Malformed = true
			return
		}
		start = c.makeRoom(size, left-n)
	}
}

// fill gives a block the whole messages at the start of some bytes, up to a limit, and appends it.
func (c *Copier) fill(b *Block, bytes string, limit int) {
	bodies, end := c.extents, 0
	for len(bodies) < limit {
		at := measure(bytes[end:])
		if at.end == 0 {
			break
		}
		bodies, end = append(bodies, extent{uint32(end + at.body), uint32(end + at.end)}), end+at.end
	}
	b.bytes, b.bodies, c.extents = bytes[:end], bodies, bodies[len(bodies):]
	c.Blocks = append(c.Blocks, b)
}

func (c *Copier) room() int { return c.slab.Cap() - c.slab.Len() }

// makeRoom begins a slab, for up to so many messages of this size, unless the
// message fits in the current one. It returns where in the slab the message goes.
func (c *Copier) makeRoom(size, messages int) (start int) {
	if size > c.room() {
		c.slab.Reset()
		c.slab.Grow(size * max(1, min(messages, max(slabMessages, smallSlab/size), slabBytes/size)))
	}
	return c.slab.Len()
}
