package h2_test

import (
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/fxmq/fxmq/broker/internal/rocketmq5/h2"
)

func TestAClientThatBreaksTheProtocolIsToldAndClosed(t *testing.T) {
	const open, idle = 3, 5
	setting := func(id http2.SettingID, value uint32) func(*client) error {
		return func(c *client) error { return c.WriteSettings(http2.Setting{ID: id, Val: value}) }
	}
	header := func(id uint32, block []byte, whole bool) func(*client) error {
		return func(c *client) error {
			return c.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: block, EndHeaders: whole})
		}
	}
	get := []byte{0x82}
	for code, violations := range map[http2.ErrCode]map[string]func(*client) error{
		http2.ErrCodeProtocol: {
			"data on an idle stream":      func(c *client) error { return c.WriteData(idle, true, nil) },
			"data on the connection":      func(c *client) error { return c.WriteData(0, true, nil) },
			"a reset of an idle stream":   func(c *client) error { return c.WriteRSTStream(idle, http2.ErrCodeCancel) },
			"a window for an idle stream": func(c *client) error { return c.WriteWindowUpdate(2, 1) },
			"a window update of nothing":  func(c *client) error { return c.WriteWindowUpdate(open, 0) },
			"an even stream":              header(4, get, true),
			"an earlier stream":           header(1, get, true),
			"a stray continuation":        func(c *client) error { return c.WriteContinuation(open, true, get) },
			"a ping within a header":      func(c *client) error { c.NoError(header(idle, get, false)(c)); return c.WritePing(false, [8]byte{}) },
			"more padding than data":      func(c *client) error { return c.WriteRawFrame(http2.FrameData, http2.FlagDataPadded, open, []byte{9}) },
			"more padding than header": func(c *client) error {
				return c.WriteRawFrame(http2.FrameHeaders, http2.FlagHeadersPadded, idle, []byte{9})
			},
			"a push":                 func(c *client) error { return c.WritePushPromise(http2.PushPromiseParam{StreamID: open, PromiseID: 2}) },
			"too small a frame size": setting(http2.SettingMaxFrameSize, frameSize-1),
			"a header that goes on": func(c *client) error {
				c.NoError(header(idle, slices.Repeat(get, h2.MaxHeaderBytes), false)(c))
				return c.WriteContinuation(idle, false, get)
			},
		},
		http2.ErrCodeCompression: {
			"an unknown index":    header(idle, []byte{0xff, 0x01}, true),
			"too large a table":   header(idle, []byte{0x3f, 0xe2, 0x1f}, true), // 4,097 bytes
			"half a header field": header(idle, []byte{0x00, 0x05, 'a'}, true),
		},
		http2.ErrCodeFrameSize: {
			"too large a frame": func(c *client) error { return c.WriteData(open, false, make([]byte, h2.MaxFrameSize+1)) },
		},
		http2.ErrCodeFlowControl: {
			"too large a window":       func(c *client) error { return c.WriteWindowUpdate(0, math.MaxInt32) },
			"too large an initial one": setting(http2.SettingInitialWindowSize, math.MaxInt32+1),
			"a stream's made too large": func(c *client) error {
				c.NoError(c.WriteWindowUpdate(open, 1))
				return setting(http2.SettingInitialWindowSize, math.MaxInt32)(c)
			},
			"more data than is expected": func(c *client) error {
				c.upload(open, h2.StreamWindow)
				c.upload(c.open(false), h2.StreamWindow)
				return c.WriteData(open, false, []byte{0})
			},
		},
	} {
		for name, violate := range violations {
			t.Run(name, func(t *testing.T) {
				c := connect(t)
				c.nextID = open
				c.NoError(c.WriteData(c.open(false), false, nil))
				s := <-c.started
				c.NoError(violate(c))
				c.GreaterOrEqual(c.wantGoAway(code), uint32(open))
				<-s.Context().Done()
				c.NoError(c.socket.Close())
				c.Error(<-c.ended)
			})
		}
	}
}

