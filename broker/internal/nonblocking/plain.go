//go:build !linux || race

package nonblocking

import "net"

// Wrap returns conn. Only Linux promises to keep its raw system calls, and the race detector learns from ordinary ones who has waited for whom.
func Wrap(conn net.Conn) net.Conn { return conn }
