// Package tcp makes the connections between clients and a server cheaper on Linux.
package tcp
