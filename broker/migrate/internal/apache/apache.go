// Package apache is Apache RocketMQ as either side of a migration. It reads and writes the
// brokers' own tables and queues, through their admin requests.
package apache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fxmq/fxmq/broker/internal/rocketmq"
	"github.com/fxmq/fxmq/broker/internal/transfer"
	"github.com/fxmq/fxmq/broker/internal/wire"
	"github.com/fxmq/fxmq/broker/migrate/internal/endpoint"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/wake"
)

// The admin requests that a migration makes, and only Apache RocketMQ answers.
const (
	codeAllOffsets   = 43
	codeLevelOffsets = 45
)

const (
	// toolsGroup is one that every broker has, so pulling as it creates nothing.
	toolsGroup = "TOOLS_CONSUMER"
	// pullsAtOnce makes up for the few messages that a broker puts into one answer.
	pullsAtOnce = 8
	// maxPageBytes is how much of a broker's own queue is read at a time.
	maxPageBytes = 1 << 20
	// atOnce bounds the calls that are under way together.
	atOnce = 16
	// firstSample is how long to wait for a broker's first sample, which is due a second after its start.
	firstSample = 5 * time.Second
)

// A Cluster is the brokers behind some of Apache RocketMQ's name servers, as either side.
type Cluster struct {
	conn *rocketmq.Conn
	// created has the queues for retries and dead letters that are known to exist.
	created sync.Map
}

// New returns the cluster that a connection reaches.
func New(conn *rocketmq.Conn) *Cluster { return &Cluster{conn: conn} }

// askJSON decodes the body of a broker's answer, unless that has one of the other results.
func (a *Cluster) askJSON(ctx context.Context, broker string, code int, fields wire.Fields, into any, also ...int) error {
	reply, err := a.conn.Ask(ctx, broker, &wire.Frame{Code: code, Fields: fields}, also...)
	if err == nil && reply.Code == wire.OK {
		err = rocketmq.DecodeJSON(reply.Body, into)
	}
	if err != nil {
		return fmt.Errorf("request %d to broker %s: %w", code, broker, err)
	}
	return nil
}

func (a *Cluster) eachBroker(ctx context.Context, visit func(broker string) error) error {
	brokers, err := a.conn.Brokers(ctx)
	if err == nil && len(brokers) == 0 {
		err = fmt.Errorf("%w: the name server knows no broker", mq.ErrUnreachable)
	}
	for i := 0; i < len(brokers) && err == nil; i++ {
		err = visit(brokers[i])
	}
	return err
}

// settings returns a broker's configuration.
func (a *Cluster) settings(ctx context.Context, broker string) (wire.Fields, error) {
	reply, err := a.conn.Ask(ctx, broker, &wire.Frame{Code: wire.CodeBrokerConfig})
	if err != nil {
		return nil, fmt.Errorf("the settings of broker %s: %w", broker, err)
	}
	settings := wire.Fields{}
	for line := range strings.Lines(string(reply.Body)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		settings[name] = value
	}
	return settings, nil
}

// status waits for a broker that has just started, which fails to give one until it has first sampled its rates.
func (a *Cluster) status(ctx context.Context, broker string) (wire.Fields, error) {
	var status struct{ Table wire.Fields }
	for until := time.Now().Add(firstSample); time.Now().Before(until) && ctx.Err() == nil; wake.After(ctx, firstSample/20) {
		if err := a.askJSON(ctx, broker, wire.CodeRuntimeInfo, nil, &status, wire.SystemError); err != nil || status.Table != nil {
			return status.Table, err
		}
	}
	err := a.askJSON(ctx, broker, wire.CodeRuntimeInfo, nil, &status)
	return status.Table, err
}

// Identity is each broker's name and the moment of its start.
func (a *Cluster) Identity(ctx context.Context) (identity string, err error) {
	err = a.eachBroker(ctx, func(broker string) error {
		status, err := a.status(ctx, broker)
		identity += broker + "@" + status["bootTimestamp"] + " "
		return err
	})
	return identity, err
}

// Settle waits for each broker to put what its log has now into the queues and the index.
func (a *Cluster) Settle(ctx context.Context) error {
	return a.eachBroker(ctx, func(broker string) error {
		for goal, pause := int64(-1), time.Millisecond; ; pause = min(2*pause, time.Second) {
			status, err := a.status(ctx, broker)
			if err != nil {
				return err
			}
			end := status.Int("commitLogMaxOffset")
			if goal < 0 {
				goal = end
			}
			if end-status.Int("dispatchBehindBytes") >= goal {
				return nil
			}
			if !wake.After(ctx, pause) {
				return context.Cause(ctx)
			}
		}
	})
}

// catalogue returns all the queues that the brokers have, by topic, but for their own.
// A topic that a broker has just made may take seconds to reach the name servers.
func (a *Cluster) catalogue(ctx context.Context) (map[string][]mq.Queue, error) {
	queues := map[string][]mq.Queue{}
	return queues, a.eachBroker(ctx, func(broker string) error {
		topics, err := a.topicConfigs(ctx, broker)
		var own struct{ TopicList []string }
		if err := cmp.Or(err, a.askJSON(ctx, broker, wire.CodeOwnSystemTopics, nil, &own)); err != nil {
			return err
		}
		for name, topic := range topics {
			for id := 0; id < max(topic.ReadQueueNums, topic.WriteQueueNums) && !slices.Contains(own.TopicList, name); id++ {
				queues[name] = append(queues[name], mq.Queue{Broker: broker, ID: id})
			}
		}
		return nil
	})
}

