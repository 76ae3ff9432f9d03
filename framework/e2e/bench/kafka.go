package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// kafkaProperties describe one node that is both broker and controller. It flushes only the topics that ask for it.
// It deletes them soon, but without any delay it would look for some to delete a thousand times a second.
const kafkaProperties = `
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://127.0.0.1:%[1]s,CONTROLLER://127.0.0.1:%[2]s
controller.listener.names=CONTROLLER
controller.quorum.voters=1@127.0.0.1:%[2]s
log.dirs=%[3]s
log.segment.delete.delay.ms=50
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
socket.send.buffer.bytes=-1
socket.receive.buffer.bytes=-1
`

// startKafka also starts the Java client, which warms the broker for franz-go too.
func startKafka(r *resident) error {
	jars, err := install("kafka-4.4.0", func(dir string) error {
		return execute("mvn", "--batch-mode", "--file", source("java/pom.xml"), "-DoutputDirectory="+dir, "-DincludeScope=runtime",
			"org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies")
	})
	if err != nil {
		return err
	}
	ports, err := freePorts(2)
	if err != nil {
		return err
	}
	properties := r.path("kafka.properties")
	if err := os.WriteFile(properties, fmt.Appendf(nil, kafkaProperties, ports[0], ports[1], r.path("data")), 0o600); err != nil {
		return err
	}
	if err := execute("java", "-cp", jars+"/*", "kafka.tools.StorageTool", "format", "-t", "fxmq-bench-cluster-idA", "-c", properties); err != nil {
		return err
	}
	// The collector's settings are those of Kafka's own start script.
	broker := exec.Command("java", "-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
		"-XX:MaxInlineLevel=15", "-XX:-UsePerfData", "-cp", jars+"/*", "kafka.Kafka", properties)
	broker.Dir = r.path("")
	if err := r.keep(startListening(broker, "127.0.0.1:"+ports[0])); err != nil {
		return err
	}
	return r.startLoad("KafkaLoad", "senders,async,latency,drain", "",
		"env", "jars="+jars, "address="+r.address, fmt.Sprint("pid=", broker.Process.Pid))
}

// kafka is a new topic with four partitions, through franz-go.
type kafka struct {
	body           body
	address, topic string
	producer       *kgo.Client
}

func openKafka(flush bool) func(trial) (peer, error) {
	return func(t trial) (_ peer, err error) {
		s := &kafka{body: t.body, address: t.server, topic: rand.Text()}
		// Compression would gain from nothing but the bodies being all the same.
		s.producer, err = kgo.NewClient(kgo.SeedBrokers(t.server), kgo.DefaultProduceTopic(s.topic), kgo.ProducerLinger(0),
			kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MaxBufferedRecords(t.body.inFlight()),
			kgo.MetadataMinAge(10*time.Millisecond))
		if err != nil {
			return nil, err
		}
		return s, s.createTopic(flush)
	}
}

// createTopic returns once a record has been stored, so that the wait for leaders is not timed.
func (s *kafka) createTopic(flush bool) error {
	ctx, request := context.Background(), kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: s.topic, NumPartitions: 4, ReplicationFactor: 1}}
	if flush {
		request.Topics[0].Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "flush.messages", Value: new("1")}}
	}
	response, err := request.RequestWith(ctx, s.producer)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(response.Topics[0].ErrorCode); err != nil {
		return err
	}
	time.Sleep(200 * time.Millisecond) // for the other partitions
	return s.producer.ProduceSync(ctx, &kgo.Record{}).FirstErr()
}

func (s *kafka) send() error {
	return s.producer.ProduceSync(context.Background(), &kgo.Record{Value: s.body.encode()}).FirstErr()
}

func (s *kafka) sendAsync(more func(sent int) bool) (sent int, failure error) {
	done := func(_ *kgo.Record, err error) {
		if err != nil {
			failure = err
		}
	}
	for ; more(sent); sent++ {
		s.producer.Produce(context.Background(), &kgo.Record{Value: s.body.encode()}, done)
	}
	err := s.producer.Flush(context.Background())
	return sent, errors.Join(err, failure)
}

func (s *kafka) consume(n int, handle func(body []byte)) error {
	consumer, err := kgo.NewClient(kgo.SeedBrokers(s.address), kgo.ConsumerGroup(s.topic), kgo.ConsumeTopics(s.topic))
	if err != nil {
		return err
	}
	defer func() { go consumer.Close() }() // leaving the group is not timed
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for n > 0 {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachRecord(func(record *kgo.Record) {
			if len(record.Value) > 0 {
				handle(record.Value)
				n--
			}
		})
	}
	return consumer.CommitUncommittedOffsets(ctx)
}

func (s *kafka) close() error {
	defer s.producer.Close()
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.Topics = []kmsg.DeleteTopicsRequestTopic{{Topic: &s.topic}}
	_, err := request.RequestWith(context.Background(), s.producer)
	return err
}
