package h2

import (
	"errors"
	"io"

	"golang.org/x/net/http2"
)

var (
	errNotHTTP2 = errors.New("the client does not speak HTTP/2")
	errProtocol = http2.ConnectionError(http2.ErrCodeProtocol)

	headerTooLarge = []Field{{Name: ":status", Value: "431"}}
)

// greet answers the client's preface, and goes on as the reader.
func (c *Conn) greet() {
	preface := make([]byte, len(http2.ClientPreface))
	if _, err := io.ReadFull(c.input, preface); err != nil {
		c.Close(err)
		return
	}
	if string(preface) != http2.ClientPreface {
		c.Close(errNotHTTP2)
		return
	}
	c.mu.Lock()
	_ = c.queue().WriteSettings(
		http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: uint32(c.options.MaxStreams)},
		http2.Setting{ID: http2.SettingInitialWindowSize, Val: StreamWindow},
		http2.Setting{ID: http2.SettingMaxFrameSize, Val: MaxFrameSize},
		http2.Setting{ID: http2.SettingMaxHeaderListSize, Val: MaxHeaderBytes},
	)
	_ = c.queue().WriteWindowUpdate(0, Window-defaultWindow)
	c.mu.Unlock()
	c.read()
}

// read is the reader's loop. It may take over from one that has gathered requests.
func (c *Conn) read() {
	c.mu.Lock()
	reading := c.submitGathered()
	c.mu.Unlock()
	for reading {
		reading = c.receive(c.frames.ReadFrame())
	}
}

// receive reports whether the calling goroutine is to read on.
func (c *Conn) receive(frame http2.Frame, err error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.err == nil && c.out.len() > maxQueued { // nearly any frame can ask for an answer
		c.room.Wait()
	}
	if c.err != nil {
		return false
	}
	var fed *Stream
	if err == nil {
		fed, err = c.handle(frame)
	} else if malformed, is := errors.AsType[http2.StreamError](err); is { // it may have held a header, to which later ones could refer
		err = http2.ConnectionError(malformed.Code)
	}
	if err != nil {
		c.stopReading(err)
		return false
	}
	if !c.headers.unfinished {
		c.noteFrame()
	}
	if fed != nil && fed.handler != nil && !c.lend(&c.reader, fed.start()) {
		return false
	}
	return c.submitGathered()
}

// submitGathered does so unless more has come. It reports whether the calling goroutine is still the reader.
func (c *Conn) submitGathered() bool {
	return c.gathered.run == nil || c.input.Buffered() > 0 || c.lend(&c.reader, c.takeGathered())
}

// stopReading tells a client that has broken the protocol how, before the connection ends.
func (c *Conn) stopReading(cause error) {
	code, violated := errors.AsType[http2.ConnectionError](cause)
	if errors.Is(cause, http2.ErrFrameTooLarge) {
		code, violated = http2.ConnectionError(http2.ErrCodeFrameSize), true
	}
	if violated {
		c.violation = cause
		c.failStreams()
		c.goAway(http2.ErrCode(code))
		c.closeSoon()
		c.unlocked(func() { _, _ = c.input.WriteTo(io.Discard) })
	}
	c.close(cause)
}

// handle returns the stream, if any, of whose request the frame has brought a part or the end.
func (c *Conn) handle(frame http2.Frame) (fed *Stream, err error) {
	if !c.greeted && frame.Header().Type != http2.FrameSettings {
		return nil, errProtocol
	}
	switch f := frame.(type) {
	case *http2.HeadersFrame:
		c.headers.begin(f)
		return c.onFragment(f)
	case *http2.ContinuationFrame:
		return c.onFragment(f)
	case *http2.DataFrame:
		return c.onData(f)
	case *http2.WindowUpdateFrame:
		err = c.onWindowUpdate(f)
	case *http2.RSTStreamFrame:
		err = c.onReset(f)
	case *http2.SettingsFrame:
		err = c.onSettings(f)
	case *http2.PingFrame:
		c.onPing(f)
	case *http2.GoAwayFrame:
		c.leave()
	case *http2.PushPromiseFrame:
		err = errProtocol
	}
	return nil, err // priorities and unknown frames are ignored
}

