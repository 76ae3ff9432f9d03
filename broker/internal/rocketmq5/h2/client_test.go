package h2_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/fxmq/fxmq/broker/internal/rocketmq5/h2"
)

const (
	maxStreams = 8
	// defaultWindow and frameSize are the protocol's.
	defaultWindow, frameSize = 1<<16 - 1, 16 << 10
)

var (
	timeouts = h2.Timeouts{Greeting: 10 * time.Second, Idle: 2 * time.Minute, Silence: 25 * time.Second, Write: 20 * time.Second}
	never    time.Time

	request  = []h2.Field{{Name: ":method", Value: "POST"}, {Name: ":path", Value: "/"}}
	statusOK = []h2.Field{{Name: ":status", Value: "200"}}
	trailers = []h2.Field{{Name: "outcome", Value: "fine"}}
)

// A client writes and reads single frames, and has the server's end at hand.
type client struct {
	*require.Assertions
	*http2.Framer
	socket  net.Conn
	encoder *hpack.Encoder
	block   bytes.Buffer
	nextID  uint32

	server *h2.Conn
	// handle is each stream's handler. Unless it is changed before the first, it leaves the stream in started.
	handle  func(*h2.Stream)
	started chan *h2.Stream
	headers chan []h2.Field
	panics  chan any
	ended   chan error
}

func newClient(t *testing.T, near, far net.Conn, timeouts h2.Timeouts) *client {
	c := &client{
		Assertions: require.New(t), Framer: http2.NewFramer(near, near), socket: near, nextID: 1,
		started: make(chan *h2.Stream, 64), headers: make(chan []h2.Field, 1), panics: make(chan any, 64), ended: make(chan error, 1),
	}
	c.encoder, c.ReadMetaHeaders, c.AllowIllegalWrites = hpack.NewEncoder(&c.block), hpack.NewDecoder(4<<10, nil), true
	c.handle = func(s *h2.Stream) { c.started <- s }
	c.server = h2.NewConn(far, h2.Options{
		Context: context.WithoutCancel(t.Context()), MaxStreams: maxStreams, Timeouts: timeouts, Panicked: func(value any) { c.panics <- value },
		Open: func(s *h2.Stream, header []h2.Field) func() {
			select {
			case c.headers <- slices.Clone(header):
			default:
			}
			return func() { c.handle(s) }
		},
	})
	var serving sync.WaitGroup
	serving.Go(func() {
		defer far.Close()
		c.ended <- c.server.Run()
	})
	t.Cleanup(func() {
		near.Close()
		c.server.Close(h2.ErrClosed)
		serving.Wait()
	})
	return c
}

// dial returns a client on loopback that has sent nothing.
func dial(t *testing.T, timeouts h2.Timeouts) *client {
	listener := got(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	near := got(net.Dial("tcp", listener.Addr().String()))
	require.NoError(t, near.SetDeadline(time.Now().Add(time.Minute)))
	return newClient(t, near, got(listener.Accept()), timeouts)
}

func connect(t *testing.T, settings ...http2.Setting) *client {
	return dial(t, timeouts).greet(settings...)
}

// inVirtualTime has a client that has sent nothing, on a pipe. That holds no bytes, so a write waits for the read.
func inVirtualTime(t *testing.T, test func(*client)) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		test(newClient(t, near, far, timeouts))
	})
}

func (c *client) greet(settings ...http2.Setting) *client {
	got(io.WriteString(c.socket, http2.ClientPreface))
	c.NoError(c.WriteSettings(settings...))
	next[*http2.SettingsFrame](c)
	c.EqualValues(h2.Window-defaultWindow, next[*http2.WindowUpdateFrame](c).Increment)
	c.True(next[*http2.SettingsFrame](c).IsAck())
	return c
}

func (c *client) set(id http2.SettingID, value uint32) {
	c.NoError(c.WriteSettings(http2.Setting{ID: id, Val: value}))
	c.True(next[*http2.SettingsFrame](c).IsAck())
}

