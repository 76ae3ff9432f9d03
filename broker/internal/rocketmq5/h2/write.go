package h2

import (
	"bytes"
	"sync"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// While maxData bytes are queued for the socket, handlers wait to write. Above maxQueued the reader waits too.
const maxData, maxQueued = 64 << 10, 128 << 10

// buffers are shared, so that a quiet connection has none.
var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// An output has the frames that wait for the writer. Adding one cannot fail.
type output struct {
	queued  *bytes.Buffer
	frames  *http2.Framer
	encoder *hpack.Encoder
	block   bytes.Buffer
}

func (o *output) init() { o.frames, o.encoder = http2.NewFramer(o, nil), hpack.NewEncoder(&o.block) }

// Write is for the framer.
func (o *output) Write(frame []byte) (int, error) {
	if o.queued == nil {
		o.queued = buffers.Get().(*bytes.Buffer)
	}
	return o.queued.Write(frame)
}

func (o *output) len() int {
	if o.queued == nil {
		return 0
	}
	return o.queued.Len()
}

// addHeader is for fields that fit in one frame.
func (o *output) addHeader(stream uint32, fields []Field, last bool) {
	o.block.Reset()
	for _, f := range fields {
		_ = o.encoder.WriteField(f)
	}
	_ = o.frames.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: o.block.Bytes(), EndHeaders: true, EndStream: last})
}

// queue returns the framer for a frame that is to be written at once.
func (c *Conn) queue() *http2.Framer {
	c.work.Signal()
	return c.out.frames
}

// write is the writer's loop. It runs the resumed handlers first, so that their answers share a write.
func (c *Conn) write() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.err == nil {
		switch {
		case len(c.resumed) > 0 && c.out.len() < maxData:
			next := c.resumed[0]
			c.resumed[0], c.resumed = step{}, c.resumed[1:]
			if !c.lend(&c.writer, next) {
				return
			}
		case c.out.len() > 0:
			c.flush()
		default:
			if c.leaving && len(c.streams) == 0 {
				c.closeSoon()
			}
			c.work.Wait()
		}
	}
}

func (c *Conn) flush() {
	c.payEarly()
	frames := c.out.queued
	c.out.queued = nil
	c.room.Broadcast()
	c.stall.Reset(c.options.Write)
	var err error
	c.unlocked(func() { _, err = c.socket.Write(frames.Bytes()) })
	c.stall.Stop()
	frames.Reset()
	buffers.Put(frames)
	if err != nil {
		c.close(err)
	}
}
