package wire

import (
	"io"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAFrameThatStopsHalfwayEndsTheLinkByTheEarlierLimit(t *testing.T) {
	for name, c := range map[string]struct {
		size       uint32
		idle, want time.Duration
	}{
		"a client must notice before its leases go": {2 * SmallFrame, NativeIdle, NativeIdle},
		"a large frame": {2 * SmallFrame, time.Hour, stallTimeout},
		"a small frame": {100, time.Hour, stallTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				own, peer := net.Pipe()
				go func() { _, _ = peer.Write(append(be.AppendUint32(nil, c.size), "the start"...)) }()
				start := time.Now()
				require.Error(t, NewLink(own, LinkOptions{Idle: c.idle, MaxFrame: MaxFrameSize}).Run())
				require.Equal(t, c.want, time.Since(start))
			})
		})
	}
}

func TestASlowReaderIsNotAStalledOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		own, peer := net.Pipe()
		link := NewLink(own, LinkOptions{Idle: time.Hour})
		defer link.Close(ErrLinkClosed)
		link.Send(&Frame{Body: make([]byte, 8<<20)})
		go func() { _ = link.Run() }()
		for range 8 {
			time.Sleep(stallTimeout / 2)
			_, err := io.CopyN(io.Discard, peer, 1<<20)
			require.NoError(t, err)
		}
	})
}

func TestAnOpaqueThatComesRoundAgainSparesALongPoll(t *testing.T) {
	link, caller := NewLink(nil, LinkOptions{}), CallerFunc(func(*Frame, error) {})
	poll, err := link.Start(new(Frame), caller)
	require.NoError(t, err)
	link.calls.last-- // 2³² - 1 requests later
	next, err := link.Start(new(Frame), caller)
	require.NoError(t, err)
	require.NotEqual(t, poll, next)
}

// A narrowConn takes only so many bytes without waiting. It keeps those out of its pipe.
type narrowConn struct {
	net.Conn
	room  int
	taken []byte
}

func (c *narrowConn) WriteNow(p []byte) int {
	c.taken = append(c.taken, p[:min(len(p), c.room)]...)
	return min(len(p), c.room)
}

func TestWhatCannotBeWrittenAtOnceFollowsInOrder(t *testing.T) {
	frames := []*Frame{{Reply: true, Body: []byte("first")}, {Reply: true, Body: []byte("second")}}
	want := frames[1].Append(frames[0].Append(nil))
	for _, room := range []int{0, 7, len(want)} {
		synctest.Test(t, func(t *testing.T) {
			own, peer := net.Pipe()
			conn := &narrowConn{Conn: own, room: room}
			link := NewLink(conn, LinkOptions{Idle: time.Hour})
			defer link.Close(ErrLinkClosed)
			go func() { _ = link.Run() }()
			link.Now(func() {
				link.Send(frames[0])
				synctest.Wait() // in which the writer would take it
				link.Send(frames[1])
			})
			require.Len(t, conn.taken, room)
			rest := make([]byte, len(want)-room)
			_, err := io.ReadFull(peer, rest)
			require.NoError(t, err)
			require.Equal(t, want, append(conn.taken, rest...))
			require.NoError(t, link.Flush(t.Context()))
		})
	}
}

func TestAReaderHasCaughtUpUnlessTheRestOfAFrameIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		own, peer := net.Pipe()
		var unsettled atomic.Int32
		link := NewLink(own, LinkOptions{
			Idle: time.Hour, MaxFrame: MaxFrameSize, Serve: func(*Frame) { unsettled.Add(1) }, CaughtUp: func() { unsettled.Store(0) },
		})
		go func() { _ = link.Run() }()
		frame := (&Frame{Body: make([]byte, SmallFrame*2/3)}).Append(nil)
		two := slices.Concat(frame, frame)
		after := func(bytes []byte) int32 {
			_, err := peer.Write(bytes)
			require.NoError(t, err)
			synctest.Wait()
			return unsettled.Load()
		}
		require.Zero(t, after(two[:len(frame)+100]), "the read was short")
		require.Zero(t, after(two[len(frame)+100:]))
		require.EqualValues(t, 1, after(two[:SmallFrame]), "the read filled the buffer")
		link.Close(ErrLinkClosed)
		synctest.Wait()
		require.Zero(t, unsettled.Load())
	})
}

// A partTaker refuses a part that has a remark.
type partTaker struct{ CallerFunc }

func (partTaker) Part(reply *Frame) error {
	if reply.Remark != "" {
		return ErrMalformed
	}
	return nil
}

func TestNoLastReplyFollowsAPartThatWasNotTaken(t *testing.T) {
	for name, c := range map[string]struct {
		takesParts bool
		remark     string
		want       error
	}{
		"taken":        {takesParts: true},
		"refused":      {takesParts: true, remark: "bad", want: ErrMalformed},
		"not expected": {want: ErrMalformed},
	} {
		t.Run(name, func(t *testing.T) {
			own, peer := net.Pipe()
			link, ended := NewLink(own, LinkOptions{Idle: time.Hour, MaxFrame: MaxFrameSize}), make(chan error, 1)
			var caller Caller = CallerFunc(func(_ *Frame, err error) { ended <- err })
			if c.takesParts {
				caller = partTaker{caller.(CallerFunc)}
			}
			opaque, err := link.Start(new(Frame), caller)
			require.NoError(t, err)
			go func() { _ = link.Run() }()
			defer link.Close(ErrLinkClosed)

			part, last := Frame{Reply: true, Opaque: opaque, Code: Partial, Remark: c.remark}, Frame{Reply: true, Opaque: opaque}
			_, err = peer.Write(last.Append(part.Append(nil)))
			require.NoError(t, err)
			require.ErrorIs(t, <-ended, c.want)
		})
	}
}
