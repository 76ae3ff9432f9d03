package h2

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/net/http2"
)

var (
	errCancelled = errors.New("the client has reset the stream")
	errConnLost  = errors.New("the connection has ended")
	errEnded     = errors.New("the stream has ended")
	errDiscarded = errors.New("the rest of the request was discarded")
)

// A shortBuffer holds a short request. Those that are used again are still in the processor's cache.
type shortBuffer [2 << 10]byte

var shortBuffers = sync.Pool{New: func() any { return new(shortBuffer) }}

// A Stream is one request and its response. Its handler must call [Stream.End], in whichever step and
// whatever has failed. One goroutine may read while another writes. A zero deadline is none.
type Stream struct {
	conn *Conn
	id   uint32
	// handler is nil once it has been started.
	handler func()
	// err is set once no frame may be sent on the stream.
	err    error
	ctx    context.Context
	cancel context.CancelCauseFunc

	// received takes the window until all of it has been read, since only then its memory is free.
	received []byte
	read     int
	// short is where received began.
	short *shortBuffer
	// readErr follows what has been received.
	readErr      error
	requestEnded bool
	arrived      sync.Cond
	inflow       inflow

	// sendCredit is what the client has added to the stream's window, less what has been sent.
	sendCredit int64
}

// feed returns how much of the data it has kept.
func (s *Stream) feed(data []byte) int {
	if s.readErr != nil || len(data) == 0 {
		return 0
	}
	if s.received == nil && len(data) <= len(s.short) {
		s.short = shortBuffers.Get().(*shortBuffer)
		s.received = s.short[:0]
	}
	s.received = append(s.received, data...)
	s.arrived.Signal()
	return len(data)
}

func (s *Stream) endRequest() {
	if s.requestEnded = true; s.readErr == nil {
		s.readErr = io.EOF
	}
	s.arrived.Signal()
}

// ReadFull fills a buffer from the request. At its end, it fails as [io.ReadFull] does.
func (s *Stream) ReadFull(buffer []byte, deadline time.Time) error {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	for filled := 0; filled < len(buffer); {
		switch {
		case len(s.received) > 0:
			n := copy(buffer[filled:], s.received[s.read:])
			if filled, s.read = filled+n, s.read+n; s.read == len(s.received) {
				s.dropReceived()
			}
		case filled > 0 && errors.Is(s.readErr, io.EOF):
			return io.ErrUnexpectedEOF
		case s.readErr != nil:
			return s.readErr
		case !s.wait(&s.arrived, deadline):
			return os.ErrDeadlineExceeded
		}
	}
	return nil
}

func (s *Stream) dropReceived() {
	s.free(len(s.received))
	if s.short != nil {
		shortBuffers.Put(s.short)
	}
	s.received, s.read, s.short = nil, 0, nil
}

// CloseRead throws away the rest of the request, and fails a read that waits.
func (s *Stream) CloseRead() {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.closeRead(errDiscarded)
}

func (s *Stream) closeRead(cause error) {
	s.readErr = cause
	s.dropReceived()
	s.arrived.Signal()
}

// wait returns when there may be a change, or false at once if the deadline has passed.
func (s *Stream) wait(change *sync.Cond, deadline time.Time) bool {
	if !deadline.IsZero() {
		left := time.Until(deadline)
		if left <= 0 {
			return false
		}
		defer s.conn.after(left, change.Broadcast).Stop()
	}
	s.detach()
	change.Wait()
	return true
}

// WriteHeader begins the response. Like the trailers, it must fit in a frame of 16 KiB.
func (s *Stream) WriteHeader(header []Field) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if s.err == nil {
		s.conn.out.addHeader(s.id, header, false)
	}
}

// Write returns once the data is queued for the socket, where the last of it may
// wait for [Stream.Flush] or [Stream.End]. At the deadline it resets the stream.
func (s *Stream) Write(data []byte, deadline time.Time) error {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	for s.err == nil && len(data) > 0 {
		if n := min(int64(len(data)), defaultFrameSize, c.sendWindow, s.sendWindow()); n > 0 && c.out.len() < maxData {
			_ = c.out.frames.WriteData(s.id, false, data[:n])
			data, c.sendWindow, s.sendCredit = data[n:], c.sendWindow-n, s.sendCredit-n
		} else if c.work.Signal(); !s.wait(&c.room, deadline) {
			s.reset(http2.ErrCodeInternal)
		}
	}
	return s.err
}

// Flush has what is queued written. It does not wait.
func (s *Stream) Flush() {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.conn.work.Signal()
}

// End finishes the response, with trailers if there are any, and frees the stream's place. It does not wait.
func (s *Stream) End(trailers []Field) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.end(trailers)
}

func (s *Stream) end(trailers []Field) {
	switch {
	case s.err != nil:
	case len(trailers) > 0:
		s.conn.out.addHeader(s.id, trailers, true)
	default:
		_ = s.conn.out.frames.WriteData(s.id, true, nil)
	}
	if !s.requestEnded {
		s.reset(http2.ErrCodeNo) // which has the client stop sending, and keep the response
	}
	s.stop(errEnded)
	s.remove()
}

// reset fails the stream, and tells the client.
func (s *Stream) reset(code http2.ErrCode) {
	if s.err == nil {
		_ = s.conn.queue().WriteRSTStream(s.id, code)
		s.fail(http2.StreamError{StreamID: s.id, Code: code})
	}
}

// fail stops a stream whose handler may be writing, or may not have started.
func (s *Stream) fail(cause error) {
	s.stop(cause)
	s.conn.room.Broadcast()
	if s.handler != nil {
		s.handler = nil
		s.remove()
	}
}

func (s *Stream) stop(cause error) {
	if s.err != nil {
		return
	}
	s.err = cause
	s.closeRead(cause)
	if s.cancel != nil {
		s.cancel(cause)
	}
}

func (s *Stream) remove() {
	c := s.conn
	if delete(c.streams, s.id); len(c.streams) == 0 && c.err == nil {
		c.idle.Reset(c.options.Idle)
	}
	c.work.Signal()
}
