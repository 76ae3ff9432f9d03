package rocketmq5

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/fxmq/fxmq/broker/internal/pop"
	"github.com/fxmq/fxmq/broker/internal/rocketmq5/schema"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/retries"
)

// What the clients are told to use.
const (
	sendAttempts = 3
	// pushBatch is for the quickest consumers. Package pop gives the others less.
	pushBatch = 512
	// pushWait is short, since a push consumer waits for its open poll when it closes.
	pushWait = 5 * time.Second
)

// A telemetry is a client's standing stream, which brings its settings and takes its checks.
type telemetry struct {
	*call
	// ctx ends with the call, or when its client has ended the stream.
	ctx context.Context
	id  string
	// writing is held for each write.
	writing sync.Mutex
	// checking counts the goroutines that wait for checks on the topics. The producers' lock guards those.
	checking sync.WaitGroup
	topics   map[string]bool
}

func (c *call) telemetry() error {
	id, err := c.client()
	if err != nil {
		return err
	}
	defer c.server.consumers.Attend(id)()
	ctx, stop := context.WithCancel(c.Context())
	context.AfterFunc(ctx, c.CloseRead) // which ends the read
	t := &telemetry{call: c, ctx: ctx, id: id, topics: map[string]bool{}}
	c.server.producers.add(t)
	for err == nil {
		err = t.answerNext()
	}
	stop()
	c.server.producers.remove(t)
	t.checking.Wait()
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (t *telemetry) write(command *schema.TelemetryCommand) error {
	t.writing.Lock()
	defer t.writing.Unlock()
	command.Status = ok // or else Python ignores it
	defer t.Flush()
	return t.Write(command)
}

// answerNext completes a client's settings. It does so whatever the user's rights, since
// some clients would wait for ever; their sends and polls tell them what they lack.
func (t *telemetry) answerNext() error {
	var command schema.TelemetryCommand
	release, err := t.Read(&command, ordinary)
	if err != nil {
		return err
	}
	defer release()
	asked := command.GetSettings()
	settings := &schema.Settings{ClientType: new(asked.GetClientType()), Metric: new(schema.Metric)}
	switch kind := asked.GetClientType(); {
	case asked == nil:
		return nil
	case kind == schema.ClientType_LITE_PUSH_CONSUMER || kind == schema.ClientType_LITE_SIMPLE_CONSUMER:
		return errLite
	case asked.GetSubscription() != nil:
		t.completeConsumer(settings, asked)
	default:
		completeProducer(settings, asked)
	}
	if err := t.write(&schema.TelemetryCommand{Command: &schema.TelemetryCommand_Settings{Settings: settings}}); err != nil {
		return err
	}
	for _, topic := range asked.GetPublishing().GetTopics() {
		t.server.producers.offer(t, topic.Name)
	}
	for _, entry := range asked.GetSubscription().GetSubscriptions() {
		if s, err := t.subscriptionOf(asked.GetSubscription().Group, entry.Topic, entry.Expression); err == nil {
			_ = t.server.consumers.Subscribe(t.ctx, t.caller, s) // a poll fails alike, and can say so
		}
	}
	return nil
}

func exponential(attempts int, initial, most time.Duration) *schema.RetryPolicy {
	return &schema.RetryPolicy{MaxAttempts: int32(attempts), Strategy: &schema.RetryPolicy_ExponentialBackoff{
		ExponentialBackoff: &schema.ExponentialBackoff{Initial: durationpb.New(initial), Max: durationpb.New(most), Multiplier: 2},
	}}
}

func completeProducer(settings, asked *schema.Settings) {
	settings.BackoffPolicy = exponential(sendAttempts, 10*time.Millisecond, time.Second)
	settings.PubSub = &schema.Settings_Publishing{Publishing: &schema.Publishing{
		Topics: asked.GetPublishing().GetTopics(), MaxBodySize: driver.MaxBodySize, ValidateMessageType: true,
	}}
}

func (t *telemetry) completeConsumer(settings, asked *schema.Settings) {
	subscription := asked.GetSubscription()
	group, err := t.caller.GroupSettings(subscription.Group.GetName())
	if err != nil {
		group.RetryLimit = retries.DefaultLimit
	}
	subscription.Fifo, subscription.ReceiveBatchSize, subscription.LongPollingTimeout = &group.FIFO, new(int32(pushBatch)), durationpb.New(pushWait)
	settings.PubSub = &schema.Settings_Subscription{Subscription: subscription}

	// Python takes only a list of backoffs. Node.js takes none, and would then give a FIFO message only one attempt.
	backoffs := pop.Backoffs()
	settings.BackoffPolicy = exponential(group.RetryLimit+1, backoffs[0], backoffs[len(backoffs)-1])
	if asked.UserAgent.GetLanguage() != schema.Language_NODE_JS {
		list := new(schema.CustomizedBackoff)
		for _, backoff := range backoffs {
			list.Next = append(list.Next, durationpb.New(backoff))
		}
		settings.BackoffPolicy.Strategy = &schema.RetryPolicy_CustomizedBackoff{CustomizedBackoff: list}
	}
}

func (c *call) heartbeat(*schema.HeartbeatRequest) (*schema.HeartbeatResponse, error) {
	id, err := c.client()
	if err == nil {
		c.server.consumers.Attend(id)()
	}
	return &schema.HeartbeatResponse{Status: ok}, err
}

func (c *call) terminate(r *schema.NotifyClientTerminationRequest) (*schema.NotifyClientTerminationResponse, error) {
	id, err := c.client()
	if group := r.Group.GetName(); err == nil && group != "" { // a producer is done when its stream ends
		err = c.server.consumers.Dismiss(c.caller, id, group)
	}
	return &schema.NotifyClientTerminationResponse{Status: ok}, err
}
