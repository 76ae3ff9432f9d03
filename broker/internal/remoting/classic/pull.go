package classic

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fxmq/fxmq/broker/filter"
	"github.com/fxmq/fxmq/broker/internal/service"
	"github.com/fxmq/fxmq/broker/internal/wire"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/wake"
)

const (
	// maxHold ends a held pull before a client's own 30 s are up.
	maxHold         = 25 * time.Second
	maxPullMessages = 1024
	maxPullBytes    = 1 << 20
	// absentHold is for a retry queue that does not exist yet, which nothing will announce.
	absentHold = 500 * time.Millisecond
)

var errNoSubscription = errors.New("the group has sent no heartbeat yet")

// A pendingPull is a pull, and what is known of who makes it.
type pendingPull struct {
	request
	driver.PullRequest
	// idle is set if the client is to get nothing from the queue for now.
	idle bool
	// floor is how far the group has got in the queue.
	floor int64
}

func (p *pendingPull) reply(code int, next int64, bounds mq.Range, body []byte) *wire.Frame {
	return p.Answer(code, wire.Fields{
		"nextBeginOffset": wire.Itoa(next), "minOffset": wire.Itoa(bounds.From), "maxOffset": wire.Itoa(bounds.To), "suggestWhichBrokerId": "0",
	}, body)
}

func (c *Session) pull(r request) (*wire.Frame, error) {
	queue, err := r.queue()
	if err = cmp.Or(r.need("queueOffset", "maxMsgNums", "sysFlag"), r.caller.MayJoin(r.group()), err); err != nil {
		return nil, err
	}
	p := &pendingPull{request: r, PullRequest: driver.PullRequest{TopicQueue: queue, Offset: r.Fields.Int("queueOffset")}}
	if err := c.selectFor(p); errors.Is(err, errNoSubscription) {
		return r.Refuse(wire.NoSubscription, err), nil
	} else if err != nil {
		return r.Refuse(wire.BadSubscription, err), nil
	}
	flags, id := r.Fields.Int("sysFlag"), service.GroupQueue{Group: r.group(), TopicQueue: queue}
	if flags&wire.PullCommits != 0 && !p.idle {
		_ = c.commit(r, id, r.Fields.Int("commitOffset")) // it is repeated every few seconds
	}

	var hold time.Duration
	if flags&wire.PullMayWait != 0 {
		hold = time.Duration(min(r.Fields.Int("suspendTimeoutMillis"), maxHold.Milliseconds())) * time.Millisecond
	}
	held, release := c.session.UntilReset(id, hold)
	defer release()
	bounds, err := r.caller.Bounds(c.ctx, queue)
	if absent := errors.Is(err, mq.ErrNotFound) && driver.IsRetryTopic(queue.Topic); p.idle || absent {
		wake.After(held, absentHold)
		p.Offset = max(p.Offset, p.floor) // where it is to go on, should the queue become its own
		return p.reply(wire.PullNothing, p.Offset, mq.Range{From: bounds.From, To: max(bounds.To, p.Offset)}, nil), nil
	}
	if err == nil && bounds.From <= p.Offset && p.Offset <= bounds.To && hold > 0 { // a growth or a pause may hold back what is there
		waiting := driver.PullRequest{TopicQueue: queue, Offset: p.Offset, Group: p.Group, AnyOrder: p.AnyOrder, Wait: true}
		_, _ = r.caller.Pull(held, waiting) // however it ends, look
		bounds, err = r.caller.Bounds(c.ctx, queue)
	}

	if err != nil {
		return nil, err
	}
	switch reset, moved, err := r.caller.TakeReset(c.ctx, id); {
	case err != nil:
		return nil, err
	case moved:
		return p.reply(wire.PullMoved, reset, bounds, nil), nil
	case p.Offset < bounds.From || p.Offset > bounds.To:
		return p.reply(wire.PullMoved, min(max(p.Offset, bounds.From), bounds.To), bounds, nil), nil
	case p.Offset == bounds.To || c.deliver(r, func() *wire.Frame { return c.read(p) }) != nil:
		return p.reply(wire.PullNothing, p.Offset, bounds, nil), nil
	}
	return nil, nil
}

// selectFor finds a pull's selector: in the request or in the client's heartbeat.
func (c *Session) selectFor(p *pendingPull) (err error) {
	standing, unknown := p.caller.Standing(p.group(), p.TopicQueue)
	p.AnyOrder = standing.Holder == "" // only an orderly consumer locks its queues
	var sub *subscription
	var outsider, broadcasting bool
	p.Group, p.Reread = mq.Group{Name: p.group()}, true
	c.groups.view(p.group(), func(me *consumer) {
		if me != nil {
			sub, broadcasting = me.subscriptions[cmp.Or(standing.Topic, p.Topic)], me.broadcasting
			if outsider = unknown == nil && !broadcasting && !slices.Contains(standing.Clients, me.client); broadcasting {
				p.Group.Instance = me.client // which has no progress here, but is paused with its group
			}
		}
	})
	if unknown == nil && !broadcasting {
		p.floor = standing.Offset
	}
	switch {
	case driver.IsRetryTopic(p.Topic):
		// Its retries are for the members that get the same topic.
		p.idle = outsider
		return nil
	case p.Fields.Int("sysFlag")&wire.PullHasSubscription != 0 && (sub == nil || sub.given.Tags+sub.given.SQL != p.Fields["subscription"]):
		// If the heartbeat has the same text, it counts instead: Go's pulls always say TAG.
		p.Selector = wire.Subscription{Expression: p.Fields["subscription"], Type: p.Fields["expressionType"]}.Selector()
		_, err = filter.Compile(p.Selector)
		return err
	case sub != nil:
		p.Selector, p.idle = sub.selector, outsider
		return sub.err
	case unknown == nil && !standing.Mixed && p.Fields["expressionType"] != "SQL92":
		// The group's stored selector may not be this client's, which checks the tags itself.
		return nil
	}
	return errNoSubscription
}

func (c *Session) read(p *pendingPull) *wire.Frame {
	p.MaxMessages, p.MaxBytes = int(min(max(1, p.Fields.Int("maxMsgNums")), maxPullMessages)), maxPullBytes
	result, err := p.caller.Pull(c.ctx, p.PullRequest)
	if err != nil {
		return Failure(p.Frame, err)
	}
	if len(result.Blocks) == 0 && result.Next == p.Offset { // the group is paused, or has yet to finish what came before a growth
		return p.reply(wire.PullNothing, p.Offset, result.Bounds, nil)
	}
	if len(result.Blocks) == 0 {
		return p.reply(wire.PullAgain, result.Next, result.Bounds, nil)
	}
	body := make([]byte, 0, wire.SizeOf(result.Blocks)+128*result.Blocks.Count())
	m := new(mq.Message)
	for stored := range result.Blocks.Refs {
		parcel := stored.Parcel()
		parcel.View(m)
		record := c.record(p.Topic, m)
		if level := parcel.Origin.Level; level > 0 {
			record.Properties[wire.PropertyLevel] = wire.Itoa(level)
		}
		if body, err = record.Append(body); err != nil && m.Offset == result.Blocks[0].Offset {
			return Failure(p.Frame, fmt.Errorf("offset %d of %v: %w", m.Offset, p.TopicQueue, err))
		} else if err != nil {
			result.Next = m.Offset
			break
		}
	}
	return p.reply(wire.OK, result.Next, result.Bounds, body)
}
