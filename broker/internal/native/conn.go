package native

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fxmq/fxmq/broker/internal/wire"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/clip"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// The rest of [mq.Conn] is one call each.
var _ mq.Conn = (*Client)(nil)

// SendOnce implements [mq.Conn].
func (c *Client) SendOnce(ctx context.Context, requests []driver.SendRequest) (int, error) {
	out, err := c.call(ctx, &wire.Call{Op: wire.OpSendOnce, Sends: requests})
	if out.Failure != nil {
		err = out.Failure.Err()
	}
	if out.Stored < 0 || out.Stored > len(requests) || (err == nil) != (out.Stored == len(requests)) && len(requests) > 0 {
		return 0, mq.OutcomeUnknown(fmt.Errorf("%w count of stored sends", wire.ErrMalformed))
	}
	if err != nil {
		err = c.failed(err, false)
	}
	return out.Stored, err
}

// CanSend implements [mq.Conn]. Of a server that does not know the call, it can tell only that it answers.
func (c *Client) CanSend(ctx context.Context) error {
	if _, err := c.call(ctx, &wire.Call{Op: wire.OpCanSend}); !errors.Is(err, mq.ErrUnsupported) {
		return err
	}
	return nil
}

// Identify implements [mq.Conn].
func (c *Client) Identify(ctx context.Context) (string, error) {
	out, err := c.call(ctx, &wire.Call{Op: wire.OpIdentify})
	return out.Name, err
}

// Cancel implements [mq.Conn].
func (c *Client) Cancel(ctx context.Context, id string, handle mq.Handle) error {
	_, err := c.call(ctx, &wire.Call{Op: wire.OpCancel, ID: id, Handle: handle})
	return err
}

// Pull implements [mq.Conn].
func (c *Client) Pull(ctx context.Context, request driver.PullRequest) (driver.PullResult, error) {
	out, err := c.call(ctx, &wire.Call{Op: wire.OpPull, Pull: &request, Runs: true, Parts: request.Part != nil})
	return out.Pulled(), err
}

// Notify implements [mq.Conn].
func (c *Client) Notify(request driver.PullRequest, ready func(error)) (stop func() bool) {
	return driver.NotifyByPull(c, request, ready)
}

// Bounds implements [mq.Conn].
func (c *Client) Bounds(ctx context.Context, queue mq.TopicQueue) (mq.Range, error) {
	out, err := c.call(ctx, &wire.Call{Op: wire.OpBounds, Queue: queue})
	return out.Bounds, err
}

// OffsetAt implements [mq.Conn].
func (c *Client) OffsetAt(ctx context.Context, queue mq.TopicQueue, t time.Time) (int64, error) {
	out, err := c.call(ctx, &wire.Call{Op: wire.OpOffsetAt, Queue: queue, Time: t})
	return out.Offset, err
}

// Join implements [mq.Conn].
func (c *Client) Join(ctx context.Context, member driver.Member) error {
	for joined := false; !joined; {
		var generation uint64
		c.update(func() { generation = c.generation })
		if _, err := c.call(ctx, &wire.Call{Op: wire.OpJoin, Member: &member}); err != nil {
			c.update(func() {
				if c.link != nil && errors.Is(err, mq.ErrOutcomeUnknown) {
					c.link.Tell(&wire.Call{Op: wire.OpLeave, Member: &member})
				}
			})
			return err
		}
		c.update(func() { // a link that has been made since, or is being made, may not have heard of the member
			if joined = c.link != nil && c.generation == generation; joined {
				c.members[member.Key()] = member
			}
		})
	}
	return nil
}

// Leave waits for no link: without one, the server drops the member by itself.
func (c *Client) Leave(ctx context.Context, member driver.Member) (err error) {
	var link Link
	c.update(func() {
		delete(c.members, member.Key())
		link, err = c.link, c.unavailable
	})
	if err == nil && link != nil {
		if _, err = link.Exchange(ctx, &wire.Call{Op: wire.OpLeave, Member: &member}); errors.Is(err, mq.ErrUnreachable) {
			return nil
		}
	}
	return err
}

