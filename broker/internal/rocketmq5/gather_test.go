package rocketmq5_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fxmq/fxmq/broker/internal/rocketmq5/schema"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

func TestConcurrentSendsOfTwoUsersOnOneConnectionEachHearOfTheirOwn(t *testing.T) {
	withRig(t, func(r *rig) {
		shop := r.client().as("shop", "shop-secret")
		outsider := new(*shop).as("outsider", "outsider-secret")
		var offsets sync.Map
		var senders sync.WaitGroup
		bodyOf := func(id string) []byte { return []byte(strings.Repeat(id, len(id)*len(id))) }
		const calls = 300
		for _, name := range []string{topic, "other"} {
			r.NoError(r.engine.SetQueues(r.Context(), name, 1))
			for i := range calls {
				c, request := shop, sending(message(fmt.Sprint(name, i)), message(fmt.Sprint(name, i, "b")))
				if name != topic {
					c = outsider
				}
				for _, m := range request.Messages {
					m.Topic, m.Body = named(name), bodyOf(m.SystemProperties.MessageId)
				}
				senders.Go(func() {
					var response schema.SendMessageResponse
					assert.NoError(r.T, c.try("SendMessage", framed(request), &response))
					assert.Equal(r.T, schema.Code_OK, response.GetStatus().GetCode(), response.GetStatus().GetMessage())
					for _, entry := range response.Entries {
						offsets.Store(entry.MessageId, entry.Offset)
					}
				})
			}
		}
		senders.Wait()
		for _, name := range []string{topic, "other"} {
			queue := mq.TopicQueue{Topic: name, Queue: got(r.engine.ExistingRoute(name))[0]}
			stored := got(r.engine.Pull(r.Context(), driver.PullRequest{TopicQueue: queue, MaxMessages: 4 * calls, MaxBytes: 64 << 20})).Messages()
			r.Len(stored, 2*calls)
			for _, m := range stored {
				offset, _ := offsets.Load(m.ID)
				r.Equal(m.Offset, offset, m.ID)
				r.Equal(bodyOf(m.ID), m.Body, m.ID)
			}
		}
	}, withUsers)
}
