//go:build linux && !race

package tcp

import (
	"cmp"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// A rawConn does not tell Go's scheduler of each system call.
//
// Go takes every call for one that may block. So it wakes its monitor thread, which then looks every 20 µs
// whether to give the caller's processor to another thread. Go's sockets never block, and on a busy
// connection that watch and those hand-overs take up to a sixth of an app's processor time.
type rawConn struct {
	net.Conn
	socket syscall.RawConn
}

func (c *rawConn) Read(p []byte) (n int, _ error) {
	if len(p) == 0 {
		return 0, nil
	}
	var errno syscall.Errno
	err := c.socket.Read(func(fd uintptr) (done bool) {
		n, errno = transfer(syscall.SYS_READ, fd, p)
		return errno != syscall.EAGAIN
	})
	if err = cmp.Or(err, c.failure("read", errno)); err == nil && n == 0 {
		return 0, io.EOF
	}
	return n, err
}

func (c *rawConn) Write(p []byte) (written int, _ error) {
	var errno syscall.Errno
	err := c.socket.Write(func(fd uintptr) (done bool) {
		var n int
		for errno = 0; errno == 0 && written < len(p); written += n {
			n, errno = transfer(syscall.SYS_WRITE, fd, p[written:])
		}
		return errno != syscall.EAGAIN
	})
	return written, cmp.Or(err, c.failure("write", errno))
}

// WriteNow writes what the socket has room for, and returns how much that is. The next Write meets any error again.
func (c *rawConn) WriteNow(p []byte) (written int) {
	if len(p) > 0 {
		_ = c.socket.Write(func(fd uintptr) (done bool) {
			written, _ = transfer(syscall.SYS_WRITE, fd, p)
			return true
		})
	}
	return written
}

// failure returns the error that package net would, or nil.
func (c *rawConn) failure(op string, errno syscall.Errno) error {
	if errno == 0 {
		return nil
	}
	return &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: os.NewSyscallError(op, errno)}
}

// The monitor thread also preempts goroutines. It sleeps while the program is idle, until the next timer or ordinary
// system call. So calls are raw only for monitorPeriod after an ordinary one, and a timer marks the end of that.
const monitorPeriod = 10 * time.Millisecond

var monitored atomic.Bool

// transfer reads or writes once.
func transfer(call, fd uintptr, p []byte) (int, syscall.Errno) {
	var n uintptr
	errno := syscall.EINTR
	for errno == syscall.EINTR {
		if monitored.Load() || monitored.Swap(true) {
			n, _, errno = syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)))
		} else {
			time.AfterFunc(monitorPeriod, func() { monitored.Store(false) })
			n, _, errno = syscall.Syscall(call, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)))
		}
	}
	return max(0, int(n)), errno
}
