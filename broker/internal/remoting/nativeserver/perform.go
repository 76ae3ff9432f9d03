package nativeserver

import (
	"context"
	"fmt"

	"github.com/fxmq/fxmq/broker/internal/service"
	"github.com/fxmq/fxmq/broker/internal/wire"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// performOneWay makes a call that has no answer and never waits, or reports that it is
// not one of those. If it fails, the client finds out by a timeout or by a check.
func performOneWay(c service.Caller, in *wire.Call, push func(*wire.Call)) bool {
	switch in.Op {
	case wire.OpPing:
	case wire.OpAwaitReply:
		replyTo := in.Name // the rest of the call is not kept
		_ = c.AwaitReply(replyTo, 0, func(reply driver.Reply) { push(&wire.Call{Op: wire.OpReplied, Name: replyTo, Reply: &reply}) })
	case wire.OpForgetReply:
		c.ForgetReply(in.Name)
	case wire.OpClaim:
		_ = c.Claim(in.ID, in.Handle)
	case wire.OpRelease:
		c.Release(in.Handle)
	default:
		return false
	}
	return true
}

// perform makes one of [mq.Conn]'s calls.
func perform(ctx context.Context, c service.Caller, in *wire.Call) (out *wire.Call, err error) {
	if in.Member != nil {
		return performAs(ctx, c, *in.Member, in)
	}
	switch out = new(wire.Call); {
	case in.Op == wire.OpRoute:
		if in.Existing {
			out.Route, err = c.ExistingRoute(in.Name)
		} else {
			out.Route, err = c.Route(ctx, in.Name)
		}
		out.ReadOnly, out.MixesKeys = c.MayPublish(in.Name) != nil, c.MixesKeys()
		for _, key := range c.FullKeys(in.Name) {
			out.FullKeys = append(out.FullKeys, wire.HashKey(key))
		}
	case in.Op == wire.OpSendOnce:
		if out.Stored, err = c.SendOnce(ctx, in.Sends); err != nil && out.Stored > 0 {
			out.Failure, err = new(wire.FailureOf(err)), nil
		}
	case in.Op == wire.OpCanSend:
		err = c.CanSend(ctx)
	case in.Op == wire.OpIdentify:
		out.Name, err = c.Identify(ctx)
	case in.Op == wire.OpCancel:
		err = c.Cancel(ctx, in.ID, in.Handle)
	case in.Op == wire.OpEndTransaction:
		verdict := mq.Verdict(in.Verdict)
		if in.Checked {
			verdict = verdict.Checked()
		}
		out.Offset, err = c.EndTransaction(ctx, in.ID, in.Handle, verdict)
	case in.Op == wire.OpNextCheck:
		var half mq.Message
		if half, err = c.NextCheck(ctx, in.Name); err == nil {
			out.Blocks = driver.BlocksOf(half)
		}
	case in.Op == wire.OpPull && in.Pull != nil:
		var result driver.PullResult
		result, err = c.Pull(ctx, *in.Pull)
		out.Blocks, out.Offset, out.Bounds = result.Blocks, result.Next, result.Bounds
	case in.Op == wire.OpBounds:
		out.Bounds, err = c.Bounds(ctx, in.Queue)
	case in.Op == wire.OpOffsetAt:
		out.Offset, err = c.OffsetAt(ctx, in.Queue, in.Time)
	case in.Op == wire.OpClaimMessages && in.Claim != nil:
		out.Claims, err = c.ClaimMessages(ctx, *in.Claim)
	case in.Op == wire.OpCommit:
		err = c.Commit(ctx, in.Group, in.Commits)
	case in.Op == wire.OpProgress:
		out.Progress, err = c.Progress(ctx, in.Group, in.Queue)
	case in.Op == wire.OpSendBack && in.SendBack != nil:
		err = c.SendBack(ctx, *in.SendBack)
	case in.Op == wire.OpReply && in.Reply != nil:
		err = c.Reply(ctx, in.Name, *in.Reply)
	case in.Op == wire.OpFind && in.Query != nil:
		var found []mq.Message
		found, err = c.Find(ctx, *in.Query)
		out.Blocks = driver.BlocksOf(found...)
	case in.Op == wire.OpTrace:
		out.Fates, err = c.Trace(ctx, in.ID)
	case in.Op == wire.OpTransfer:
		out.Transfer, err = c.Transfer(ctx, in.Transfer)
	default:
		err = unknownOp(in.Op)
	}
	return out, err
}

func performAs(ctx context.Context, c service.Caller, member driver.Member, in *wire.Call) (out *wire.Call, err error) {
	member.RocketMQ = false // whatever the client says
	switch out = new(wire.Call); in.Op {
	case wire.OpJoin:
		err = c.Join(ctx, member)
	case wire.OpResume:
		err = c.Resume(member)
	case wire.OpLeave:
		err = c.Leave(ctx, member)
	case wire.OpWatch:
		out.View = new(driver.View)
		*out.View, err = c.Watch(ctx, member, in.Seen)
	case wire.OpLock:
		out.Leases, err = c.Lock(ctx, member, in.Queues)
	case wire.OpUnlock:
		err = c.Unlock(ctx, member, in.Leases)
	default:
		err = unknownOp(in.Op)
	}
	return out, err
}

func unknownOp(op wire.Op) error {
	return fmt.Errorf("%w: the call %.40q with these arguments", mq.ErrUnsupported, op)
}
