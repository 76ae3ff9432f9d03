package store

import (
	"errors"
	"slices"

	"github.com/fxmq/fxmq/broker/internal/disk"
)

// SparseOverhead is how many more bytes a record takes in a sparse segment.
const SparseOverhead = placeSize

// A segment whose copy would not fit on the disk is compacted from its end, one slice at a time:
//
//  1. The slice's survivors become a sparse segment of their own. It covers the slice's
//     positions from now on, and what the old file has of them is its overhang.
//  2. The old file is cut short, which frees the room for the next slice.
//
// An overhang that a crash leaves is never read, and is cut off before any other segment changes.

// Split compacts all but the front of a sealed segment in slices of about size bytes, and so needs
// no more room than that. It returns what is left of the segment, also after an error. The rest is as for [Log.Compact].
func (l *Log) Split(target Segment, size int64, keep func(Ref, []byte) (bool, error), ready func() error) (front Segment, _ error) {
	if err := l.cutOverhangs(); err != nil {
		return target, err
	}
	old, found := l.segmentAt(target.Base)
	if !found {
		return target, nil
	}
	parts, err := old.slices(l.dir, size)
	for i := len(parts) - 1; i > 0 && err == nil; i-- {
		err = l.splitOff(old.base, parts[i], keep, ready)
	}
	old, _ = l.segmentAt(target.Base)
	return old.public(), err
}

func (l *Log) segmentAt(position uint64) (segment, bool) {
	l.segmentsMu.RLock()
	defer l.segmentsMu.RUnlock()
	return l.find(position)
}

// A slice is whole entries of a dense segment, or whole blocks of a sparse one.
type slice struct {
	base, end uint64
	scan      func(Visitor) error
}

// slices divides a segment. Only a single entry or block can be larger than size.
func (s segment) slices(dir disk.FS, size int64) ([]slice, error) {
	if s.sparse != nil {
		return s.sparseSlices(dir, size), nil
	}
	header, err := s.readHeader(dir)
	if err != nil {
		return nil, err
	}
	marks, previous := []Mark{header.start}, header.start
	err = s.readWhole(dir, header.salt, header.start, func(e Entry) error {
		if begun := marks[len(marks)-1]; previous != begun && int64(e.End.Position-begun.Position) > size {
			marks = append(marks, previous)
		}
		previous = e.End
		return nil
	})
	var all []slice
	for i, to := range append(marks[1:], previous) {
		part := segment{base: s.base, end: to.Position}
		all = append(all, slice{marks[i].Position, to.Position, func(visit Visitor) error {
			return part.readWhole(dir, header.salt, marks[i], func(e Entry) error { return e.Records(visit) })
		}})
	}
	return all, err
}

// sparseSlices leaves in every slice the room for a footer, which is written there when the file is cut.
func (s segment) sparseSlices(dir disk.FS, size int64) (all []slice) {
	x := s.sparse
	footer := int64(len(x.layout.Footer(len(x.firsts), x.summary(s.end))))
	for to, end := len(x.firsts), s.end; to > 0; {
		from := to - 1
		for from > 0 && (x.layout.Start(to)-x.layout.Start(from-1) <= size || x.layout.Start(to)-x.layout.Start(from) < footer+disk.BlockSize) {
			from--
		}
		base, last := x.firsts[from], to
		all = append(all, slice{base, end, func(visit Visitor) error { return s.scanBlocks(dir, from, last, visit) }})
		to, end = from, base
	}
	slices.Reverse(all)
	return all
}

// splitOff makes a sparse segment of the last slice of another.
func (l *Log) splitOff(base uint64, last slice, keep func(Ref, []byte) (bool, error), ready func() error) error {
	staged, err := stageSparse(l.dir, segment{base: last.base, end: last.end}, filtered(last.scan, keep))
	defer func() { _ = l.dir.Remove(stagedName(last.base)) }() // if it is still there
	if err == nil {
		err = ready()
	}
	if err == nil {
		err = l.insert(base, staged)
	}
	if err != nil {
		return err
	}
	return l.cutOverhangs()
}

// insert puts a staged segment in the place of the end of another.
func (l *Log) insert(base uint64, staged segment) error {
	l.segmentsMu.Lock()
	defer l.segmentsMu.Unlock()
	if err := l.dir.Rename(stagedName(staged.base), staged.name()); err != nil {
		return err
	}
	i := slices.IndexFunc(l.segments, func(s segment) bool { return s.base == base })
	l.segments[i].yieldTo(staged.name())
	l.segments = slices.Insert(l.segments, i+1, staged)
	return nil
}

// yieldTo ends a segment where the next file begins, if that was split off it.
func (s *segment) yieldTo(next string) {
	end, sparse, _ := parseSegmentName(next)
	if !sparse || end >= s.end {
		return
	}
	if s.end, s.overhang = end, true; s.sparse == nil {
		return
	}
	x := *s.sparse
	x.firsts = x.firsts[:x.blockOf(end-1)+1]
	x.bitmap = x.bitmap[:min(uint64(len(x.bitmap)), (end-s.base)/sparseGrain/8+1)]
	x.size = min(x.size, x.layout.Start(len(x.firsts))) // which is a little too much
	s.sparse = &x
}

// cutOverhangs has every file end where its segment does.
func (l *Log) cutOverhangs() error {
	for {
		l.segmentsMu.RLock()
		var s segment
		i := slices.IndexFunc(l.segments, func(s segment) bool { return s.overhang })
		if i >= 0 {
			s = l.segments[i]
		}
		l.segmentsMu.RUnlock()
		if i < 0 {
			return nil
		}
		if err := l.dir.SyncDir(); err != nil { // the segment that has taken its place must last
			return err
		}
		if err := s.cutFile(l.dir); err != nil {
			return err
		}
		l.segmentsMu.Lock()
		l.segments[i].overhang = false
		l.segmentsMu.Unlock()
	}
}

// cutFile durably removes a segment's overhang. A sparse one's new footer goes into
// the overhang first, so that the file ends in a whole footer at every moment.
func (s *segment) cutFile(dir disk.FS) (err error) {
	file, err := dir.OpenDirect(s.name())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	size := s.offset(s.end)
	if x := s.sparse; x != nil {
		at, footer := x.layout.Start(len(x.firsts)), x.layout.Footer(len(x.firsts), x.summary(s.end))
		size = at + int64(len(footer))
		partial := int(at % disk.BlockSize)
		blocks := disk.Aligned(disk.WholeBlocks(partial + len(footer)))
		if err := s.readAt(dir, blocks[:partial], at-int64(partial)); err != nil {
			return err
		}
		copy(blocks[partial:], footer)
		if _, err := file.WriteAt(blocks, at-int64(partial)); err != nil {
			return err
		}
		if err := file.Sync(); err != nil {
			return err
		}
	}
	if err := file.Truncate(size); err != nil {
		return err
	}
	return file.Sync()
}
