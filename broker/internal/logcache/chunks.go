package logcache

import (
	"slices"
	"sync"

	"github.com/fxmq/fxmq/broker/internal/disk"
)

const (
	// ChunkCount is how many chunks are kept. It sets how far apart the readers of a topic's queues may drift.
	ChunkCount = 16
	// chunksTogether share an allocation, which is then large enough for huge pages.
	chunksTogether = ChunkCount / 2
	// chunksAhead is how many chunks are read before they are asked for. A pull spans as many, and a queue's next one mostly finds them all.
	chunksAhead = 4
	// directReads of one chunk allow for a second pass, as by another group, a reset or a migration.
	directReads = 2
	// rememberedChunks bounds the list of those that have been read.
	rememberedChunks = 64 << 10
)

// Chunks serve a backlog that is read in order. A topic's queues are
// interleaved in the log, so their readers share each chunk.
//
// A chunk is read past the page cache, which a backlog would flush for nothing
// and which is slow to fill. One that is wanted again and again after it has gone
// shows that readers are far apart, and from then on is left to the page cache.
type Chunks struct {
	// Open opens a file for direct reading, and Size is that of a chunk.
	Open func(id uint64) (disk.File, error)
	Size int64

	mu     sync.Mutex
	chunks []*Chunk
	unused []byte // memory for further chunks
	reads  map[chunkID]uint8
	clock  uint64
}

// A File is one of the log's, of which Size bytes have been written.
type File struct {
	ID   uint64
	Size int64
}

// A chunkID is the nth chunk of a file.
type chunkID struct {
	file uint64
	nth  int64
}

// A Chunk is a part of a file.
type Chunk struct {
	id      chunkID
	buf     []byte
	written int64
	readers int
	used    uint64
	// replaced had the buffer before. It is nil once the read has begun.
	replaced *Chunk
	// Once begun is closed, read is set, unless the file could not be opened.
	begun chan struct{}
	read  disk.Read
}

// Data waits for the chunk to be read, and returns as much as could be.
func (c *Chunk) Data() []byte {
	if <-c.begun; c.read == nil {
		return nil
	}
	return c.buf[:min(int64(c.read.Wait()), c.written)]
}

// Acquire returns a chunk of f if the cache has it, or if load is set and it can get it. It must be released.
func (c *Chunks) Acquire(f File, nth int64, load bool) *Chunk {
	var added []*Chunk
	c.mu.Lock()
	found := c.find(f, nth, load, &added)
	if found != nil {
		found.readers++
	}
	for ahead := int64(1); found != nil && load && ahead <= chunksAhead; ahead++ {
		c.find(f, nth+ahead, true, &added)
	}
	c.mu.Unlock()
	for _, chunk := range added {
		c.begin(chunk)
	}
	return found
}

// begin starts to read a chunk. Whatever fails here, the ordinary read that takes its place will report it.
func (c *Chunks) begin(chunk *Chunk) {
	if chunk.replaced != nil {
		chunk.replaced.Data() // which may have been read ahead in vain, and so not been waited for
		chunk.replaced = nil
	}
	if file, err := c.Open(chunk.id.file); err == nil {
		chunk.read = disk.StartRead(file, chunk.buf, chunk.id.nth*c.Size)
	}
	close(chunk.begun)
}

// Release ends a use of a chunk.
func (c *Chunks) Release(done *Chunk) {
	c.mu.Lock()
	defer c.mu.Unlock()
	done.readers--
}

// Settle waits until no chunk is being read, and so no file is open.
func (c *Chunks) Settle() {
	c.mu.Lock()
	chunks := slices.Clone(c.chunks)
	c.mu.Unlock()
	for _, chunk := range chunks {
		chunk.Data()
	}
}

// DropAll empties a cache that has no readers.
func (c *Chunks) DropAll() {
	c.Settle()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.chunks, c.reads = nil, nil
}

// find returns a chunk that the cache has, or else may add one, whose read the caller is to begin.
func (c *Chunks) find(f File, nth int64, load bool, added *[]*Chunk) *Chunk {
	id := chunkID{f.ID, nth}
	c.clock++
	var oldest *Chunk
	for _, candidate := range c.chunks {
		if candidate.id == id {
			candidate.used = c.clock
			return candidate
		}
		if candidate.readers == 0 && (oldest == nil || candidate.used < oldest.used) {
			oldest = candidate
		}
	}
	written := min(c.Size, f.Size-nth*c.Size)
	if !load || c.reads[id] == directReads || written <= 0 {
		return nil
	}
	chunk := &Chunk{id: id, written: written, used: c.clock, begun: make(chan struct{})}
	switch {
	case len(c.chunks) < ChunkCount:
		if len(c.unused) == 0 {
			c.unused = disk.Aligned(chunksTogether * int(c.Size))
		}
		chunk.buf, c.unused, c.chunks = c.unused[:c.Size:c.Size], c.unused[c.Size:], append(c.chunks, chunk)
	case oldest != nil:
		chunk.buf, chunk.replaced, c.chunks[slices.Index(c.chunks, oldest)] = oldest.buf, oldest, chunk
	default:
		return nil
	}
	if c.reads == nil || len(c.reads) == rememberedChunks {
		c.reads = map[chunkID]uint8{}
	}
	c.reads[id]++
	*added = append(*added, chunk)
	return chunk
}

// Join completes some bytes that go on from the nth chunk, or returns nil.
func (c *Chunks) Join(f File, front []byte, nth int64, size int, load bool) []byte {
	for ; len(front) < size; nth++ {
		next := c.Acquire(f, nth, load)
		if next == nil {
			return nil
		}
		data := next.Data()
		front = append(front, data[:min(len(data), size-len(front))]...)
		short := int64(len(data)) < c.Size
		if c.Release(next); short && len(front) < size {
			return nil
		}
	}
	return front
}
