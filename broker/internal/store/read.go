package store

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"sync"

	"github.com/fxmq/fxmq/broker/internal/disk"
	"github.com/fxmq/fxmq/broker/internal/logcache"
	"github.com/fxmq/fxmq/broker/mq"
)

// ErrGone is a record that is in none of the log's files.
var ErrGone = errors.New("no file holds the record")

const (
	// Records this close together are fetched in one read, up to readSpan.
	readGap  = 16 << 10
	readSpan = 256 << 10
	// readsPerOpen shares the cost of opening a file, while a new segment may have to wait.
	readsPerOpen = 16
)

var readBuffers = sync.Pool{New: func() any { return new(make([]byte, 0, readSpan)) }}

// Read visits the records that refs locate, in that order, each after checking
// its checksum. It is quickest when they ascend.
func (l *Log) Read(refs []Ref, visit Visitor) error {
	buf := readBuffers.Get().(*[]byte)
	defer readBuffers.Put(buf)
	for len(refs) > 0 {
		*buf = slices.Grow(*buf, int(refs[0].Size))
		data, n := l.readTail(refs, *buf)
		for _, ref := range refs[:n] {
			body := checkRecord(data[:ref.Size])
			if body == nil {
				return fmt.Errorf("%w: there is no record at position %d", mq.ErrDamaged, ref.Handle)
			}
			if err := visit(ref, body); err != nil {
				return err
			}
			data = data[ref.Size:]
		}
		if n == 0 {
			var err error
			if n, err = l.readFile(refs, *buf, visit); err != nil {
				return err
			}
		}
		refs = refs[n:]
	}
	return nil
}

// readTail appends the leading records that are in memory to buf, up to about readSpan bytes, and returns how many they were.
func (l *Log) readTail(refs []Ref, buf []byte) (_ []byte, n int) {
	for ; n < len(refs) && (n == 0 || len(buf)+int(refs[n].Size) <= readSpan); n++ {
		var held bool
		if buf, held = l.cache.Append(buf, uint64(refs[n].Handle), int(refs[n].Size)); !held {
			break
		}
	}
	return buf, n
}

// readFile visits the first record and some that follow in its segment, and
// returns how many they were.
func (l *Log) readFile(refs []Ref, buf []byte, visit Visitor) (int, error) {
	l.segmentsMu.RLock() // keeps retention from removing the file
	defer l.segmentsMu.RUnlock()
	s, err := l.toRead(uint64(refs[0].Handle))
	if err != nil {
		return 0, err
	}
	if s.sparse != nil {
		return s.readSparse(l.dir, refs, buf, visit)
	}

	if n, err := l.readChunk(&s, refs, buf, visit); n > 0 || err != nil {
		return n, err
	}

	return l.readDense(&s, refs, buf, visit)
}

// readDense visits leading records through the page cache, and returns how many they were.
func (l *Log) readDense(s *segment, refs []Ref, buf []byte, visit Visitor) (read int, err error) {
	dir, name := l.dir, s.name()
	file, err := dir.Open(name)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	path := dir.Path(name)
	for _, group := range l.announce(file, s, refs, make([][]Ref, 0, readsPerOpen)) {
		last := group[len(group)-1]
		start, end := uint64(group[0].Handle), uint64(last.Handle)+uint64(last.Size)
		buf = slices.Grow(buf[:0], int(end-start))[:end-start]
		if err := disk.ReadAt(file, path, buf, s.offset(start)); err != nil {
			return 0, err
		}
		for _, ref := range group {
			body := checkRecord(buf[uint64(ref.Handle)-start:][:ref.Size])
			if body == nil {
				return 0, s.damage(dir, uint64(ref.Handle), "a record fails its checksum")
			}
			if err := visit(ref, body); err != nil {
				return 0, err
			}
		}
		read += len(group)
	}
	return read, nil
}

