package store

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fxmq/fxmq/broker/internal/disk"
	"github.com/fxmq/fxmq/broker/internal/logcache"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/stats"
)

// ErrUncertain marks a failed append that could not be undone: after a crash
// the entry may be in the log.
var ErrUncertain = errors.New("the failed write could not be undone")

// errClosed is a read of a record after Close, when the files may be another broker's.
var errClosed = fmt.Errorf("the log is %w any more", mq.ErrClosed)

// Options configure a [Log].
type Options struct {
	// SegmentSize is the size at which a new file begins.
	SegmentSize int64
	// CacheSize is how many of the newest bytes are read from memory. Twice as
	// many more are kept for reading a backlog.
	CacheSize int
	// Async leaves flushing to [Log.Flush].
	Async  bool
	Now    func() time.Time
	Logger *slog.Logger
}

// A Log is the commit log. Goroutines may share it.
// Lock order: writeMu, then segmentsMu, then the caches'.
type Log struct {
	dir     disk.FS
	options Options
	cache   logcache.Tail
	chunks  logcache.Chunks
	demand  logcache.Demand

	// segments are in ascending order. The last is being written, and its end
	// is in written instead.
	segmentsMu sync.RWMutex
	segments   []segment
	closed     bool

	written, flushed atomic.Uint64
	watermark        watermark

	flushesMu sync.Mutex
	flushes   stats.Durations

	writeMu sync.Mutex
	writer  *segmentWriter
	last    Mark
	// pending is a step that failed and must succeed before the next append.
	pending func() error
}

// Append adds an entry and, unless the log is asynchronous, flushes it. After
// an error the entry is not in the log, unless the error is [ErrUncertain].
func (l *Log) Append(term uint64, payload []byte) (Entry, error) {
	if len(payload) > MaxPayloadSize {
		return Entry{}, fmt.Errorf("%w: an entry of %d bytes, and the limit is %d", mq.ErrTooLarge, len(payload), MaxPayloadSize)
	}
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if l.pending == nil && l.writer.size >= l.options.SegmentSize {
		l.pending = l.seal
	}
	if err := l.resume(); err != nil {
		return Entry{}, err
	}
	end, err := l.writer.write(l.last, term, l.flushed.Load(), payload)
	if err == nil && !l.options.Async {
		err = l.timedSync()
	}
	if err != nil {
		l.pending = l.cutBack
		if undoErr := l.resume(); undoErr != nil {
			return Entry{}, fmt.Errorf("%w; %w: %w", err, ErrUncertain, undoErr)
		}
		return Entry{}, err
	}
	l.writer.advance(entryHeaderSize + len(payload))
	l.last = end
	l.written.Store(end.Position)
	if !l.options.Async {
		l.flushed.Store(end.Position)
		l.watermark.follow()
	}
	return Entry{End: end, Payload: payload}, nil
}

// Flush makes every entry durable.
func (l *Log) Flush() error {
	if written := l.written.Load(); l.flushed.Load() >= written {
		return nil
	}
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if err := l.resume(); err != nil {
		return err
	}
	return l.sync()
}

// sync flushes the segment being written.
func (l *Log) sync() error {
	err := l.timedSync()
	if err == nil {
		l.flushed.Store(l.last.Position)
		l.watermark.follow()
	} else if l.flushed.Load() < l.last.Position {
		// The system may have dropped these entries, and would not say so twice.
		err = fmt.Errorf("entries that were acknowledged without a flush may be lost; restart the broker: %w", err)
		l.pending = func() error { return err }
	}
	return err
}

// Roll begins a new segment if the current one holds something and was begun
// before the given time.
func (l *Log) Roll(begunBefore time.Time) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if l.pending == nil && l.writer.size > segmentHeaderSize && !l.writer.header.created.After(begunBefore) {
		l.pending = l.seal
	}
	return l.resume()
}

// resume runs the pending steps. Each clears or replaces itself when it succeeds.
func (l *Log) resume() error {
	for l.pending != nil {
		if err := l.pending(); err != nil {
			return err
		}
	}
	return nil
}

// cutBack durably ends the segment at its last good entry.
func (l *Log) cutBack() error {
	if err := l.writer.truncate(); err != nil {
		return err
	}
	if err := l.sync(); err != nil {
		return err
	}
	l.pending = nil
	return nil
}

func (l *Log) seal() error {
	if err := l.cutBack(); err != nil {
		return err
	}
	l.pending = l.beginSegment
	return nil
}

func (l *Log) beginSegment() error {
	if err := createSegment(l.dir, l.last, l.options.Now()); err != nil {
		return err
	}
	next := segment{base: l.last.Position, end: l.last.Position}
	writer, err := openWriter(l.dir, &next, &l.cache)
	if err != nil {
		return err
	}
	_ = l.writer.file.Close() // it has been flushed
	l.writer, l.pending = writer, nil

	l.segmentsMu.Lock()
	defer l.segmentsMu.Unlock()
	l.segments[len(l.segments)-1].end = next.base
	l.segments = append(l.segments, next)
	return nil
}

// Close waits for the records that are being read, flushes the log and closes its file.
func (l *Log) Close() error {
	l.segmentsMu.Lock()
	l.closed = true
	l.segmentsMu.Unlock()
	l.chunks.Settle()
	defer l.watermark.close()
	return errors.Join(l.Flush(), l.writer.file.Close())
}
