// Package rpc is one gRPC call on a stream of package h2: its messages, the memory that they take, and its status.
package rpc

import (
	"context"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/fxmq/fxmq/broker/internal/rocketmq5/h2"
)

// A Code is a gRPC status.
type Code string

// The statuses that calls end with.
const (
	OK            Code = "0"
	Unimplemented Code = "12"
	Unavailable   Code = "14"
)

// A Call is used by one goroutine that reads, and one that writes.
type Call struct {
	stream *h2.Stream
	memory *Memory
	// Path names the method.
	Path                         string
	method, contentType, timeout string
	// answering is set once the response's header has been written.
	answering bool
	// reserved is what its writer has of the replies' budget.
	reserved int
}

const contentType = "application/grpc"

var (
	responseHeader = []h2.Field{{Name: ":status", Value: "200"}, {Name: "content-type", Value: contentType}}
	refusalHeader  = []h2.Field{{Name: ":status", Value: "415"}, {Name: "content-type", Value: "text/plain; charset=utf-8"}}
)

// NewCall returns the call on a new stream.
func NewCall(stream *h2.Stream, header []h2.Field, memory *Memory) Call {
	c := Call{stream: stream, memory: memory}
	for _, f := range header {
		switch f.Name {
		case ":path":
			c.Path = f.Value
		case ":method":
			c.method = f.Value
		case "content-type":
			c.contentType = f.Value
		case "grpc-timeout":
			c.timeout = f.Value
		}
	}
	return c
}

// Begin starts the call, which must be ended. If the request is none, it answers that and returns false.
func (c *Call) Begin() bool {
	if kind, _, _ := strings.Cut(c.contentType, ";"); c.method == "POST" && strings.TrimSuffix(kind, "+proto") == contentType {
		return true
	}
	c.CloseRead()
	if c.stream.WriteHeader(refusalHeader); c.method != "HEAD" {
		_ = c.stream.Write([]byte("this port serves RocketMQ 5's gRPC protocol\n"), stallDeadline()) // the client may be gone
	}
	c.stream.End(nil)
	return false
}

// End sends the call's status.
func (c *Call) End(code Code, reason string) {
	trailers := []h2.Field{{Name: "grpc-status", Value: string(code)}}
	if reason != "" {
		trailers = append(trailers, h2.Field{Name: "grpc-message", Value: url.PathEscape(reason)})
	}
	c.beginAnswer()
	c.stream.End(trailers)
}

func (c *Call) beginAnswer() {
	if !c.answering {
		c.answering = true
		c.stream.WriteHeader(responseHeader)
	}
}

// Context is [h2.Stream.Context].
func (c *Call) Context() context.Context { return c.stream.Context() }

// Detach is [h2.Stream.Detach].
func (c *Call) Detach() { c.stream.Detach() }

// Resume is [h2.Stream.Resume].
func (c *Call) Resume(next func()) { c.stream.Resume(next) }

// Gather is [h2.Stream.Gather].
func (c *Call) Gather(submit func()) { c.stream.Gather(submit) }

// CloseRead is [h2.Stream.CloseRead].
func (c *Call) CloseRead() { c.stream.CloseRead() }

var timeoutUnits = map[byte]time.Duration{
	'H': time.Hour, 'M': time.Minute, 'S': time.Second, 'm': time.Millisecond, 'u': time.Microsecond, 'n': time.Nanosecond,
}

// Timeout is how long the client waits for the call, or else the longest, whichever is shorter.
func (c *Call) Timeout(longest time.Duration) time.Duration {
	text := c.timeout
	if text == "" {
		return longest
	}
	unit := timeoutUnits[text[len(text)-1]]
	n, err := strconv.ParseUint(text[:len(text)-1], 10, 32)
	if err != nil || unit == 0 || time.Duration(n) > longest/unit {
		return longest
	}
	return time.Duration(n) * unit
}