// announce fills groups with the leading records of a segment, each group for one read. It has
// the disk start on them all, so that a thin backlog does not wait for each in turn.
func (l *Log) announce(file disk.File, s *segment, refs []Ref, groups [][]Ref) [][]Ref {
	for len(groups) < cap(groups) && len(refs) > 0 && s.base <= uint64(refs[0].Handle) && uint64(refs[0].Handle) < s.end {
		start := uint64(refs[0].Handle)
		n, end := s.neighbours(refs)
		if inDemand, first := l.demand.Count(start); first {
			file.Prefetch(s.offset(max(s.base, start-start%logcache.WindowSize)), logcache.WindowSize)
		} else if !inDemand && len(groups) > 0 {
			file.Prefetch(s.offset(start), int64(end-start))
		}
		groups, refs = append(groups, refs[:n]), refs[n:]
	}
	return groups
}

// neighbours counts the leading records that are worth one read, and returns where they end.
func (s *segment) neighbours(refs []Ref) (n int, end uint64) {
	start := uint64(refs[0].Handle)
	n, end = 1, start+uint64(refs[0].Size)
	for ; n < len(refs); n++ {
		next := uint64(refs[n].Handle)
		nextEnd := next + uint64(refs[n].Size)
		if next < end || next-end > readGap || nextEnd-start > readSpan || nextEnd > s.end {
			break
		}
		end = nextEnd
	}
	return n, end
}

// Prefetch hints that records will soon be read.
func (l *Log) Prefetch(refs []Ref) {
	l.segmentsMu.RLock()
	defer l.segmentsMu.RUnlock()
	for _, ref := range refs {
		s, err := l.toRead(uint64(ref.Handle))
		if err != nil || l.cache.Holds(uint64(ref.Handle)) {
			continue
		}
		offset, length := s.offset(uint64(ref.Handle)), int64(ref.Size)
		if s.sparse != nil {
			i := max(0, s.sparse.blockOf(uint64(ref.Handle)))
			offset, length = s.sparse.layout.Start(i), max(length, sparseBlockSize)
		}
		if file, err := l.dir.Open(s.name()); err == nil {
			file.Prefetch(offset, length)
			_ = file.Close()
		}
	}
}

func gone(position uint64) error { return fmt.Errorf("%w at position %d", ErrGone, position) }

// toRead is find for a caller that is about to open the file.
func (l *Log) toRead(position uint64) (segment, error) {
	s, ok := l.find(position)
	switch {
	case l.closed:
		return s, errClosed
	case !ok:
		return s, gone(position)
	}
	return s, nil
}

// find returns the segment that covers a position. The caller holds segmentsMu.
func (l *Log) find(position uint64) (segment, bool) {
	i := sort.Search(len(l.segments), func(i int) bool { return l.segments[i].base > position }) - 1
	if i < 0 {
		return segment{}, false
	}
	s := l.segments[i]
	if i == len(l.segments)-1 {
		s.end = l.written.Load()
	}
	return s, position < s.end
}

// MayHold returns false only for a record that retention has removed.
func (l *Log) MayHold(handle mq.Handle) bool {
	l.segmentsMu.RLock()
	defer l.segmentsMu.RUnlock()
	s, ok := l.find(uint64(handle))
	return ok && (s.sparse == nil || s.sparse.mayHold(uint64(handle)-s.base))
}

// MayHoldAny is [Log.MayHold] for the records that start from one handle up to another.
func (l *Log) MayHoldAny(from, to mq.Handle) bool {
	for ; from < to; from += sparseGrain {
		if l.MayHold(from) {
			return true
		}
	}
	return l.MayHold(to - 1)
}

// Scan visits every record before a position, in order. Retention waits meanwhile.
func (l *Log) Scan(before uint64, visit Visitor) error {
	l.segmentsMu.RLock()
	defer l.segmentsMu.RUnlock()
	for i, s := range l.segments {
		if s.base >= before {
			break
		}
		if i == len(l.segments)-1 {
			s.end = l.written.Load()
		}
		err := s.scanTo(l.dir, before, func(ref Ref, body []byte) error {
			if uint64(ref.Handle) >= before {
				return errReached
			}
			if err := visit(ref, body); err != nil || uint64(ref.Handle)+uint64(ref.Size) < before {
				return err
			}
			return errReached
		})
		if errors.Is(err, errReached) {
			break
		}
		if err != nil {
			return err
		}
	}
	return nil
}