func (c *client) encode(fields ...h2.Field) []byte {
	c.block.Reset()
	for _, f := range fields {
		c.NoError(c.encoder.WriteField(f))
	}
	return bytes.Clone(c.block.Bytes())
}

func (c *client) newID() uint32 {
	c.nextID += 2
	return c.nextID - 2
}

func (c *client) writeHeader(id uint32, last bool, fields ...h2.Field) {
	c.NoError(c.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: c.encode(fields...), EndHeaders: true, EndStream: last}))
}

// open begins a stream, whose request has ended if last is set.
func (c *client) open(last bool, more ...h2.Field) uint32 {
	id := c.newID()
	c.writeHeader(id, last, slices.Concat(request, more)...)
	return id
}

// start is open, and waits for the handler.
func (c *client) start(last bool) (uint32, *h2.Stream) { return c.open(last), <-c.started }

func (c *client) upload(id uint32, size int) {
	for ; size > 0; size -= h2.MaxFrameSize {
		c.NoError(c.WriteData(id, false, make([]byte, min(size, h2.MaxFrameSize))))
	}
}

// download expects exactly so much data, and nothing after it.
func (c *client) download(id uint32, size int) {
	for size > 0 {
		f := next[*http2.DataFrame](c)
		c.Equal(id, f.StreamID)
		c.LessOrEqual(len(f.Data()), min(size, frameSize))
		size -= len(f.Data())
	}
	c.sync()
}

func next[F http2.Frame](c *client) F {
	frame, err := c.ReadFrame()
	c.NoError(err)
	f, is := frame.(F)
	c.True(is, "got %v, and wanted a %T", frame, f)
	return f
}

// sync returns once the server has handled all that was sent, and has had nothing else to say.
func (c *client) sync() {
	c.NoError(c.WritePing(false, [8]byte{7}))
	answer := next[*http2.PingFrame](c)
	c.True(answer.IsAck())
	c.Equal([8]byte{7}, answer.Data)
}

func (c *client) wantUpdate(id uint32, bytes int) {
	f := next[*http2.WindowUpdateFrame](c)
	c.Equal([]uint32{id, uint32(bytes)}, []uint32{f.StreamID, f.Increment})
}

func (c *client) wantReset(id uint32, code http2.ErrCode) {
	f := next[*http2.RSTStreamFrame](c)
	c.Equal(id, f.StreamID)
	c.Equal(code, f.ErrCode)
}

// wantGoAway passes over window updates.
func (c *client) wantGoAway(code http2.ErrCode) (lastStream uint32) {
	for {
		frame := next[http2.Frame](c)
		if frame.Header().Type != http2.FrameWindowUpdate {
			c.IsType(&http2.GoAwayFrame{}, frame)
			c.Equal(code, frame.(*http2.GoAwayFrame).ErrCode)
			return frame.(*http2.GoAwayFrame).LastStreamID
		}
	}
}

func answer(s *h2.Stream) {
	s.WriteHeader(statusOK)
	s.End(trailers)
}

func (c *client) wantAnswer(id uint32) {
	for i, want := range [][]h2.Field{statusOK, trailers} {
		f := next[*http2.MetaHeadersFrame](c)
		c.Equal(id, f.StreamID)
		c.Equal(want, f.Fields)
		c.Equal(i == 1, f.StreamEnded())
	}
}

// wantServed checks that the connection still takes a call.
func (c *client) wantServed() {
	id, s := c.start(true)
	answer(s)
	c.wantAnswer(id)
}

// takes checks how much virtual time a step needs.
func (c *client) takes(want time.Duration, step func()) {
	began := time.Now()
	step()
	c.Equal(want, time.Since(began))
}

// respond writes so many bytes in the background.
func respond(s *h2.Stream, size int, deadline time.Time) <-chan error {
	result := make(chan error, 1)
	go func() {
		defer s.Flush()
		result <- s.Write(make([]byte, size), deadline)
	}()
	return result
}

func got[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
