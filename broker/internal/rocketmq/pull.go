package rocketmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fxmq/fxmq/broker/internal/wire"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

const (
	// holdFor is how long a broker holds a pull at a queue's end.
	holdFor = 15 * time.Second
	// A message that arrives while a pull is being parked wakes nobody, and the
	// broker looks again only after 5 s. So the queue's end is asked for after this.
	parkedAfter = 200 * time.Millisecond
	// maxOnlySpan bounds what is read to get at a few offsets.
	maxOnlySpan = 32
	// packedBatch is the bit of a sysFlag for several messages in one record.
	packedBatch = 0x80
)

// A page is a broker's answer to a pull.
type page struct {
	records []wire.Record
	next    int64
	bounds  mq.Range
}

// Notify implements [driver.Reader].
func (c *Conn) Notify(request driver.PullRequest, ready func(error)) (stop func() bool) {
	return driver.NotifyByPull(c, request, ready)
}

// Pull implements [driver.Reader]. The broker picks by the hashes of tags; the
// selector itself is applied here, so that SQL needs no setting there.
func (c *Conn) Pull(ctx context.Context, request driver.PullRequest) (result driver.PullResult, err error) {
	selected, err := c.groups.filters.Compile(request.Selector)
	if err != nil {
		return result, err
	}
	count, only := request.MaxMessages, request.Only
	if len(only) > 0 {
		request.Offset, request.Group, count = only[0], mq.Group{}, 1 // which moves no group
		for _, offset := range only[:min(len(only), max(1, request.MaxMessages))] {
			if span := offset - only[0] + 1; span <= maxOnlySpan {
				count = int(span)
			}
		}
	} else if request.Wait || count <= 0 {
		if result.Next = request.Offset; request.Wait {
			result.Bounds, err = c.awaitMessage(ctx, request)
		} else {
			result.Bounds, err = c.Bounds(ctx, request.TopicQueue)
		}
		if err != nil || count <= 0 {
			return result, err
		}
	}

	got, held, err := c.read(ctx, request, selected.Selector().Tags, count, 0)
	if err != nil {
		return driver.PullResult{}, err
	}
	result = driver.PullResult{Next: got.next, Bounds: got.bounds}
	var own driver.Copier
	size := 0
	for i := range got.records {
		r := &got.records[i]
		if len(only) > 0 && !slices.Contains(only, r.Offset) {
			continue
		}
		m, err := MessageOf(r, request.Queue.Broker)
		unreadable := errors.Is(err, mq.ErrTooLarge) || errors.Is(err, mq.ErrInvalid)
		if unreadable && !selected.Match(&m) {
			continue
		}
		if held != nil && (unreadable || err == nil && held.isStray(&m)) {
			if err = c.setAside(ctx, held, &m, cmp.Or(err, errStray)); err == nil {
				continue
			}
		}
		switch {
		case err != nil && len(own.Blocks) == 0:
			return driver.PullResult{}, fmt.Errorf("reading %v at offset %d: %w", request.TopicQueue, r.Offset, err)
		case err == nil && !selected.Match(&m):
			continue
		}
		if size += m.Size(); err != nil || len(own.Blocks) > 0 && size > request.MaxBytes {
			result.Next = r.Offset
			break
		}
		own.Add(driver.Run{Parcel: driver.Pack(&m)}, len(got.records)-i)
	}
	result.Blocks = own.Blocks
	return result, nil
}

// awaitMessage returns the queue's bounds once they reach past the request's offset.
func (c *Conn) awaitMessage(ctx context.Context, request driver.PullRequest) (mq.Range, error) {
	for {
		if bounds, err := c.hold(ctx, request); err != nil || bounds.To != request.Offset {
			return bounds, err
		}
	}
}

// hold returns the queue's bounds when the broker answers a held pull, or sooner if that has missed a message.
// The pull then goes on, since it may be the only one that is told of an operator's reset.
func (c *Conn) hold(ctx context.Context, request driver.PullRequest) (mq.Range, error) {
	var got page
	answered := make(chan error, 1)
	if !c.spawn(func() {
		holding, stop := context.WithTimeoutCause(ctx, holdFor+c.options.Timeout, errSilent)
		defer stop()
		var err error
		got, _, err = c.read(holding, request, "", 1, holdFor)
		answered <- err
	}) {
		return mq.Range{}, c.closed()
	}
	for parked := time.After(parkedAfter); ; {
		select {
		case err := <-answered:
			return got.bounds, err
		case <-parked:
			looking, stop := c.bound(ctx)
			found, err := c.Bounds(looking, request.TopicQueue)
			if stop(); err == nil && found.To > request.Offset {
				return found, nil
			}
		}
	}
}

