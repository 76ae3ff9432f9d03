//go:build unix

package listener_test

import (
	"context"
	"fmt"
	"runtime/metrics"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/listener"
)

const (
	backlogQueues = 4
	blockLength   = 16
	backlogKeys   = 64 * blockLength
)

// A backlog is a broker that costs next to nothing: its queues repeat a few messages from memory.
type backlog struct {
	mq.Conn
	blocks driver.Blocks
	// each queue has this many messages, and left are not committed yet.
	each, left int64
	drained    chan struct{}
}

func newBacklog(messages int) *backlog {
	b := &backlog{each: int64(messages/backlogQueues/blockLength+1) * blockLength, drained: make(chan struct{})}
	b.left = b.each * backlogQueues
	for offset := int64(0); offset < backlogKeys; offset += blockLength {
		run := driver.Run{Parcel: driver.Pack(new(b.message(offset)))}
		for i := int64(1); i < blockLength; i++ {
			run.More.Add(new(b.message(offset + i)))
		}
		var own driver.Copier
		own.Add(run, blockLength)
		b.blocks = append(b.blocks, own.Blocks...)
	}
	return b
}

func (*backlog) message(offset int64) mq.Message {
	return mq.Message{ID: "id", Topic: "orders", Offset: offset, OrderKey: fmt.Sprintf("key-%04d", offset%backlogKeys), Body: make([]byte, 128)}
}

func (*backlog) Join(context.Context, driver.Member) error                   { return nil }
func (*backlog) Leave(context.Context, driver.Member) error                  { return nil }
func (*backlog) Unlock(context.Context, driver.Member, []driver.Lease) error { return nil }

func (*backlog) Watch(ctx context.Context, member driver.Member, seen uint64) (driver.View, error) {
	if seen != 0 {
		<-ctx.Done()
	}
	view := driver.View{Version: 1, Clients: []string{member.Client}}
	for id := range backlogQueues {
		view.Queues = append(view.Queues, mq.TopicQueue{Topic: member.Topic, Queue: mq.Queue{ID: id}})
	}
	return view, ctx.Err()
}

func (*backlog) Lock(_ context.Context, _ driver.Member, queues []mq.TopicQueue) (leases []driver.Lease, _ error) {
	for _, queue := range queues {
		leases = append(leases, driver.Lease{TopicQueue: queue})
	}
	return leases, nil
}

func (b *backlog) Pull(ctx context.Context, request driver.PullRequest) (driver.PullResult, error) {
	if request.Offset == b.each {
		<-ctx.Done()
		return driver.PullResult{}, ctx.Err()
	}
	result := driver.PullResult{Next: request.Offset, Bounds: mq.Range{To: b.each}}
	for _, offset := range request.Only {
		result.Blocks, result.Next = append(result.Blocks, driver.BlocksOf(b.message(offset))...), offset+1
	}
	for request.Only == nil && result.Next < min(request.Offset+int64(request.MaxMessages), b.each) {
		block := *b.blocks[result.Next/blockLength%int64(len(b.blocks))]
		block.Offset = result.Next
		result.Blocks, result.Next = append(result.Blocks, &block), result.Next+blockLength
	}
	return result, nil
}

func (b *backlog) Commit(_ context.Context, _ mq.Group, commits []driver.Commit) error {
	for _, commit := range commits {
		for _, r := range commit.Finished {
			b.left -= r.To - r.From
		}
	}
	if b.left == 0 {
		close(b.drained)
	}
	return nil
}

type idleHandler struct{ listener.Of[[]byte] }

func (idleHandler) OnMessage(context.Context, []byte) error { return nil }

type idleBatchHandler struct{ listener.Of[[]byte] }

func (idleBatchHandler) OnBatch(context.Context, []listener.Item[[]byte]) error { return nil }

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func goroutinesStarted() uint64 {
	sample := []metrics.Sample{{Name: "/sched/goroutines-created:goroutines"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// BenchmarkDrain measures what a message costs from the return of its pull to its commit.
func BenchmarkDrain(b *testing.B) {
	for _, name := range []string{"concurrent", "orderly", "keyed", "concurrent batches"} {
		b.Run(name, func(b *testing.B) {
			var handler any = idleHandler{}
			mode, _, batches := strings.Cut(name, " ")
			if batches {
				handler = idleBatchHandler{}
			}
			conn := newBacklog(b.N)
			registry := listener.NewRegistry(conn, listener.Config{Logger: quiet})
			require.NoError(b, registry.Subscribe(handler, listener.Settings{
				"name": {Text: "it"}, "group": {Text: "billing"}, "topic": {Text: "orders"}, "mode": {Text: mode},
			}))
			b.ReportAllocs()
			b.ResetTimer()
			before, started := cpuTime(b), goroutinesStarted()
			require.NoError(b, registry.Start(b.Context()))
			<-conn.drained
			b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N), "cpu-ns/op")
			b.ReportMetric(1000*float64(goroutinesStarted()-started)/float64(b.N), "goroutines/1000op")
			require.NoError(b, registry.Stop(b.Context()))
		})
	}
}
