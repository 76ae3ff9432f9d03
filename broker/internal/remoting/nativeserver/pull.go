package nativeserver

import (
	"context"
	"sync"

	"github.com/fxmq/fxmq/broker/internal/service"
	"github.com/fxmq/fxmq/broker/internal/wire"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

var lists = sync.Pool{New: func() any { return new(wire.List) }}

// A pull is what is left to answer of such a call.
type pull struct {
	request driver.PullRequest
	runs    bool
	// parts is how many more [wire.Partial] replies it may get.
	parts int
}

// pull waits without a claim on memory, and reads once the client has room. It returns a reply unless it has sent the last.
func (s *Session) pull(ctx context.Context, caller service.Caller, f *wire.Frame, in *wire.Call) *wire.Frame {
	p, waits := pull{request: *in.Pull, runs: in.Runs}, in.Pull.Wait && len(in.Pull.Only) == 0
	if p.request.Wait = false; waits && in.Parts {
		p.parts = wire.MaxParts
	}
	for goesOn := true; goesOn; {
		if waits {
			waiting := p.request
			waiting.Wait, waiting.MaxMessages = true, 0
			if result, err := caller.Pull(ctx, waiting); err != nil || p.request.MaxMessages <= 0 {
				return s.result(f, &wire.Call{Offset: result.Next, Bounds: result.Bounds}, err)
			}
		}
		var err error
		if goesOn, err = s.deliver(ctx, caller, f, &p); err != nil {
			return s.result(f, nil, err)
		}
	}
	return nil
}

// deliver sends what there is to read, and reports whether that was only a part.
func (s *Session) deliver(ctx context.Context, caller service.Caller, f *wire.Frame, p *pull) (goesOn bool, _ error) {
	var list *wire.List
	read := func() *wire.Frame {
		list = lists.Get().(*wire.List)
		list.Runs = p.runs
		result, err := caller.PullEach(ctx, p.request, list.Add)
		if err != nil {
			return s.result(f, nil, err)
		}
		head, _ := (&wire.Call{Offset: result.Next, Bounds: result.Bounds}).AppendHead(nil, list.Count) // it holds no time
		reply := f.Answer(wire.OK, nil, head)
		if reply.Tail, goesOn = list.Bytes, p.goesOnAfter(result, list); goesOn {
			reply.Code, p.parts, p.request = wire.Partial, p.parts-1, p.request.After(result.Next, list.Count, len(list.Bytes))
		}
		return reply
	}
	if err := caller.Deliver(ctx, func() error { return s.link.Deliver(ctx, f, read) }); err != nil {
		return false, err
	}
	list.Reset()
	lists.Put(list)
	return goesOn, nil
}

// goesOnAfter reports whether the client keeps up with a trickle, and has room for more.
// In a flood, its next request takes long enough to make the next answer a large one.
func (p *pull) goesOnAfter(result driver.PullResult, list *wire.List) bool {
	caughtUp := p.request.Offset < result.Next && result.Next >= result.Bounds.To
	return p.parts > 0 && caughtUp && list.Count < p.request.MaxMessages && len(list.Bytes) < min(p.request.MaxBytes, wire.SmallFrame)
}
