package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/fxmq/fxmq/broker/internal/disk"
	"github.com/fxmq/fxmq/broker/internal/logcache"
)

// Open opens the log for reading. [Log.Recover] makes it writable.
func Open(dir disk.FS, options Options) (*Log, error) {
	l := &Log{dir: dir, options: options}
	l.chunks.Open = func(base uint64) (disk.File, error) { return dir.OpenDirect(segmentName(base, denseSuffix)) }
	l.cache.Size = int64(disk.WholeBlocks(options.CacheSize))
	l.chunks.Size = int64(disk.WholeBlocks(2 * options.CacheSize / logcache.ChunkCount))
	l.watermark.dir, l.watermark.flushed = dir, &l.flushed
	names, err := dir.List()
	if err != nil {
		return nil, err
	}
	for _, name := range segmentNames(names) {
		base, sparse, _ := parseSegmentName(name)
		s, err := openSegment(dir, base, sparse)
		if err != nil {
			return nil, err
		}
		if n := len(l.segments); n > 0 {
			l.segments[n-1].yieldTo(name)
		}
		l.segments = append(l.segments, s)
		l.written.Store(s.end)
	}
	return l, nil
}

func openSegment(dir disk.FS, base uint64, sparse bool) (segment, error) {
	if sparse {
		return openSparse(dir, base, segmentName(base, sparseSuffix))
	}
	file, size, err := disk.OpenSized(dir, segmentName(base, denseSuffix))
	if err != nil {
		return segment{}, err
	}
	return segment{base: base, end: base + uint64(max(0, size-segmentHeaderSize))}, file.Close()
}

// CheckWhole returns damage if a file is missing or too short anywhere between
// two positions that retention has not reached.
func (l *Log) CheckWhole(from, to uint64) error {
	for position := from; position < to; {
		s, ok := l.find(position)
		if !ok {
			return missing(l.dir, position)
		}
		position = s.end
	}
	return nil
}

func missing(dir disk.FS, position uint64) error {
	return &disk.Damage{
		Path:   dir.Path(segmentName(position, denseSuffix)),
		Reason: fmt.Sprintf("no file holds position %d: this one is missing, or the one before it is cut short", position),
	}
}

// A TornTail is what a crash left of entries that were never flushed.
type TornTail struct {
	// Position is where the last whole entry ends.
	Position uint64
	Data     []byte
}

// replay visits the entries after from, and returns the last one's end.
func (l *Log) replay(from Mark, visit func(Entry) error) (Mark, TornTail, error) {
	for i, s := range l.segments {
		last := i == len(l.segments)-1
		if s.end <= from.Position && !last {
			continue
		}
		if s.sparse != nil || from.Position < s.base || from.Position > s.end {
			break
		}
		header, err := s.readHeader(l.dir)
		if err != nil {
			return from, TornTail{}, err
		}
		if from, err = s.readEntries(l.dir, header.salt, from, visit); err != nil {
			return from, TornTail{}, err
		}
		if last {
			torn, err := s.readTail(l.dir, header.salt, from.Position)
			return from, torn, cmp.Or(err, s.checkEnd(l.dir, from.Position))
		}
		if from.Position != s.end { // a segment is flushed before the next begins
			return from, TornTail{}, s.damage(l.dir, from.Position, badEntry)
		}
	}
	return from, TornTail{}, missing(l.dir, from.Position)
}

// readTail returns what follows the last good entry, unless it shows that more had been flushed.
func (s *segment) readTail(dir disk.FS, salt uint32, position uint64) (TornTail, error) {
	tail := make([]byte, s.end-position)
	if err := s.readAt(dir, tail, s.offset(position)); err != nil {
		return TornTail{}, err
	}
	for at := nextHeader(tail, 0, salt, position); at < len(tail); at = nextHeader(tail, at+1, salt, position) {
		if entryHeader(tail[at:]).flushed() > position {
			return TornTail{}, s.damage(dir, position, badEntry)
		}
	}
	return TornTail{Position: position, Data: bytes.TrimRight(tail, "\x00")}, nil
}

// nextHeader returns the index of the first valid entry header at or after
// from, or len(data). The data starts at position base.
func nextHeader(data []byte, from int, salt uint32, base uint64) int {
	for {
		skip := bytes.Index(data[from:], []byte(entryMagic))
		if skip < 0 {
			return len(data)
		}
		if from += skip; entryHeader(data[from:]).valid(salt, base+uint64(from)) {
			return from
		}
		from++
	}
}

// Recover visits the entries after a mark that is known to have been flushed,
// sets a torn tail aside, and readies the log for writing.
func (l *Log) Recover(from Mark, visit func(Entry) error) error {
	if len(l.segments) == 0 && from.Position == 0 {
		if err := createSegment(l.dir, from, l.options.Now()); err != nil {
			return err
		}
		l.segments = []segment{{}}
	}
	end, torn, err := l.replay(from, visit)
	if err != nil {
		return err
	}
	if len(torn.Data) > 0 {
		l.setAside(torn)
	}
	if err := l.removeReplaced(); err != nil {
		return err
	}

	_ = l.cutOverhangs() // or else the next compaction does

	active := &l.segments[len(l.segments)-1]
	active.end = end.Position
	if l.writer, err = openWriter(l.dir, active, &l.cache); err != nil {
		return err
	}
	l.last = end
	l.written.Store(end.Position)
	// This also flushes what a killed process wrote and was just replayed.
	if err := l.cutBack(); err != nil {
		return errors.Join(err, l.writer.file.Close())
	}
	return nil
}

// setAside keeps a copy of a torn tail if there is room. None of it was acknowledged.
func (l *Log) setAside(torn TornTail) {
	name := segmentName(torn.Position, ".torn")
	log := l.options.Logger.With("position", torn.Position, "bytes", len(torn.Data))
	if err := disk.WriteFile(l.dir, name, torn.Data); err != nil {
		log.Warn("discarded an unfinished write at the end of the log", "error", err)
		return
	}
	log.Warn("set aside an unfinished write at the end of the log", "file", l.dir.Path(name))
}

// removeReplaced removes the dense segments that have a sparse copy.
func (l *Log) removeReplaced() error {
	names, err := l.dir.List()
	for _, s := range l.segments {
		dense := segmentName(s.base, denseSuffix)
		if _, found := slices.BinarySearch(names, dense); found && s.sparse != nil {
			err = errors.Join(err, l.dir.Remove(dense))
		}
	}
	return err
}