// Watch implements [mq.Conn].
func (c *Client) Watch(ctx context.Context, member driver.Member, seen uint64) (driver.View, error) {
	out, err := c.call(ctx, &wire.Call{Op: wire.OpWatch, Member: &member, Seen: seen})
	if err == nil && out.View == nil {
		err = fmt.Errorf("%w view", wire.ErrMalformed)
	}
	if err != nil {
		return driver.View{}, err
	}
	return *out.View, nil
}

// Lock implements [mq.Conn].
func (c *Client) Lock(ctx context.Context, member driver.Member, queues []mq.TopicQueue) ([]driver.Lease, error) {
	out, err := c.call(ctx, &wire.Call{Op: wire.OpLock, Member: &member, Queues: queues})
	return out.Leases, err
}

// Unlock implements [mq.Conn].
func (c *Client) Unlock(ctx context.Context, member driver.Member, leases []driver.Lease) error {
	if len(leases) == 0 {
		return nil
	}
	_, err := c.call(ctx, &wire.Call{Op: wire.OpUnlock, Member: &member, Leases: leases})
	return err
}

// ClaimMessages implements [mq.Conn].
func (c *Client) ClaimMessages(ctx context.Context, request driver.ClaimRequest) (driver.Claims, error) {
	out, err := c.call(ctx, &wire.Call{Op: wire.OpClaimMessages, Claim: &request})
	return out.Claims, err
}

// Commit implements [mq.Conn].
func (c *Client) Commit(ctx context.Context, group mq.Group, commits []driver.Commit) error {
	_, err := c.call(ctx, &wire.Call{Op: wire.OpCommit, Group: group, Commits: commits})
	return err
}

// Progress implements [mq.Conn].
func (c *Client) Progress(ctx context.Context, group mq.Group, queue mq.TopicQueue) (driver.Ranges, error) {
	out, err := c.call(ctx, &wire.Call{Op: wire.OpProgress, Group: group, Queue: queue})
	return out.Progress, err
}

// SendBack implements [mq.Conn].
func (c *Client) SendBack(ctx context.Context, request driver.SendBack) error {
	request.Error = clip.To(request.Error, wire.SmallFrame) // the broker keeps less still
	_, err := c.call(ctx, &wire.Call{Op: wire.OpSendBack, SendBack: &request})
	return err
}

// AwaitReply implements [mq.Conn].
func (c *Client) AwaitReply(replyTo string, receive func(driver.Reply)) (stop func()) {
	c.update(func() {
		if c.replies[replyTo] = receive; c.link != nil {
			c.link.Tell(&wire.Call{Op: wire.OpAwaitReply, Name: replyTo})
		}
	})
	return func() {
		c.update(func() {
			if c.replies[replyTo] != nil && c.link != nil {
				c.link.Tell(&wire.Call{Op: wire.OpForgetReply, Name: replyTo})
			}
			delete(c.replies, replyTo)
		})
	}
}

// Reply implements [mq.Conn].
func (c *Client) Reply(ctx context.Context, replyTo string, reply driver.Reply) error {
	if len(reply.Body) > driver.MaxBodySize {
		reply = driver.Reply{Error: fmt.Sprintf("the reply has %d bytes, and the limit is %d", len(reply.Body), driver.MaxBodySize)}
	}
	_, err := c.call(ctx, &wire.Call{Op: wire.OpReply, Name: replyTo, Reply: &reply})
	return err
}

// Find implements [mq.Conn].
func (c *Client) Find(ctx context.Context, query mq.Query) ([]mq.Message, error) {
	out, err := c.call(ctx, &wire.Call{Op: wire.OpFind, Query: &query})
	return out.Blocks.Messages(), err
}

// Trace implements [mq.Conn].
func (c *Client) Trace(ctx context.Context, id string) ([]mq.Fate, error) {
	out, err := c.call(ctx, &wire.Call{Op: wire.OpTrace, ID: id})
	return out.Fates, err
}
