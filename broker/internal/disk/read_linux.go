package disk

import (
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxKernelReads is how many reads the kernel is asked to have room for. Those that it refuses get goroutines.
const maxKernelReads = 64

// An aio is a context of Linux's asynchronous I/O; see io_submit(2).
type aio struct {
	id uintptr
	// reads has the kernelRead of each request by its tag, and so keeps the buffers alive.
	reads   sync.Map
	lastTag atomic.Uint64
	// reaping is held by the one goroutine that waits in the kernel.
	reaping sync.Mutex
}

// processAIO is nil where the system has or allows none.
var processAIO = sync.OnceValue(func() *aio {
	a := new(aio)
	if _, _, errno := unix.Syscall(unix.SYS_IO_SETUP, maxKernelReads, uintptr(unsafe.Pointer(&a.id)), 0); errno != 0 {
		return nil
	}
	return a
})

// An aioRequest is the kernel's struct iocb, for a read.
type aioRequest struct {
	tag                 uint64
	_                   [3]uint32 // zero is the opcode of a read
	fd                  uint32
	buf, length, offset uint64
	_                   [2]uint64
}

// An aioEvent is the kernel's struct io_event.
type aioEvent struct {
	tag, _    uint64
	result, _ int64
}

type kernelRead struct {
	aio  *aio
	buf  []byte
	n    int
	done atomic.Bool
}

// submitRead returns nil unless the kernel has taken the read.
func submitRead(file File, buf []byte, offset int64) Read {
	f, ok := file.(osFile)
	if !ok || processAIO() == nil {
		return nil
	}
	a := processAIO()
	read := &kernelRead{aio: a, buf: buf}
	request := &aioRequest{
		tag: a.lastTag.Add(1), fd: uint32(f.Fd()),
		buf: uint64(uintptr(unsafe.Pointer(&buf[0]))), length: uint64(len(buf)), offset: uint64(offset),
	}
	a.reads.Store(request.tag, read)
	var pinned runtime.Pinner
	pinned.Pin(request)
	defer pinned.Unpin()
	if _, _, errno := unix.Syscall(unix.SYS_IO_SUBMIT, a.id, 1, uintptr(unsafe.Pointer(&request))); errno != 0 {
		a.reads.Delete(request.tag)
		return nil
	}
	return read
}

func (r *kernelRead) Wait() int {
	for !r.done.Load() {
		r.aio.reaping.Lock()
		if !r.done.Load() {
			r.aio.reap()
		}
		r.aio.reaping.Unlock()
	}
	return r.n
}

// reap waits until some reads have ended, its own or others, or a signal comes.
func (a *aio) reap() {
	var events [16]aioEvent
	n, _, errno := unix.Syscall6(unix.SYS_IO_GETEVENTS, a.id, 1, uintptr(len(events)), uintptr(unsafe.Pointer(&events)), 0, 0)
	if errno != 0 {
		return
	}
	for _, event := range events[:n] {
		stored, _ := a.reads.LoadAndDelete(event.tag)
		read := stored.(*kernelRead)
		read.n = int(max(0, event.result))
		read.done.Store(true)
	}
}
