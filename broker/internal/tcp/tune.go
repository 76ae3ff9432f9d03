//go:build linux && !race

package tcp

import (
	"net"
	"syscall"
)

// Tune returns a connection that behaves as conn does, and takes less processor time if that is a TCP connection.
func Tune(conn net.Conn) net.Conn {
	plain, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	socket, err := plain.SyscallConn()
	if err != nil {
		return conn
	}
	if peer, ok := conn.RemoteAddr().(*net.TCPAddr); ok && peer.IP.IsLoopback() {
		stopPacing(socket)
	}
	return &rawConn{conn, socket}
}

// stopPacing is for a connection within one machine, which has no network to congest. A system that uses BBR
// would send a large answer in small parts, each after a timer. Reno does not, and every Linux has and allows it.
func stopPacing(socket syscall.RawConn) {
	_ = socket.Control(func(fd uintptr) { // either failure only costs time
		_ = syscall.SetsockoptString(int(fd), syscall.IPPROTO_TCP, syscall.TCP_CONGESTION, "reno")
	})
}
