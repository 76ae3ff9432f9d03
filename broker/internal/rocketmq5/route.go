package rocketmq5

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/fxmq/fxmq/broker/internal/rocketmq5/schema"
	"github.com/fxmq/fxmq/broker/internal/service"
	"github.com/fxmq/fxmq/broker/mq"
)

const (
	// maxListed bounds the queues in a route. The one that a client picks decides nothing.
	maxListed = 64
	// maxEchoed bounds what a route repeats for each.
	maxEchoed = 2 << 10
	// anyQueue is assigned to every push consumer, since a poll gets the messages of all.
	anyQueue = -1
)

var accepted = []schema.MessageType{schema.MessageType_NORMAL, schema.MessageType_FIFO, schema.MessageType_DELAY, schema.MessageType_TRANSACTION}

// route creates a topic on its first use. It sends the client where that has come in, so it holds behind any proxy or NAT.
// A read-only topic is listed as writable, so that a sender is told why it is refused, and need not wait for a new route.
func (c *call) route(topic *schema.Resource, endpoints *schema.Endpoints) (queues []*schema.MessageQueue, _ error) {
	if len(endpoints.GetAddresses()) == 0 || proto.Size(endpoints)+proto.Size(topic) > maxEchoed {
		return nil, fmt.Errorf("%w request: it needs a topic and endpoints, in at most %d bytes", mq.ErrInvalid, maxEchoed)
	}
	all, err := c.caller.Route(c.Context(), topic.GetName())
	broker := &schema.Broker{Name: service.BrokerName, Endpoints: endpoints}
	for _, q := range all[:min(len(all), maxListed)] {
		queues = append(queues, &schema.MessageQueue{
			Topic: topic, Id: int32(q.ID), Permission: schema.Permission_READ_WRITE, Broker: broker, AcceptMessageTypes: accepted,
		})
	}
	return queues, ofTopic(err)
}

func (c *call) queryRoute(r *schema.QueryRouteRequest) (*schema.QueryRouteResponse, error) {
	queues, err := c.route(r.Topic, r.Endpoints)
	return &schema.QueryRouteResponse{Status: ok, MessageQueues: queues}, err
}

func (c *call) queryAssignment(r *schema.QueryAssignmentRequest) (*schema.QueryAssignmentResponse, error) {
	if err := cmp.Or(c.caller.MayJoin(r.Group.GetName()), c.caller.MayRead(r.Topic.GetName())); err != nil {
		return nil, err
	}
	queues, err := c.route(r.Topic, r.Endpoints)
	if err != nil {
		return nil, err
	}
	queues[0].Id = anyQueue
	return &schema.QueryAssignmentResponse{Status: ok, Assignments: []*schema.Assignment{{MessageQueue: queues[0]}}}, nil
}
