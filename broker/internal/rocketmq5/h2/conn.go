// Package h2 is the server's end of an HTTP/2 connection, with what gRPC needs of it. Frames and HPACK are x/net's.
//
// A connection has one goroutine that reads and one that writes. A stream's handler starts on the first, and
// can be resumed on the second, so a short call needs no goroutine, and answers that are ready together share a
// write. A handler may still wait whenever it likes: it then keeps the goroutine, and the connection starts another.
//
// A stream's window is given back only as its handler reads, and a write waits until little is queued before it.
// So a handler can ask for memory before it reads a message, and knows when that of its answer is free.
package h2

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"sync"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const (
	// These are the protocol's defaults. Frames are never written larger, since every client takes that size.
	defaultWindow, defaultFrameSize, defaultTableSize = 1<<16 - 1, 16 << 10, 4 << 10

	// MaxFrameSize is the largest frame that a client may send.
	MaxFrameSize = 64 << 10
	// MaxHeaderBytes bounds a request's decoded header.
	MaxHeaderBytes = 8 << 10
	// Window bounds what a client has sent and no handler has read.
	Window = 512 << 10
	// StreamWindow is only half of that, so that one stream can wait before it reads, and stop no other.
	StreamWindow = Window / 2

	readSize = 16 << 10
)

// ErrClosed is why a connection has ended that was shut down, or was idle.
var ErrClosed = errors.New("the server has closed the connection")

// A Field is a header or a trailer.
type Field = hpack.HeaderField

// Options configure a [Conn].
type Options struct {
	// Context is the parent of each stream's.
	Context context.Context
	// Open returns a new stream's handler. It must not keep the header, wait, or use the stream yet.
	// The handler starts once some of the request has come, and is dropped if the stream is reset before that.
	Open func(s *Stream, header []Field) (handler func())
	// Panicked is called on a handler's stack, with what it has panicked with. Its stream is then reset.
	Panicked func(value any)
	// MaxStreams bounds the streams that have not been ended by their handlers, even if the client has reset them.
	MaxStreams int
	Timeouts
}

// A Conn serves one client. Goroutines may share it.
type Conn struct {
	options Options
	socket  io.Writer
	closed  chan struct{}
	// input, frames and headers are the reader's own.
	input   *bufio.Reader
	frames  *http2.Framer
	headers headerReader

	// mu guards the rest, and the streams.
	mu      sync.Mutex
	streams map[uint32]*Stream
	// lastSeen is the highest stream that the client has opened, and lastAccepted the highest that was not refused.
	lastSeen, lastAccepted uint32
	// greeted is set by the client's first settings, and leaving by our GOAWAY.
	greeted, leaving bool
	// violation is how the client has broken the protocol, and err why the connection has ended.
	violation, err error

	inflow inflow
	// sendWindow is the connection's, and initialSendWindow what each stream begins with.
	sendWindow, initialSendWindow int64

	out output
	// work wakes the writer, and room those who wait for a window or for the output to shrink.
	work, room sync.Cond
	lending
	pings
	timers
}

// NewConn returns a connection that is to be run.
func NewConn(socket io.ReadWriter, options Options) *Conn {
	c := &Conn{
		options: options, socket: socket, closed: make(chan struct{}), input: bufio.NewReaderSize(socket, readSize),
		streams: map[uint32]*Stream{}, inflow: newInflow(Window), sendWindow: defaultWindow, initialSendWindow: defaultWindow,
	}
	c.frames = http2.NewFramer(nil, c.input)
	c.frames.SetMaxReadFrameSize(MaxFrameSize)
	c.frames.SetReuseFrames()
	c.headers.init()
	c.out.init()
	c.work.L, c.room.L = &c.mu, &c.mu
	c.reader.loop, c.writer.loop = c.read, c.write
	c.mu.Lock()
	defer c.mu.Unlock()
	c.startTimers()
	return c
}

// Run returns why the connection has ended. The caller then closes the socket. Handlers may still be running.
func (c *Conn) Run() error {
	go c.write()
	go c.greet()
	<-c.closed
	return c.err
}

// Shutdown refuses further streams, and ends the connection once the others have been answered. It does not wait.
func (c *Conn) Shutdown() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leave()
}

func (c *Conn) leave() {
	switch {
	case !c.greeted:
		c.close(ErrClosed)
	case !c.leaving:
		c.goAway(http2.ErrCodeNo)
	}
}

func (c *Conn) goAway(code http2.ErrCode) {
	c.leaving = true
	_ = c.queue().WriteGoAway(c.lastAccepted, code, nil)
}

// Close ends the connection, and fails its streams. It does not wait.
func (c *Conn) Close(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.close(cause)
}

func (c *Conn) close(cause error) {
	if c.err != nil {
		return
	}
	c.err = cmp.Or(c.violation, cause)
	c.failStreams()
	c.stopTimers()
	c.dispatchAll()
	c.work.Signal()
	c.room.Broadcast()
	close(c.closed)
}

func (c *Conn) failStreams() {
	for _, s := range c.streams {
		s.fail(errConnLost)
	}
}
