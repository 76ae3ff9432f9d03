package native

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/fxmq/fxmq/broker/internal/wire"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/packed"
)

const (
	// maxAnswerMessages is more than any pull or search returns.
	maxAnswerMessages = 64 << 10
	// maxRequestBody leaves room for a header. A larger request would end its link, and every later one.
	maxRequestBody = wire.MaxRequestSize - wire.SmallFrame
)

// A framedLink is a [Link] over a connection.
type framedLink struct {
	*wire.Link
	headroom *headroom
}

// Frame returns a [Link] over a connection. pushed is an [Opener]'s.
func (d *Dialer) Frame(conn net.Conn, pushed func(*wire.Call)) Link {
	return framedLink{d.newLink(conn, func(f *wire.Frame) {
		if call := new(wire.Call); f.Code == wire.CodeCall && call.Parse(f.Body, 0) == nil {
			pushed(call)
		}
	}), new(headroom)}
}

func (l framedLink) Run(ctx context.Context) {
	var pinging sync.WaitGroup
	pinging.Go(func() { l.ping(ctx) })
	_ = l.Link.Run() // its context has the cause
	pinging.Wait()
}

// ping returns when the link has ended, and closes it when ctx has.
func (l framedLink) ping(ctx context.Context) {
	for ticks := time.Tick(wire.PingInterval); ; {
		select {
		case <-ticks:
			l.Tell(&wire.Call{Op: wire.OpPing})
		case <-ctx.Done():
			flushing, cancel := context.WithTimeout(context.Background(), time.Second)
			_ = l.Flush(flushing) // a last Leave, which the grace period would make up for
			cancel()
			l.Close(wire.ErrLinkClosed)
			return
		case <-l.Context().Done():
			return
		}
	}
}

func (l framedLink) Tell(in *wire.Call) {
	body, _ := in.Append(nil) // only a time can fail to encode, and a member's has been sent before
	l.Link.Send(&wire.Frame{Code: wire.CodeCall, OneWay: true, Body: body})
}

func (l framedLink) Send(bundle *wire.Bundle, done wire.BundleWaiter) bool {
	if len(bundle.Bytes) > wire.MaxBundleSize/2 {
		l.headroom.count(len(bundle.Bytes))
	}
	r := outcomeReaders.Get().(*outcomeReader)
	r.bundle, r.done = bundle, done
	_, err := l.Start(&wire.Frame{Code: wire.CodeSendNumbered, Body: bundle.Bytes}, r)
	return err == nil
}

// An outcomeReader decodes the reply to a bundle.
type outcomeReader struct {
	bundle *wire.Bundle
	done   wire.BundleWaiter

	receipts [][]driver.Receipt
	errs     []error
	// room is the memory of the receipts.
	room []driver.Receipt
}

var outcomeReaders = sync.Pool{New: func() any { return new(outcomeReader) }}

// Replied implements [wire.Caller].
func (r *outcomeReader) Replied(reply *wire.Frame, err error) {
	if err != nil { // the link has ended
		return
	}
	outcomes, failure := packed.Reader{Rest: packed.View(reply.Body)}, reply.Err()
	for i := range r.bundle.Sends {
		first, messages := len(r.room), r.bundle.Sends[i].Batch.Count
		r.room = slices.Grow(r.room, messages)[:first+messages]
		if err = failure; err == nil {
			err = wire.ReadOutcome(&outcomes, r.room[first:])
		}
		r.receipts, r.errs = append(r.receipts, r.room[first:]), append(r.errs, err)
	}
	if failure == nil {
		wire.ReadMoves(&outcomes, r.receipts)
	}
	r.done.Sent(r.receipts, r.errs)

	clear(r.receipts)
	clear(r.errs)
	*r = outcomeReader{receipts: r.receipts[:0], errs: r.errs[:0], room: r.room[:0]}
	outcomeReaders.Put(r)
}
