package disk

// A Read is one that may still be under way. Goroutines may share it.
type Read interface {
	// Wait returns how many bytes were read, which after a failure are too few. Until
	// it has returned, the buffer is in use, and the file may be open.
	Wait() int
}

// StartRead begins to fill buf from a file of [FS.OpenDirect], which it closes.
//
// Where it can, it leaves the read to the kernel. A goroutine would begin late while others
// are busy, and then keep one of Go's processors from them while it waits for the disk.
func StartRead(file File, buf []byte, offset int64) Read {
	if read := submitRead(file, buf, offset); read != nil {
		_ = file.Close() // the kernel has it open for itself
		return read
	}
	read := &goroutineRead{done: make(chan struct{})}
	go func() {
		defer close(read.done)
		read.n, _ = file.ReadAt(buf, offset)
		_ = file.Close() // nothing was written
	}()
	return read
}

type goroutineRead struct {
	done chan struct{}
	n    int
}

func (r *goroutineRead) Wait() int {
	<-r.done
	return r.n
}
