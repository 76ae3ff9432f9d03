//go:build !linux || race

package tcp

import "net"

// Tune returns conn. Only Linux promises to keep its raw system calls, and the race detector learns from ordinary ones who has waited for whom.
func Tune(conn net.Conn) net.Conn { return conn }
