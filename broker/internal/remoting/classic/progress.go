package classic

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fxmq/fxmq/broker/internal/service"
	"github.com/fxmq/fxmq/broker/internal/wire"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// YoungTopic is the age up to which a new group reads a whole topic, wherever it
// asked to start. RocketMQ does so too, and applications have come to rely on it.
const YoungTopic = time.Hour

func (r request) offset(n int64) (*wire.Frame, error) {
	return r.ok(wire.Fields{"offset": wire.Itoa(n)}, nil)
}

// groupQueue returns the group and the queue that a request names, if the user may consume it.
func (r request) groupQueue() (service.GroupQueue, error) {
	if err := cmp.Or(driver.CheckGroup(r.group()), r.caller.MayJoin(r.group())); err != nil {
		return service.GroupQueue{}, err
	}
	queue, err := r.queue()
	return service.GroupQueue{Group: r.group(), TopicQueue: queue}, err
}

// queryOffset hangs up on a passing failure: Java's client 4.9 takes any error for "no offset", and skips to the end.
func (c *Session) queryOffset(r request) (*wire.Frame, error) {
	id, err := r.groupQueue()
	if errors.Is(err, mq.ErrDenied) || errors.Is(err, mq.ErrInvalid) || errors.Is(err, mq.ErrNotFound) {
		return nil, err
	}
	if err = cmp.Or(err, c.session.FlushOffsets(c.ctx)); err != nil {
		return c.hangUp(err)
	}
	standing, err := r.caller.Standing(id.Group, id.TopicQueue)
	switch {
	case err != nil && !errors.Is(err, mq.ErrNotFound):
		return c.hangUp(err)
	case err == nil && !standing.Unset:
		return r.offset(standing.Offset)
	case r.Fields["setZeroIfNotFound"] == "false":
	case driver.IsRetryTopic(id.Topic):
		return r.offset(0)
	default:
		first, err := r.caller.OffsetAt(c.ctx, id.TopicQueue, time.Now().Add(-YoungTopic))
		if err != nil && !errors.Is(err, mq.ErrNotFound) {
			return c.hangUp(err)
		}
		if first == 0 {
			return r.offset(0)
		}
	}
	return r.Refuse(wire.NotFound, fmt.Errorf("group %s has no offset for %v", id.Group, id.TopicQueue)), nil
}

// commit takes a RocketMQ client's offset, unless another member holds the queue.
func (c *Session) commit(r request, id service.GroupQueue, offset int64) error {
	if driver.IsRetryTopic(id.Topic) && id.Topic != driver.RetryTopic(id.Group) {
		return nil // mqadmin clones these with the rest, though no group reads another's retries
	}
	standing, err := r.caller.Standing(id.Group, id.TopicQueue)
	if errors.Is(err, mq.ErrNotFound) && !driver.IsRetryTopic(id.Topic) { // a pull consumer that was assigned its queues
		if err = r.caller.Track(c.ctx, consumerKey{"assigned", id.Group}.member(id.Topic)); err == nil {
			standing, err = r.caller.Standing(id.Group, id.TopicQueue)
		}
	}
	mine := standing.Holder == ""
	c.groups.view(id.Group, func(me *consumer) {
		if me != nil {
			mine = (mine || me.client == standing.Holder) && (me.subscriptions[standing.Topic] != nil || standing.Topic == id.Topic)
			if me.subscriptions[standing.Topic] != nil && !me.broadcasting && !slices.Contains(standing.Clients, me.client) {
				mine = mine && !standing.Unset && offset > standing.Offset // it only watches the queue, or has just lost it
			}
		}
	})
	if err == nil && mine && offset >= 0 {
		err = r.caller.PutOffset(id, offset)
	}
	return err
}

// commitOffset runs on the goroutine that reads. A client that gives up a queue
// commits and then unlocks or leaves, without waiting, and the order must hold.
func (c *Session) commitOffset(r request) {
	id, err := r.groupQueue()
	if err = cmp.Or(err, r.need("commitOffset")); err == nil {
		err = c.commit(r, id, r.Fields.Int("commitOffset"))
	}
	if err != nil {
		c.link.Respond(r.Frame, Failure(r.Frame, err))
	} else if !r.OneWay {
		c.spawn(r, func(c *Session, r request) (*wire.Frame, error) {
			return r.Answer(wire.OK, nil, nil), c.session.FlushOffsets(c.ctx)
		})
	}
}

// bounds takes a retry queue that does not exist yet for an empty one.
func (c *Session) bounds(r request) (mq.TopicQueue, mq.Range, error) {
	queue, err := r.queue()
	if err != nil {
		return queue, mq.Range{}, err
	}
	bounds, err := r.caller.Bounds(c.ctx, queue)
	if errors.Is(err, mq.ErrNotFound) && driver.IsRetryTopic(queue.Topic) {
		err = nil
	}
	return queue, bounds, err
}

func (c *Session) bound(r request) (*wire.Frame, error) {
	switch _, bounds, err := c.bounds(r); {
	case err != nil:
		return nil, err
	case r.Code == wire.CodeMinOffset:
		return r.offset(bounds.From)
	default:
		return r.offset(bounds.To)
	}
}

func (c *Session) offsetByTime(r request) (*wire.Frame, error) {
	queue, bounds, err := c.bounds(r)
	if err = cmp.Or(err, r.need("timestamp")); err != nil {
		return nil, err
	}
	if bounds.From == bounds.To {
		return r.offset(bounds.To)
	}
	at, upper := r.Fields.Int("timestamp"), strings.EqualFold(r.Fields["boundaryType"], "upper")
	if upper { // the last message stored by then
		at++
	}
	offset, err := r.caller.OffsetAt(c.ctx, queue, time.UnixMilli(at))
	if err != nil {
		return nil, err
	}
	if upper {
		offset = max(bounds.From, offset-1)
	}
	return r.offset(offset)
}

func (c *Session) earliestTime(r request) (*wire.Frame, error) {
	queue, err := r.queue()
	if err != nil {
		return nil, err
	}
	result, err := r.caller.Pull(c.ctx, driver.PullRequest{TopicQueue: queue, MaxMessages: 1})
	if err != nil {
		return nil, err
	}
	at := int64(-1)
	if len(result.Blocks) > 0 {
		at = time.UnixMicro(result.Blocks[0].StoredAt).UnixMilli()
	}
	return r.ok(wire.Fields{"timestamp": wire.Itoa(at)}, nil)
}
