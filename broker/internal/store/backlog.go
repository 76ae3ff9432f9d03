package store

import (
	"runtime"

	"github.com/fxmq/fxmq/broker/internal/logcache"
)

const (
	// A chunk is read for a caller that needs this many of its records, or one part in this many of its bytes.
	// For less, reading just those bytes is quicker.
	worthRecords = 8
	worthReading = 16

	// Records are warmed about warmBytes at a time.
	warmBytes = 32 << 10
	cacheLine = 64
)

// readChunk visits the leading records that start in one chunk, and returns
// how many they were. That is none if they should be read from the file instead.
func (l *Log) readChunk(s *segment, refs []Ref, buf []byte, visit Visitor) (n int, err error) {
	file, size := s.cached(), l.chunks.Size
	nth := s.offset(uint64(refs[0].Handle)) / size
	start := func(ref Ref) int64 { return s.offset(uint64(ref.Handle)) - nth*size }
	var count, bytes int64
	for _, ref := range refs {
		if at := start(ref); at < 0 || at >= size || uint64(ref.Handle) >= s.end {
			break
		}
		count, bytes = count+1, bytes+int64(ref.Size)
	}
	// A lone record is more likely a look-up than part of a backlog, unless it fills a pull.
	load := count >= worthRecords || len(refs) > 1 && bytes*worthReading >= size || 2*bytes >= size
	first := l.chunks.Acquire(file, nth, load)
	if first == nil {
		return 0, nil
	}
	defer l.chunks.Release(first)
	data := first.Data()
	from := func(ref Ref) []byte { return data[min(start(ref), int64(len(data))):] }
	for warmed := 0; n < int(count); n++ {
		if warmed == n {
			for bytes := 0; warmed < int(count) && bytes < warmBytes/2; warmed++ {
				bytes += warm(from(refs[warmed]), int(refs[warmed].Size))
			}
		}
		ref, record := refs[n], from(refs[n])
		if len(record) < int(ref.Size) {
			if int64(len(data)) < size {
				break
			}
			if record = l.chunks.Join(file, append(buf[:0], record...), nth+1, int(ref.Size), load); record == nil {
				break
			}
		}
		body := checkRecord(record[:ref.Size])
		if body == nil {
			break
		}
		if err := visit(ref, body); err != nil {
			return 0, err
		}
	}
	return n, nil
}

func (s *segment) cached() logcache.File { return logcache.File{ID: s.base, Size: s.offset(s.end)} }

// warm has the processor fetch a record, or the start of a large one, and returns how much that was.
// The disk put it in main memory, from where many fetches at once take little longer than one.
func warm(data []byte, size int) int {
	var sum byte
	data = data[:min(len(data), size+cacheLine-1, warmBytes)]
	for i := 0; i < len(data); i += cacheLine {
		sum += data[i]
	}
	runtime.KeepAlive(sum)
	return len(data)
}
