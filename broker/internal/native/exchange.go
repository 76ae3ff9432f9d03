package native

import (
	"context"
	"fmt"

	"github.com/fxmq/fxmq/broker/internal/wire"
	"github.com/fxmq/fxmq/broker/mq"
)

// An exchange is a call on a [framedLink]. It carries the answer from the goroutine that reads to the caller's.
type exchange struct {
	link framedLink
	op   wire.Op
	out  wire.Call
	// Either the answer is handed over, or its receiver sees that the caller has gone.
	answered chan error
	gone     chan struct{}
	// parts is nil unless the call takes some.
	parts chan *wire.Call
}

func (l framedLink) Exchange(ctx context.Context, in *wire.Call) (*wire.Call, error) {
	body, err := in.Append(nil)
	if err != nil {
		return nil, fmt.Errorf("%w call: %w", mq.ErrInvalid, err)
	}
	if len(body) > maxRequestBody {
		return nil, fmt.Errorf("%w: the call %s has %d bytes", mq.ErrTooLarge, in.Op, len(body))
	}
	x := &exchange{link: l, op: in.Op, answered: make(chan error, 1), gone: make(chan struct{}, 1)}
	if in.Parts {
		x.parts = make(chan *wire.Call, wire.MaxParts)
	}
	opaque, err := l.Start(&wire.Frame{Code: wire.CodeCall, Body: body}, x)
	if err != nil {
		return nil, err
	}
	for ended := ctx.Done(); ; {
		select {
		case part := <-x.parts:
			handOver(in, part)
		case err := <-x.answered:
			for len(x.parts) > 0 { // they came first
				handOver(in, <-x.parts)
			}
			return &x.out, err
		case <-ended:
			select {
			case x.gone <- struct{}{}:
				l.Tell(&wire.Call{Op: wire.OpAbandon, Offset: int64(opaque)})
				return nil, mq.OutcomeUnknown(context.Cause(ctx))
			default:
				ended = nil // the answer is on its way
			}
		}
	}
}

// handOver gives a pull a part, and has it go on from there if it is repeated.
func handOver(in, part *wire.Call) {
	*in.Pull = in.Pull.After(part.Offset, part.Blocks.Count(), part.Blocks.Size())
	in.Pull.Part(part.Pulled())
}

// Part implements [wire.PartCaller].
func (x *exchange) Part(reply *wire.Frame) error {
	part := new(wire.Call)
	if err := part.Parse(reply.Body, maxAnswerMessages); err != nil {
		return err
	}
	select {
	case x.parts <- part:
		return nil
	default:
		return fmt.Errorf("%w answer to the call %s: it has too many parts", wire.ErrMalformed, x.op)
	}
}

// Replied implements [wire.Caller].
func (x *exchange) Replied(reply *wire.Frame, err error) {
	if err == nil {
		if err = reply.Err(); err == nil {
			err = x.out.Parse(reply.Body, maxAnswerMessages)
		}
		if len(reply.Body) > wire.SmallFrame {
			x.link.headroom.count(len(reply.Body))
		}
	}
	if err == nil && x.op == wire.OpHello {
		x.link.SetIdle(wire.NativeIdle)
	}
	select {
	case x.gone <- struct{}{}:
		x.answered <- err
	default:
		if x.op == wire.OpNextCheck && len(x.out.Blocks) > 0 {
			x.link.Tell(&wire.Call{Op: wire.OpRelease, Handle: x.out.Blocks[0].Handle})
		}
	}
}
