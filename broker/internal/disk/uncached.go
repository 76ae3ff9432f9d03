package disk

import (
	"errors"
	"io"
)

// readAhead is how much an uncached file reads at a time.
const readAhead = 256 << 10

// Uncached returns a view of a directory whose Open reads the medium itself. The page cache
// could hide damage, and a read of everything would push what is useful out of it.
// Its files are for one goroutine. Each read of the medium first asks pace, and fails if that does.
func Uncached(dir FS, pace func(bytes int) error) FS { return uncached{dir, pace} }

type uncached struct {
	FS
	pace func(int) error
}

func (u uncached) Open(name string) (File, error) {
	file, size, err := OpenSized(u.FS, name)
	if err != nil {
		return nil, err
	}
	return &uncachedFile{File: file, dir: u, name: name, size: size}, file.Close()
}

// An uncachedFile is open only during a read, so that a slow reader keeps nobody from removing it.
type uncachedFile struct {
	File // which is closed
	dir  uncached
	name string
	size int64
	// data is the part of buf that has been read, from offset on.
	buf, data []byte
	offset    int64
}

func (f *uncachedFile) Size() (int64, error) { return f.size, nil }

func (f *uncachedFile) Close() error { return nil }

func (f *uncachedFile) ReadAt(p []byte, offset int64) (n int, _ error) {
	for n < len(p) {
		at := offset + int64(n)
		if at < f.offset || at >= f.offset+int64(len(f.data)) {
			length := int64(readAhead)
			if f.buf == nil { // the first read is often the only one, of a header
				length = min(length, int64(len(p)))
			}
			err := f.load(at, length)
			if IsUnreadable(err) { // perhaps not where it is asked for
				err = f.load(at, 1)
			}
			if err != nil {
				return n, err
			}
		}
		n += copy(p[n:], f.data[at-f.offset:])
	}
	return n, nil
}

// load reads the blocks that hold some bytes from at on.
func (f *uncachedFile) load(at, length int64) error {
	if at >= f.size {
		return io.EOF
	}
	f.data, f.offset = nil, at-at%BlockSize
	size := int(WholeBlocks(min(at+length, f.size) - f.offset))
	if len(f.buf) < size {
		f.buf = Aligned(size)
	}
	if err := f.dir.pace(size); err != nil {
		return err
	}
	file, err := f.dir.OpenDirect(f.name)
	if err != nil {
		return err
	}
	defer file.Close()
	n, err := file.ReadAt(f.buf[:size], f.offset)
	if f.offset+int64(n) > at { // what follows the file's end may be refused, since it is not aligned
		f.data = f.buf[:n]
		return nil
	}
	if err == nil || errors.Is(err, io.EOF) {
		return io.EOF
	}
	return err
}
