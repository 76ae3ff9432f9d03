package store

import (
	"github.com/fxmq/fxmq/broker/internal/disk"
	"github.com/fxmq/fxmq/broker/internal/logcache"
)

const (
	// A flush takes half as long when it changes no metadata, so small entries
	// go into space that was zeroed beforehand. While entries are large on
	// average, writing every byte twice costs more than that saves.
	zeroAheadBelow = 128 << 10
	averagedOver   = 8
	maxZeroAhead   = 1 << 20
	minZeroAhead   = 16 << 10
	// The entry that zeroes more space waits for it. So it zeroes only for this
	// many more like itself, or usualZeroAhead bytes, which keeps a light load's latency even.
	zeroAheadEntries = 32
	usualZeroAhead   = 64 << 10
)

// A segmentWriter appends entries to a dense segment in whole blocks. It
// rewrites the last, partly filled block with the same bytes in front, so that
// they survive whichever of its sectors land.
type segmentWriter struct {
	file   disk.File
	header segmentHeader
	// size is where the last entry ends, and extent where the file does.
	size, extent int64
	// average is that of the latest entries' sizes.
	average int
	// Entries are put together in the tail, and blocks are those of the latest.
	tail   *logcache.Tail
	blocks []byte
}

// openWriter opens a dense segment that has nothing but zeros after its end, and has the tail go on from there.
func openWriter(dir disk.FS, s *segment, tail *logcache.Tail) (*segmentWriter, error) {
	header, err := s.readHeader(dir)
	if err != nil {
		return nil, err
	}
	w := &segmentWriter{header: header, size: s.offset(s.end), extent: s.offset(s.end), tail: tail}
	partial := make([]byte, w.partial())
	if err := s.readAt(dir, partial, w.size-int64(len(partial))); err != nil {
		return nil, err
	}
	if w.file, err = dir.OpenDirect(s.name()); err != nil {
		return nil, err
	}
	tail.Resume(s.end, partial)
	return w, nil
}

func (w *segmentWriter) partial() int { return int(w.size % disk.BlockSize) }

// write puts an entry after the last one. It counts only after advance.
func (w *segmentWriter) write(previous Mark, term, flushed uint64, payload []byte) (Mark, error) {
	w.blocks = w.tail.Extend(entryHeaderSize + len(payload))
	header, rest := entryHeader(w.blocks[w.partial():][:entryHeaderSize]), w.blocks[w.partial()+entryHeaderSize:]
	header.fill(w.header.salt, previous, term, flushed, payload)
	clear(rest[copy(rest, payload):])

	start := w.size - int64(w.partial())
	if _, err := w.file.WriteAt(w.blocks, start); err != nil {
		return Mark{}, err
	}
	w.average += (len(payload) - w.average) / averagedOver
	if end := start + int64(len(w.blocks)); end > w.extent {
		w.extent = end
		if max(len(payload), w.average) < zeroAheadBelow {
			wanted := int64(max(disk.WholeBlocks(zeroAheadEntries*len(payload)), usualZeroAhead))
			// The zeros only save time, so it does not matter if there is no room for them.
			n, _ := w.file.WriteAt(disk.Zeros()[:min(max(end, minZeroAhead), wanted, maxZeroAhead)], end)
			w.extent += int64(n)
		}
	}
	return header.end(previous.Position), nil
}

// advance accepts the n bytes just written.
func (w *segmentWriter) advance(n int) {
	w.tail.Advance(w.blocks, n)
	w.size, w.blocks = w.size+int64(n), nil
}

// truncate removes what follows the last entry.
func (w *segmentWriter) truncate() error {
	w.extent = w.size
	return w.file.Truncate(w.size)
}
