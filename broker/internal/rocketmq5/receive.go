package rocketmq5

import (
	"cmp"
	"crypto/md5"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/fxmq/fxmq/broker/internal/pop"
	"github.com/fxmq/fxmq/broker/internal/rocketmq5/rpc"
	"github.com/fxmq/fxmq/broker/internal/rocketmq5/schema"
	"github.com/fxmq/fxmq/broker/mq"
)

const (
	// maxInvisible is the longest that a consumer can have a message hidden in one step.
	maxInvisible = 12 * time.Hour
	// MaxWait bounds a poll, which also leaves answerTime of its call's timeout for the answer.
	MaxWait    = time.Minute
	answerTime = time.Second
)

var (
	errEmptyPoll = coded{schema.Code_MESSAGE_NOT_FOUND, errors.New("no new message")}
	pollOK       = &schema.ReceiveMessageResponse{Content: &schema.ReceiveMessageResponse_Status{Status: ok}}
)

func (c *call) receive(r *schema.ReceiveMessageRequest) error {
	c.Detach()
	poll, err := c.pollOf(r)
	if err != nil {
		return err
	}
	answer := &pollAnswer{Call: &c.Call, topic: poll.Topic}
	err = c.server.consumers.Receive(c.Context(), c.caller, poll, answer)
	switch {
	case err != nil && answer.begun: // only a call that fails has the client drop what it has read
		return fmt.Errorf("%w: %w", rpc.ErrBroken, err)
	case err == nil && !answer.begun:
		return errEmptyPoll
	}
	return ofTopic(err)
}

// A pollAnswer is a [pop.Outlet].
type pollAnswer struct {
	*rpc.Call
	topic string
	begun bool
}

func (a *pollAnswer) Send(deliveries []pop.Delivery) error {
	var responses []proto.Message
	if !a.begun {
		responses = append(responses, pollOK, &schema.ReceiveMessageResponse{
			Content: &schema.ReceiveMessageResponse_DeliveryTimestamp{DeliveryTimestamp: timestamppb.Now()},
		})
	}
	for i := range deliveries {
		d := &deliveries[i]
		m := messageOf(a.topic, &d.Message)
		m.SystemProperties.ReceiptHandle, m.SystemProperties.DeliveryAttempt = &d.Receipt, new(int32(d.Attempt))
		responses = append(responses, &schema.ReceiveMessageResponse{Content: &schema.ReceiveMessageResponse_Message{Message: m}})
	}
	err := a.Write(responses...)
	a.begun = a.begun || err == nil
	return err
}

func (c *call) pollOf(r *schema.ReceiveMessageRequest) (poll pop.Poll, err error) {
	poll = pop.Poll{Max: int(r.BatchSize), Wait: c.Timeout(MaxWait+answerTime) - answerTime, Pushed: r.AutoRenew, ID: r.GetAttemptId()}
	if r.LongPollingTimeout != nil {
		poll.Wait = min(poll.Wait, r.LongPollingTimeout.AsDuration())
	}
	if poll.Subscription, err = c.subscriptionOf(r.Group, r.MessageQueue.GetTopic(), r.FilterExpression); err == nil && !poll.Pushed {
		poll.Invisible, err = invisibility(r.InvisibleDuration, time.Millisecond)
	}
	return poll, err
}

func (c *call) subscriptionOf(group, topic *schema.Resource, filter *schema.FilterExpression) (s pop.Subscription, err error) {
	s = pop.Subscription{Group: group.GetName(), Topic: topic.GetName()}
	switch kind := filter.GetType(); kind {
	case schema.FilterType_FILTER_TYPE_UNSPECIFIED, schema.FilterType_TAG:
		s.Selector.Tags = filter.GetExpression()
	case schema.FilterType_SQL:
		s.Selector.SQL = filter.GetExpression()
	default:
		return s, fmt.Errorf("%w: fxmq knows no filter type %d", mq.ErrUnsupported, kind)
	}
	s.Client, err = c.client()
	return s, err
}

