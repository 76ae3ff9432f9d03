// Package nonblocking reads and writes TCP connections without telling Go's scheduler of each system call.
//
// Go takes every call for one that may block. So it wakes its monitor thread, which then looks every 20 µs
// whether to give the caller's processor to another thread. Go's sockets never block, and on a busy
// connection that watch and those hand-overs take about a seventh of an app's processor time.
package nonblocking