func TestAFaultWithinAStreamResetsOnlyThat(t *testing.T) {
	for name, test := range map[string]struct {
		ended bool
		fault func(c *client, id uint32)
		code  http2.ErrCode
	}{
		"data after the end":       {true, func(c *client, id uint32) { c.upload(id, 1) }, http2.ErrCodeStreamClosed},
		"trailers after the end":   {true, func(c *client, id uint32) { c.writeHeader(id, true, trailers...) }, http2.ErrCodeStreamClosed},
		"trailers without the end": {false, func(c *client, id uint32) { c.writeHeader(id, false, trailers...) }, http2.ErrCodeProtocol},
		"malformed trailers":       {false, func(c *client, id uint32) { c.writeHeader(id, true, h2.Field{Name: "Upper"}) }, http2.ErrCodeProtocol},
		"too large a window":       {true, func(c *client, id uint32) { c.NoError(c.WriteWindowUpdate(id, math.MaxInt32)) }, http2.ErrCodeFlowControl},
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t)
			id, s := c.start(test.ended)
			test.fault(c, id)
			c.wantReset(id, test.code)
			c.Error(s.Context().Err())
			answer(s)
			c.wantServed()
		})
	}
}

func TestFramesThatMeanNothingAreIgnored(t *testing.T) {
	c := connect(t)
	c.wantServed()
	const closed = 1
	c.upload(closed, 1)
	c.NoError(c.WriteWindowUpdate(closed, 1))
	c.NoError(c.WriteRSTStream(closed, http2.ErrCodeCancel))
	c.NoError(c.WritePriority(99, http2.PriorityParam{StreamDep: closed}))
	c.NoError(c.WriteRawFrame(0xee, 0, 99, []byte("unknown")))
	c.NoError(c.WritePing(true, [8]byte{}))
	c.NoError(c.WriteSettingsAck())
	c.set(0xee, 1)
	c.wantServed()
}

func TestTrailersEndARequest(t *testing.T) {
	c := connect(t)
	id := c.open(false)
	c.writeHeader(id, true, trailers...)
	c.Equal(io.EOF, (<-c.started).ReadFull(make([]byte, 1), never))
}

func TestAHeaderMayComeInPiecesUpToItsLimit(t *testing.T) {
	c := connect(t)
	header := slices.Concat(request, []h2.Field{{Name: "long", Value: strings.Repeat("x", h2.MaxHeaderBytes-200)}})
	id, block := c.newID(), c.encode(header...)
	c.NoError(c.WriteHeaders(http2.HeadersFrameParam{StreamID: id, EndStream: true}))
	for piece := range slices.Chunk(block, 1000) {
		c.NoError(c.WriteContinuation(id, false, piece))
	}
	c.NoError(c.WriteContinuation(id, true, nil))
	c.Equal(header, <-c.headers)
	<-c.started

	repeated := h2.Field{Name: "short", Value: strings.Repeat("x", 1000)} // each repeat takes one byte
	id = c.open(false, slices.Repeat([]h2.Field{repeated}, 1000)...)
	refusal := next[*http2.MetaHeadersFrame](c)
	c.Equal("431", refusal.PseudoValue("status"))
	c.True(refusal.StreamEnded())
	c.wantReset(id, http2.ErrCodeNo)

	for _, malformed := range [][]h2.Field{
		{{Name: "broken", Value: "a\nb"}}, {{Name: "Upper"}}, {{Name: "two words"}}, {{Name: ""}},
		{{Name: ":path"}}, {{Name: ":status"}}, {{Name: "plain"}, {Name: ":scheme"}},
	} {
		id = c.open(false, malformed...)
		c.wantReset(id, http2.ErrCodeProtocol)
		c.upload(id, 1)
	}
	c.open(true, repeated)
	c.Equal(repeated, (<-c.headers)[2], "both ends still have the same table")
}

func TestResponsesKeepToTheClientsHeaderTable(t *testing.T) {
	c := connect(t)
	c.wantServed()
	for _, size := range []uint32{0, 64, 1 << 20} {
		c.set(http2.SettingHeaderTableSize, size)
		if size == 0 {
			c.ReadMetaHeaders = hpack.NewDecoder(0, nil)
		}
		c.ReadMetaHeaders.SetAllowedMaxDynamicTableSize(min(size, 4<<10))
		c.wantServed()
		c.wantServed()
	}
}

func TestAClientThatDoesNotBeginWithHTTP2IsClosed(t *testing.T) {
	c := dial(t, timeouts)
	got(io.WriteString(c.socket, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"))
	c.ErrorContains(<-c.ended, "does not speak HTTP/2")
	c.Empty(got(io.ReadAll(c.socket)))

	c = dial(t, timeouts)
	got(io.WriteString(c.socket, http2.ClientPreface))
	c.open(true) // before any settings
	next[*http2.SettingsFrame](c)
	c.wantGoAway(http2.ErrCodeProtocol)
	c.Empty(c.headers)
}
