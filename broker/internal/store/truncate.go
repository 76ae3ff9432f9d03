package store

import (
	"errors"
	"fmt"
)

// Truncate durably removes the entries after a mark. Nobody may have been told of
// their records. After an error the log can only be closed.
func (l *Log) Truncate(to Mark) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if err := l.resume(); err != nil {
		return err
	}
	err := l.truncate(to)
	if err != nil {
		err = fmt.Errorf("removing the entries after %d: %w", to.Index, err)
		l.pending = func() error { return err }
	}
	return err
}

func (l *Log) truncate(to Mark) error {
	l.segmentsMu.Lock()
	defer l.segmentsMu.Unlock()
	if err := l.watermark.lower(to.Position); err != nil {
		return err
	}
	// Windows removes no open file. What this one holds of value is flushed below.
	_ = l.writer.file.Close()
	l.chunks.DropAll()
	// Newest first, so that a crash leaves no hole.
	for n := len(l.segments) - 1; l.segments[n].base > to.Position; n-- {
		if err := errors.Join(l.dir.Remove(l.segments[n].name()), l.dir.SyncDir()); err != nil {
			return err
		}
		l.segments = l.segments[:n]
	}
	active := &l.segments[len(l.segments)-1]
	active.end = to.Position
	writer, err := openWriter(l.dir, active, &l.cache)
	if err != nil {
		return err
	}
	l.writer, l.last = writer, to
	l.written.Store(to.Position)
	return l.cutBack()
}