func invisibility(given *durationpb.Duration, least time.Duration) (time.Duration, error) {
	d := given.AsDuration()
	if d < least || d > maxInvisible {
		return 0, coded{schema.Code_ILLEGAL_INVISIBLE_TIME, fmt.Errorf("the invisible duration is %v; want from %v to %v", d, least, maxInvisible)}
	}
	return d, nil
}

// messageOf returns a message as a client expects it from a topic. Only MD5 is written alike by all clients.
func messageOf(topic string, m *mq.Message) *schema.Message {
	p := &schema.SystemProperties{
		MessageId: text(m.ID), MessageType: schema.MessageType_NORMAL, QueueId: int32(m.Queue.ID), QueueOffset: new(max(0, m.Offset)),
		BodyDigest: &schema.Digest{Type: schema.DigestType_MD5, Checksum: fmt.Sprintf("%X", md5.Sum(m.Body))}, BodyEncoding: schema.Encoding_IDENTITY,
		BornTimestamp: timestamppb.New(m.BornAt), StoreTimestamp: timestamppb.New(m.StoredAt),
	}
	if !p.BornTimestamp.IsValid() { // a sender can write any number, and Java throws at this one
		p.BornTimestamp = p.StoreTimestamp
	}
	if m.Tag != "" {
		p.Tag = new(text(m.Tag))
	}
	if m.OrderKey != "" {
		p.MessageGroup, p.MessageType = new(text(m.OrderKey)), schema.MessageType_FIFO
	}
	for _, key := range m.Keys {
		p.Keys = append(p.Keys, text(key))
	}
	headers := make(map[string]string, len(m.Headers))
	for name, value := range m.Headers {
		headers[text(name)] = text(value)
	}
	return &schema.Message{Topic: &schema.Resource{Name: topic}, UserProperties: headers, SystemProperties: p, Body: m.Body}
}

func (c *call) acknowledge(r *schema.AckMessageRequest) error {
	if len(r.Entries) == 0 {
		return fmt.Errorf("%w acknowledgement: it names no message", mq.ErrInvalid)
	}
	receipts, entries := make([]string, len(r.Entries)), make([]*schema.AckMessageResultEntry, len(r.Entries))
	for i, entry := range r.Entries {
		receipts[i], entries[i] = entry.ReceiptHandle, &schema.AckMessageResultEntry{MessageId: entry.MessageId, ReceiptHandle: entry.ReceiptHandle}
	}
	err := c.server.consumers.Acknowledge(c.caller, r.Group.GetName(), receipts, func(errs []error) {
		c.replyLater(func() proto.Message {
			for i, err := range errs {
				entries[i].Status = statusOf(err)
			}
			return &schema.AckMessageResponse{Status: overall(entries), Entries: entries}
		})
	})
	return cmp.Or(err, errPending)
}

// changeInvisibility returns the handle also with a failure, since Python adopts it before it looks at the status.
func (c *call) changeInvisibility(r *schema.ChangeInvisibleDurationRequest) (*schema.ChangeInvisibleDurationResponse, error) {
	invisible, err := invisibility(r.InvisibleDuration, 0)
	if err == nil {
		err = c.server.consumers.Hide(c.caller, r.Group.GetName(), r.ReceiptHandle, invisible)
	}
	return &schema.ChangeInvisibleDurationResponse{Status: statusOf(err), ReceiptHandle: r.ReceiptHandle}, nil
}

func (c *call) forwardToDeadLetters(r *schema.ForwardMessageToDeadLetterQueueRequest) (*schema.ForwardMessageToDeadLetterQueueResponse, error) {
	err := c.server.consumers.GiveUp(c.caller, r.Group.GetName(), r.ReceiptHandle, int(r.DeliveryAttempt))
	return &schema.ForwardMessageToDeadLetterQueueResponse{Status: ok}, err
}
