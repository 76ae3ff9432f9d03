package store

import (
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// Locate returns a ref for what looks like a record at a handle, or [ErrGone].
// A handle from outside may point into a body, so the caller must check it against the index.
func (l *Log) Locate(handle mq.Handle) (ref Ref, err error) {
	l.segmentsMu.RLock()
	defer l.segmentsMu.RUnlock()
	position := uint64(handle)
	s, err := l.toRead(position)
	switch {
	case err != nil || position+recordHeaderSize >= s.end:
	case s.sparse == nil:
		var header [recordHeaderSize]byte
		err = s.readAt(l.dir, header[:], s.offset(position))
		if size := recordHeaderSize + uint64(le.Uint32(header[4:])); size <= min(s.end-position, 2*driver.MaxBodySize) {
			ref = Ref{handle, uint32(size)}
		}
	case s.sparse.blockOf(position) >= 0:
		file, openErr := l.dir.Open(s.name())
		if openErr != nil {
			return ref, openErr
		}
		defer file.Close()
		err = s.readBlock(file, s.sparse.blockOf(position), nil, func(found Ref, _ []byte) error {
			if found.Handle == handle {
				ref = found
			}
			return nil
		})
	}
	if err == nil && ref.Size == 0 {
		err = gone(position)
	}
	return ref, err
}
