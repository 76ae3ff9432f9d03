package nativeserver

import (
	"sync"

	"github.com/fxmq/fxmq/broker/internal/service"
	"github.com/fxmq/fxmq/broker/internal/wire"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// A bundleReply answers the sends of one frame when all have ended.
type bundleReply struct {
	link   *wire.Link
	opaque int32
	runs   bool
	body   []byte
}

var (
	bundles       = sync.Pool{New: func() any { return new(wire.Bundle) }}
	bundleReplies = sync.Pool{New: func() any { return new(bundleReply) }}
)

func (s *Session) send(caller service.Caller, f *wire.Frame) {
	in := bundles.Get().(*wire.Bundle)
	defer func() {
		in.Reset()
		bundles.Put(in)
	}()
	if err := in.Parse(f.Body); err != nil {
		s.link.Respond(f, f.Fail(mq.Refused(err)))
		return
	}
	reply := bundleReplies.Get().(*bundleReply)
	reply.link, reply.opaque, reply.runs = s.link, f.Opaque, s.readsRuns
	caller.Send(in.Sends, reply) // if the session has ended, the link's end tells the client to send again
}

// Sent implements [service.SendWaiter].
func (r *bundleReply) Sent(receipts [][]driver.Receipt, errs []error) {
	for i := range receipts {
		r.body = wire.AppendOutcome(r.body, receipts[i], errs[i], r.runs)
	}
	r.body = wire.AppendMoves(r.body, receipts, errs)
	r.link.Send(&wire.Frame{Opaque: r.opaque, Reply: true, Body: r.body})
	*r = bundleReply{body: r.body[:0]}
	bundleReplies.Put(r)
}