// find returns nil for a stream that is closed, since frames may have been on their way. One that was never opened is an error.
func (c *Conn) find(id uint32) (*Stream, error) {
	if id%2 == 0 || id > c.lastSeen {
		return nil, errProtocol
	}
	if s := c.streams[id]; s != nil && s.err == nil {
		return s, nil
	}
	return nil, nil
}

// see takes note of a new stream's id.
func (c *Conn) see(id uint32) error {
	if id%2 == 0 || id <= c.lastSeen {
		return errProtocol
	}
	c.lastSeen = id
	return nil
}

func (c *Conn) onFragment(f fragment) (fed *Stream, _ error) {
	if err := c.headers.decode(f); err != nil || c.headers.unfinished {
		return nil, err
	}
	h := &c.headers.header
	s := c.streams[h.stream]
	switch { // on an open stream these are trailers, which mean nothing to gRPC
	case s == nil:
		return c.onRequest(h)
	case s.requestEnded:
		s.reset(http2.ErrCodeStreamClosed)
	case !h.last || h.malformed:
		s.reset(http2.ErrCodeProtocol)
	default:
		s.endRequest()
	}
	return s, nil
}

func (c *Conn) onRequest(h *header) (fed *Stream, _ error) {
	switch err := c.see(h.stream); {
	case err != nil:
		return nil, err
	case h.malformed:
		return nil, c.queue().WriteRSTStream(h.stream, http2.ErrCodeProtocol)
	case c.leaving || len(c.streams) >= c.options.MaxStreams:
		return nil, c.queue().WriteRSTStream(h.stream, http2.ErrCodeRefusedStream)
	}
	s := &Stream{conn: c, id: h.stream, inflow: newInflow(StreamWindow)}
	s.arrived.L = &c.mu
	c.streams[s.id], c.lastAccepted = s, s.id
	if h.last {
		s.endRequest()
		fed = s
	}
	if h.tooLarge() {
		s.end(headerTooLarge)
	} else {
		s.handler = c.options.Open(s, h.fields)
		c.watchLoans()
	}
	return fed, nil
}

func (c *Conn) onData(f *http2.DataFrame) (fed *Stream, _ error) {
	s, err := c.find(f.StreamID)
	size := int(f.Length) // with the padding
	switch {
	case err != nil:
		return nil, err
	case !c.inflow.take(size):
		return nil, http2.ConnectionError(http2.ErrCodeFlowControl)
	case s == nil:
	case s.requestEnded:
		s.reset(http2.ErrCodeStreamClosed)
	case !s.inflow.take(size):
		s.reset(http2.ErrCodeFlowControl)
	default:
		kept := s.feed(f.Data())
		if f.StreamEnded() {
			s.endRequest()
		}
		s.free(size - kept)
		return s, nil
	}
	c.free(&c.inflow, 0, size)
	return nil, nil
}

func (c *Conn) onReset(f *http2.RSTStreamFrame) error {
	s, err := c.find(f.StreamID)
	if s != nil {
		s.fail(errCancelled)
	}
	return err
}

func (c *Conn) onSettings(f *http2.SettingsFrame) error {
	if f.IsAck() {
		return nil
	}
	window := c.initialSendWindow
	err := f.ForeachSetting(func(s http2.Setting) error {
		switch s.ID {
		case http2.SettingInitialWindowSize:
			window = int64(s.Val)
		case http2.SettingHeaderTableSize:
			c.out.encoder.SetMaxDynamicTableSize(s.Val)
		}
		return s.Valid()
	})
	if err == nil {
		err = c.setInitialSendWindow(window)
	}
	if err != nil {
		return err
	}
	c.greeted = true
	c.greeting.Stop()
	_ = c.queue().WriteSettingsAck()
	return nil
}
