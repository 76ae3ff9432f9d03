// Package logcache keeps bytes of the log in memory, or has the system do so. It knows nothing of
// what they mean, and its callers check them. Goroutines may share each of its types.
package logcache

import (
	"slices"
	"sync"

	"github.com/fxmq/fxmq/broker/internal/disk"
)

// firstRing is all of a tail's memory until so much has been written. The full ring has huge pages, which an idle broker can do without.
const firstRing = 64 << 10

// A Tail is a ring of the log's newest bytes. Writes bypass the page cache, so this is what consumers
// that keep up read from. The log is written from it too, and so bytes lie in the same place of a block here as in their file.
//
// Only one goroutine at a time may call the methods that change it, and the first call is to [Tail.Resume].
type Tail struct {
	// Size is that of the full ring, in whole blocks.
	Size int64

	mu   sync.RWMutex
	ring []byte
	// lap is the place of the ring's first byte. Places go on counting from one lap to the next.
	lap int64
	// spans are in order, and the last one ends where the log does.
	spans []span
}

// A span is the bytes between two positions of the log, which lie side by side up to a place.
type span struct {
	from, to uint64
	end      int64
}

func (s span) placeOf(position uint64) int64 { return s.end - int64(s.to-position) }

// Resume forgets what follows a position, and has the log go on from there, in a block that begins with some bytes.
func (c *Tail) Resume(position uint64, partial []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.resume(position, partial)
}

func (c *Tail) resume(position uint64, partial []byte) {
	start := c.lap
	if n := len(c.spans); n > 0 {
		start = disk.WholeBlocks(c.spans[n-1].end)
	}
	c.spans = slices.DeleteFunc(c.spans, func(s span) bool { return s.from >= position })
	if n := len(c.spans); n > 0 && c.spans[n-1].to > position {
		c.spans[n-1].to, c.spans[n-1].end = position, c.spans[n-1].placeOf(position)
	}
	start = c.claim(start, disk.BlockSize)
	c.begin(position, start, partial)
}

// Extend returns the aligned blocks for n more bytes. They begin with what the log's last block has already.
// The caller puts the new bytes behind that, and they count once it calls [Tail.Advance].
func (c *Tail) Extend(n int) (blocks []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.spans[len(c.spans)-1]
	start := last.end - last.end%disk.BlockSize
	partial, size := c.ring[start-c.lap:last.end-c.lap], disk.WholeBlocks(last.end+int64(n))-start
	if size > c.Size {
		blocks = disk.Aligned(int(size))
		copy(blocks, partial)
		return blocks
	}
	if moved := c.claim(start, size); moved != start {
		c.begin(last.to, moved, partial)
		start = moved
	}
	return c.ring[start-c.lap:][:size]
}

// Advance accepts the n bytes for which [Tail.Extend] has returned these blocks.
func (c *Tail) Advance(blocks []byte, n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := &c.spans[len(c.spans)-1]
	to, used := last.to+uint64(n), last.end%disk.BlockSize+int64(n)
	if int64(len(blocks)) <= c.Size {
		last.to, last.end = to, last.end+int64(n)
		return
	}
	c.spans = nil // what the ring has is no longer the newest
	c.resume(to, blocks[used-used%disk.BlockSize:used])
}

// claim frees so many bytes from a place on, or else from the start of the next lap, and returns which.
func (c *Tail) claim(start, size int64) int64 {
	if end := start + size; end > int64(len(c.ring)) && int64(len(c.ring)) < c.Size {
		small := c.ring
		if end <= firstRing {
			c.ring = disk.Aligned(int(min(firstRing, c.Size)))
		} else {
			c.ring = disk.Aligned(int(c.Size))
		}
		copy(c.ring, small)
	}
	if start+size > c.lap+c.Size {
		c.lap += c.Size
		start = c.lap
	}
	overwritten := start + size - c.Size
	for i := 0; i < len(c.spans) && c.spans[i].placeOf(c.spans[i].from) < overwritten; i++ {
		s := &c.spans[i]
		s.from = s.to - uint64(max(0, s.end-overwritten))
	}
	return start
}

// begin adds an empty span, in a block that has been claimed.
func (c *Tail) begin(position uint64, start int64, partial []byte) {
	copy(c.ring[start-c.lap:], partial)
	c.spans = slices.DeleteFunc(c.spans, func(s span) bool { return s.from == s.to })
	c.spans = append(c.spans, span{position, position, start + int64(len(partial))})
}

// Holds reports whether the ring has the byte at a position.
func (c *Tail) Holds(position uint64) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.find(position, 1) != nil
}

// Append adds the bytes from a position on to buf, if it holds so many.
func (c *Tail) Append(buf []byte, start uint64, size int) (_ []byte, held bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	found := c.find(start, size)
	return append(buf, found...), found != nil
}

func (c *Tail) find(start uint64, size int) []byte {
	for _, s := range slices.Backward(c.spans) {
		if s.from <= start && start+uint64(size) <= s.to {
			return c.ring[s.placeOf(start)%c.Size:][:size]
		}
	}
	return nil
}