// read makes one pull. It also returns the lease under which this client holds the queue, if it does.
func (c *Conn) read(ctx context.Context, request driver.PullRequest, tags string, count int, hold time.Duration) (got page, held *lease, err error) {
	held = c.groups.holder(request.Group, request.TopicQueue)
	group := ownGroup
	if held != nil {
		if group = held.member.group; held.member.Transient {
			group = held.member.Group.Name // a pull that outlasts the instance would create its group again
		}
	}
	got, reply, err := c.pullAs(ctx, group, request, tags, count, hold)
	if err != nil {
		return got, held, err
	}
	switch {
	case reply.Code != wire.PullMoved:
		got.records, err = wire.ParseRecords(reply.Body)
	case held == nil, request.Group.Name == "" && request.Offset > got.bounds.To: // another reader's mistake
	case request.Offset >= got.bounds.From || got.next != got.bounds.From:
		err = c.moveTo(held, got.next, reply.Remark)
	case hold == 0 && request.Group.Name != "":
		c.logger.Error("the broker has deleted messages that a group had not consumed",
			"group", held.member.Group, "queue", request.TopicQueue, "broker", request.Queue.Broker, "from", request.Offset, "to", got.next)
	}
	if request.Group.Name == "" {
		held = nil // it may be another reader's
	}
	return got, held, err
}

// pullAs makes one pull in a group's name. The page has no records yet.
func (c *Conn) pullAs(ctx context.Context, group string, request driver.PullRequest, tags string, count int, hold time.Duration) (got page, _ *wire.Frame, _ error) {
	pull := PullFrame(group, request.TopicQueue, request.Offset, int64(count), tags, hold)
	reply, err := c.Ask(ctx, request.Queue.Broker, pull, wire.PullNothing, wire.PullAgain, wire.PullMoved)
	if err != nil {
		return got, nil, err
	}
	if !reply.Fields.HasInt("nextBeginOffset", "minOffset", "maxOffset") {
		return got, nil, fmt.Errorf("%w reply to a pull: it lacks an offset", wire.ErrMalformed)
	}
	got = page{next: reply.Fields.Int("nextBeginOffset"), bounds: mq.Range{From: reply.Fields.Int("minOffset"), To: reply.Fields.Int("maxOffset")}}
	return got, reply, nil
}

// PullFrame returns the request for up to count messages from an offset on. Empty tags take all, and a zero hold does not wait.
func PullFrame(group string, queue mq.TopicQueue, offset, count int64, tags string, hold time.Duration) *wire.Frame {
	flags := wire.PullHasSubscription
	if hold > 0 {
		flags |= wire.PullMayWait
	}
	return &wire.Frame{Code: wire.CodePull, Fields: queueFields(queue, wire.Fields{
		"consumerGroup": group, "queueOffset": wire.Itoa(offset), "maxMsgNums": wire.Itoa(min(count, 1024)),
		"sysFlag": wire.Itoa(flags), "commitOffset": "0", "suspendTimeoutMillis": wire.Itoa(hold.Milliseconds()),
		"subscription": cmp.Or(tags, "*"), "expressionType": "TAG", "subVersion": "0",
	})}
}

// MessageOf returns the message in a broker's record.
func MessageOf(r *wire.Record, broker string) (m mq.Message, err error) {
	if r.SysFlag&packedBatch != 0 {
		return m, unsupported("a topic whose queues hold packed batches")
	}
	m = mq.Message{
		ID: r.Properties[wire.PropertyID], Topic: r.Topic, ReplyTo: replyAddress(broker, r.Properties), BornAt: r.BornAt,
		Queue: mq.Queue{Broker: broker, ID: r.Queue}, Offset: r.Offset, Handle: r.Handle, Retries: r.Retries, StoredAt: r.StoredAt,
	}
	if r.Properties.Fill(&m, r.Flag); m.ID == "" { // as in the Go client's batches
		m.ID = cmp.Or(r.Properties["ORIGIN_MESSAGE_ID"], wire.OffsetID(r.Host, r.Handle))
	}
	restoreEmptyHeaders(&m)
	dead := driver.IsDeadLetterTopic(r.Topic)
	if dead || driver.IsRetryTopic(r.Topic) {
		m.Topic = cmp.Or(r.Properties[wire.PropertyFirstTopic], r.Topic)
	}
	if dead { // the broker counts the last failure too
		m.Retries = max(0, m.Retries-1)
	}
	m.Body, err = wire.Inflate(r.Body, r.SysFlag)
	return m, err
}

func queueFields(queue mq.TopicQueue, fields wire.Fields) wire.Fields {
	fields["topic"], fields["queueId"], fields["bname"] = queue.Topic, wire.Itoa(queue.Queue.ID), queue.Queue.Broker
	return fields
}
