// Package disk is the store's only way to the file system, so that tests can
// put a disk that loses power in its place.
package disk

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/fxmq/fxmq/broker/mq"
)

// BlockSize is the alignment that a file from [FS.OpenDirect] needs.
const BlockSize = 4096

// WholeBlocks rounds a length up to a multiple of [BlockSize].
func WholeBlocks[T int | int64](n T) T { return (n + BlockSize - 1) / BlockSize * BlockSize }

// TempSuffix ends the name of a file that [Replace] has not finished.
const TempSuffix = ".tmp"

// FS is one directory without subdirectories. A file's contents are durable
// after its Sync, and a change to the list of files after SyncDir.
type FS interface {
	// Create makes an empty file, open for writing.
	Create(name string) (File, error)
	// Open opens a file for reading.
	Open(name string) (File, error)
	// OpenDirect opens a file to read and write past the page cache, where the system
	// can. Offsets and lengths are multiples of BlockSize, and buffers are [Aligned].
	OpenDirect(name string) (File, error)
	Remove(name string) error
	Rename(from, to string) error
	// List returns the files' names, sorted.
	List() ([]string, error)
	SyncDir() error
	// Space returns the volume's free and total bytes.
	Space() (free, total int64, err error)
	// Path returns the name under which an operator finds a file.
	Path(name string) string
}

// A File is an open file of an [FS].
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	// Allocate claims disk space for an empty file.
	Allocate(size int64) error
	Sync() error
	// Prefetch hints that some bytes will soon be read, and does not wait for them.
	Prefetch(offset, length int64)
}

// A Damage is stored data that is not what was written. It is an [mq.ErrDamaged].
type Damage struct {
	Path string
	// Offset is the position in the file, in bytes.
	Offset int64
	Reason string
}

func (d *Damage) Error() string {
	return fmt.Sprintf("%v in %s at byte %d: %s", mq.ErrDamaged, d.Path, d.Offset, d.Reason)
}

func (d *Damage) Unwrap() error { return mq.ErrDamaged }

// Replace durably gives a file the contents that write produces. Whatever
// fails, the file has either those or what it had before.
func Replace(fs FS, name string, write func(io.Writer) error) error {
	temp := name + TempSuffix
	file, err := fs.Create(temp)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(io.NewOffsetWriter(file, 0), 64<<10)
	if err = write(out); err == nil {
		err = out.Flush()
	}
	if err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = fs.Rename(temp, name)
	}
	if err != nil {
		_ = fs.Remove(temp) // or else the next start does
		return err
	}
	return fs.SyncDir()
}

// WriteFile is [Replace] for contents that are in memory.
func WriteFile(fs FS, name string, data []byte) error {
	return Replace(fs, name, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// OpenSized opens a file for reading and returns its size too.
func OpenSized(fs FS, name string) (File, int64, error) {
	file, err := fs.Open(name)
	if err != nil {
		return nil, 0, err
	}
	size, err := file.Size()
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, size, nil
}

// ReadFile returns a file's contents.
func ReadFile(fs FS, name string) ([]byte, error) {
	file, size, err := OpenSized(fs, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, size)
	_, err = io.ReadFull(io.NewSectionReader(file, 0, size), data)
	return data, err
}

// IsUnreadable reports whether err says that the medium has failed, as at a bad sector.
func IsUnreadable(err error) bool { return errors.Is(err, syscall.EIO) }

// Rescue is [ReadFile] with bytes of 0xff in place of the blocks that are unreadable.
func Rescue(fs FS, name string) ([]byte, error) {
	file, size, err := OpenSized(fs, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, size)
	for at := int64(0); at < size; at += BlockSize {
		block := data[at:min(size, at+BlockSize)]
		if err := ReadAt(file, fs.Path(name), block, at); IsUnreadable(err) {
			copy(block, bytes.Repeat([]byte{0xff}, BlockSize))
		} else if err != nil {
			return nil, err
		}
	}
	return data, nil
}

// ReadAt fills buf. It reports a file that is too short as [Damage].
func ReadAt(file File, path string, buf []byte, offset int64) error {
	n, err := file.ReadAt(buf, offset)
	switch {
	case n == len(buf):
		return nil
	case errors.Is(err, io.EOF):
		return &Damage{Path: path, Offset: offset + int64(n), Reason: "the file ends early"}
	}
	return err
}
