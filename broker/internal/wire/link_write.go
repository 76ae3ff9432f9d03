package wire

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/fxmq/fxmq/broker/internal/budget"
	"github.com/fxmq/fxmq/broker/mq/wake"
)

func (l *Link) write() error {
	for {
		select {
		case <-l.wake:
		case <-l.ctx.Done():
			return context.Cause(l.ctx)
		}
		runtime.Gosched() // those who were woken with the sender may add to this write
		l.mu.Lock()
		soon := l.soon
		l.soon = nil
		l.mu.Unlock()
		if soon != nil {
			soon()
		}
		if err := l.writeOut(nil); err != nil {
			return err
		}
	}
}

// writeOut writes all that is queued, and then last, if it is not nil.
func (l *Link) writeOut(last *Frame) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.mu.Lock()
	buf := l.outgoing
	defer l.options.Budget.Add(-len(buf))
	var tail []byte
	if last != nil {
		buf, tail = last.appendFront(buf), last.Tail
	}
	l.outgoing, l.writing = l.spare[:0], len(buf)+len(tail)
	if l.awake = false; l.soon != nil {
		l.wakeWriter()
	}
	l.mu.Unlock()
	for _, part := range [][]byte{buf, tail} {
		if err := l.transfer.Move(part, l.writeWithin); err != nil {
			return err
		}
	}
	if l.spare = buf; cap(buf) > maxBacklog {
		l.spare = nil
		largeBacklogs.Put(new(buf))
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.writing = 0
	l.room.Fire()
	return nil
}

// largeBacklogs are the buffers that are too large for a link to keep while it may be idle.
var largeBacklogs sync.Pool

// withRoom makes room in a backlog for a frame of about so many bytes. Appending would grow a large
// one by only a quarter, and so copy a burst of sends five times.
func withRoom(backlog []byte, bytes int) []byte {
	needed := len(backlog) + bytes
	if needed <= max(cap(backlog), SmallFrame) {
		return backlog
	}
	if needed > maxBacklog/4 {
		if spare, ok := largeBacklogs.Get().(*[]byte); ok && cap(*spare) >= needed {
			return append((*spare)[:0], backlog...)
		}
	}
	return slices.Grow(backlog, max(bytes+SmallFrame/16, min(len(backlog), 4*maxBacklog)))
}

// writeWithin writes a chunk, which the peer must take in time.
func (l *Link) writeWithin(chunk []byte) error {
	if err := l.conn.SetWriteDeadline(time.Now().Add(stallTimeout)); err != nil {
		return err
	}
	_, err := l.conn.Write(chunk)
	return err
}

// reserveReply takes room for a large reply. While the budget is short, a link gets room for
// one at a time, and only once its peer has read all else. The caller is to call done after writing.
func (l *Link) reserveReply(ctx context.Context) (done func(), err error) {
	replies := l.options.Budget
	if replies.TryTake(budget.LargeReply) {
		return func() {}, nil
	}
	if err := l.inLine.Take(ctx); err != nil {
		return nil, err
	}
	if err = l.Flush(ctx); err == nil {
		err = replies.Take(ctx, budget.LargeReply)
	}
	if err != nil {
		l.inLine.Release()
		return nil, err
	}
	return l.inLine.Release, nil
}

func (l *Link) wakeWriter() {
	if !l.awake {
		l.awake = true
		wake.One(l.wake)
	}
}

// Soon has queue called once, just before the next write, so that it can hold a
// frame back until then. It replaces a function that has not been called yet.
func (l *Link) Soon(queue func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.soon = queue
	l.wakeWriter()
}

// An eagerConn can write without waiting.
type eagerConn interface {
	// WriteNow returns how much it has written. It leaves any error to the next Write.
	WriteNow(p []byte) int
}

// WritesNow reports whether [Link.Now] can spare the writer anything.
func (l *Link) WritesNow() bool {
	_, eager := l.conn.(eagerConn)
	return eager
}

// Now calls queue, and then writes on the caller's goroutine as much as the connection takes
// without waiting. So a caller that stays busy does not depend on the writer's getting a processor.
func (l *Link) Now(queue func()) {
	conn, eager := l.conn.(eagerConn)
	if !eager || !l.writeMu.TryLock() {
		queue()
		return
	}
	defer l.writeMu.Unlock()
	l.mu.Lock()
	l.awake = true // so that queue wakes nobody
	l.mu.Unlock()
	queue()
	l.mu.Lock()
	queued := l.outgoing
	l.mu.Unlock()
	written := conn.WriteNow(queued)

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() == nil {
		l.queue(l.outgoing[:copy(l.outgoing, l.outgoing[written:])])
		l.room.Fire()
	}
	if l.awake = false; len(l.outgoing) > 0 || l.soon != nil {
		l.wakeWriter()
	}
}

// AwaitRoom waits while the peer is behind with its reading.
func (l *Link) AwaitRoom(ctx context.Context) error { return l.awaitBacklog(ctx, maxBacklog) }

// Flush waits until all that was queued has been written.
func (l *Link) Flush(ctx context.Context) error { return l.awaitBacklog(ctx, 0) }

func (l *Link) awaitBacklog(ctx context.Context, most int) error {
	for {
		l.mu.Lock()
		if len(l.outgoing)+l.writing <= most {
			l.mu.Unlock()
			return nil
		}
		room := l.room.Next()
		l.mu.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-l.ctx.Done():
			return l.unreachable()
		}
	}
}
