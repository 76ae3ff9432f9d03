package wire

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

// idleReader gives each read from the socket a deadline.
type idleReader struct {
	conn net.Conn
	idle time.Duration
	// until is when a frame that has begun must be whole.
	until time.Time
	// filled is set if the last read got all that it asked for, so that the rest of a frame has probably come too.
	filled   bool
	caughtUp func()
}

func (r *idleReader) Read(p []byte) (int, error) {
	if !r.filled || r.until.IsZero() {
		r.caughtUp()
	}
	deadline := time.Now().Add(r.idle)
	if !r.until.IsZero() && r.until.Before(deadline) {
		deadline = r.until
	}
	if err := r.conn.SetReadDeadline(deadline); err != nil {
		return 0, err
	}
	n, err := r.conn.Read(p)
	r.filled = n == len(p)
	return n, err
}

func (l *Link) read() error {
	in := bufio.NewReaderSize(&l.socket, SmallFrame)
	defer l.options.CaughtUp()
	var frame Frame
	for {
		prefix, err := in.Peek(4)
		if err != nil {
			return err
		}
		size := int(int32(be.Uint32(prefix)))
		if size < 4 || size > l.options.MaxFrame {
			return fmt.Errorf("%w frame: it claims %d bytes, and the limit is %d", ErrMalformed, size, l.options.MaxFrame)
		}
		_, _ = in.Discard(4) // they are in the buffer
		if size > SmallFrame {
			err = l.readLarge(in, size, &frame)
		} else {
			err = l.readSmall(in, size, &frame)
		}
		if l.socket.until = (time.Time{}); err != nil {
			return err
		}
	}
}

func (l *Link) readSmall(in *bufio.Reader, size int, frame *Frame) error {
	if in.Buffered() < size {
		l.socket.until = time.Now().Add(stallTimeout)
	}
	data, err := in.Peek(size)
	if err == nil {
		err = l.dispatch(data, frame)
		_, _ = in.Discard(size) // they are in the buffer
	}
	return err
}

var largeFrames = sync.Pool{New: func() any { return new([]byte) }}

func (l *Link) readLarge(in io.Reader, size int, frame *Frame) error {
	if l.options.Reserve != nil {
		release, err := l.options.Reserve(l.ctx, size)
		if err != nil {
			return err
		}
		defer release()
	}
	buf := largeFrames.Get().(*[]byte)
	defer largeFrames.Put(buf)
	if cap(*buf) < size {
		*buf = make([]byte, size, size+size/8)
	}
	l.socket.until = time.Now().Add(stallTimeout)
	if _, err := io.ReadFull(in, (*buf)[:size]); err != nil {
		return err
	}
	return l.dispatch((*buf)[:size], frame)
}

func (l *Link) dispatch(data []byte, frame *Frame) error {
	if err := frame.Parse(data); err != nil {
		return err
	}
	defer func() { frame.Body = nil }()
	switch {
	case l.options.Receive != nil:
		l.options.Receive(frame, data)
	case !frame.Reply:
		l.options.Serve(frame)
	case frame.Code == Partial:
		return l.passPart(frame)
	default:
		l.Settle(frame)
	}
	return nil
}

func (l *Link) passPart(reply *Frame) error {
	l.mu.Lock()
	caller, ok := l.calls.find(reply.Opaque).(PartCaller)
	l.mu.Unlock()
	if !ok {
		return fmt.Errorf("%w reply: its request takes no parts", ErrMalformed)
	}
	return caller.Part(reply)
}

// Settle gives a reply to the caller that waits for it, if one does. It is for [LinkOptions.Receive].
func (l *Link) Settle(reply *Frame) {
	if caller := l.forget(reply.Opaque); caller != nil {
		caller.Replied(reply, nil)
	}
}