// Queues implements [endpoint.Reader].
func (a *Cluster) Queues(ctx context.Context, topic string) ([]transfer.Queue, error) {
	route, err := a.conn.LookUp(ctx, topic)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(route.Queues, func(x, y wire.RouteQueue) int { return cmp.Compare(x.Broker, y.Broker) })
	var queues []mq.Queue
	for _, q := range route.Queues {
		for id := range max(q.Read, q.Write) {
			queues = append(queues, mq.Queue{Broker: q.Broker, ID: id})
		}
	}
	return a.withBounds(ctx, topic, queues)
}

func (a *Cluster) withBounds(ctx context.Context, topic string, queues []mq.Queue) ([]transfer.Queue, error) {
	found := make([]transfer.Queue, len(queues))
	return found, inParallel(ctx, len(queues), func(ctx context.Context, i int) (err error) {
		found[i].TopicQueue = mq.TopicQueue{Topic: topic, Queue: queues[i]}
		found[i].Bounds, err = a.conn.Bounds(ctx, found[i].TopicQueue)
		return err
	})
}

// OffsetAt implements [endpoint.Source].
func (a *Cluster) OffsetAt(ctx context.Context, queue mq.TopicQueue, t time.Time) (int64, error) {
	return a.conn.OffsetAt(ctx, queue, t)
}

// pull returns the records of one answer, and where to go on.
func (a *Cluster) pull(ctx context.Context, queue mq.TopicQueue, offsets mq.Range) ([]wire.Record, int64, error) {
	request := rocketmq.PullFrame(toolsGroup, queue, offsets.From, offsets.To-offsets.From, "", 0)
	reply, err := a.conn.Ask(ctx, queue.Queue.Broker, request, wire.PullNothing, wire.PullAgain, wire.PullMoved)
	if err != nil {
		return nil, 0, err
	}
	records, err := wire.ParseRecords(reply.Body)
	records = slices.DeleteFunc(records, func(r wire.Record) bool { return r.Offset >= offsets.To })
	return records, min(reply.Fields.Int("nextBeginOffset"), offsets.To), err
}

// records makes one pull, and then as many more of that size together as fit into so many bytes.
func (a *Cluster) records(ctx context.Context, queue mq.TopicQueue, offsets mq.Range, bytes int) ([]wire.Record, int64, error) {
	records, next, err := a.pull(ctx, queue, offsets)
	if err != nil || len(records) == 0 {
		return nil, next, err
	}
	size, stride := 1, int64(len(records))
	for _, r := range records {
		size += len(r.Body)
	}
	type answer struct {
		records []wire.Record
		next    int64
	}
	first, more := next, make([]answer, min(int64(min(pullsAtOnce, bytes/size)), (offsets.To-next+stride-1)/stride))
	err = inParallel(ctx, len(more), func(ctx context.Context, i int) (err error) {
		from := first + int64(i)*stride
		more[i].records, more[i].next, err = a.pull(ctx, queue, mq.Range{From: from, To: min(from+stride, offsets.To)})
		return err
	})
	for i := 0; i < len(more) && next == first+int64(i)*stride; i++ { // a short answer leaves a gap before the next
		records, next = append(records, more[i].records...), max(next, more[i].next)
	}
	return records, next, err
}

// Read implements [endpoint.Reader].
func (a *Cluster) Read(ctx context.Context, queue mq.TopicQueue, offsets mq.Range, bytes int) ([]endpoint.Stored, int64, error) {
	records, next, err := a.records(ctx, queue, offsets, bytes)
	if err != nil {
		return nil, 0, err
	}
	page := make([]endpoint.Stored, len(records))
	var scratch driver.Batch
	for i := range records {
		m, unfit := open(&records[i], queue.Queue.Broker, &scratch)
		if errors.Is(unfit, mq.ErrUnsupported) { // so are all the queue's others
			return nil, 0, unfit
		}
		page[i] = endpoint.Stored{Parcel: driver.Pack(&m), Unfit: unfit}
	}
	return page, next, nil
}

// open returns a record's message, and why it could not be sent if it could not.
func open(r *wire.Record, broker string, scratch *driver.Batch) (m mq.Message, unfit error) {
	if m, unfit = rocketmq.MessageOf(r, broker); unfit != nil {
		return m, unfit
	}
	*scratch = driver.Batch{Bytes: scratch.Bytes[:0]}
	scratch.Add(&m)
	return m, scratch.Check()
}

// eachRecord visits the records of one of a broker's own queues, from an offset on.
func (a *Cluster) eachRecord(ctx context.Context, queue mq.TopicQueue, from int64, visit func(*wire.Record) error) error {
	offsets, err := a.conn.Bounds(ctx, queue)
	for offsets.From = max(offsets.From, from); offsets.From < offsets.To && err == nil; {
		var records []wire.Record
		var next int64
		if records, next, err = a.records(ctx, queue, offsets, maxPageBytes); err == nil && next <= offsets.From {
			err = fmt.Errorf("%v ends at offset %d, before its end", queue, offsets.From)
		}
		for i := 0; i < len(records) && err == nil; i++ {
			err = visit(&records[i])
		}
		offsets.From = next
	}
	return err
}

// inParallel calls do with each number below n, some at a time, until one fails.
func inParallel(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	all, running := errgroup.WithContext(ctx)
	all.SetLimit(atOnce)
	for i := 0; i < n && running.Err() == nil; i++ {
		all.Go(func() error { return do(running, i) })
	}
	return cmp.Or(all.Wait(), context.Cause(ctx))
}
