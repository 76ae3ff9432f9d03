package listener_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/admin"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/listener"
)

// A meteredConn counts its pulls, and the bodies' bytes that they bring.
type meteredConn struct {
	mq.Conn
	pulls, bytes atomic.Int64
}

func (c *meteredConn) Pull(ctx context.Context, request driver.PullRequest) (driver.PullResult, error) {
	result, err := c.Conn.Pull(ctx, request)
	c.pulls.Add(1)
	for _, m := range result.Messages() {
		c.bytes.Add(int64(len(m.Body)))
	}
	return result, err
}

func TestStuckListenersShareOneBudgetAndHoldUpNoOther(t *testing.T) {
	const stuck, messages = 20, 4000
	withRig(t, 4, func(r rig) {
		const size = 4 << 10
		r.send(messages, strings.Repeat("x", size))
		conn, released := &meteredConn{Conn: r.broker}, make(chan struct{})
		var handled [1 + stuck]atomic.Int64
		registry := r.registry(conn, each(func(*mq.Message) error { handled[stuck].Add(1); return nil }), "")
		for i := range stuck {
			name := listener.Setting{Text: fmt.Sprint("stuck", i)}
			require.NoError(r, registry.Subscribe(
				each(func(*mq.Message) error { <-released; handled[i].Add(1); return nil }),
				listener.Settings{"name": name, "group": name, "topic": {Text: "orders"}, "concurrency": {Text: "1"}},
			))
		}
		require.NoError(r, registry.Start(r.Context()))
		time.Sleep(time.Minute)
		whileStuck, fetchedAhead := handled[stuck].Load(), conn.bytes.Load()-messages*size
		close(released)
		require.EqualValues(r, messages, whileStuck)
		require.Less(r, fetchedAhead, int64(40<<20), "the budget, and the pulls that had begun before it was spent")

		time.Sleep(time.Minute)
		for i := range handled {
			require.EqualValues(r, messages, handled[i].Load())
		}
	})
}

func TestAnEmbeddedBrokersQueuesTakeNoGoroutinesWhileTheyAreIdle(t *testing.T) {
	const queues = 1000
	withRig(t, queues, func(r rig) {
		var handled atomic.Int64
		before := runtime.NumGoroutine()
		r.listen(r.broker, each(func(*mq.Message) error { handled.Add(1); return nil }), "")
		for round := range 2 {
			synctest.Wait()
			require.Less(r, runtime.NumGoroutine()-before, queues/10)
			r.send(2*queues, "x")
			time.Sleep(time.Second)
			require.EqualValues(r, 2*queues*(round+1), handled.Load())
		}
	})
}

func TestAPullerOfAPausedGroupWaitsWithoutPulling(t *testing.T) {
	withRig(t, 1, func(r rig) {
		conn, pause := &meteredConn{Conn: r.broker}, admin.PauseRequest{Group: "reports"}
		p, err := listener.NewPuller(r.Context(), conn, listener.PullConfig{Group: pause.Group, Topic: "orders", Logger: quiet})
		require.NoError(r, err)
		defer func() { require.NoError(r, p.Close(r.Context())) }()
		require.NoError(r, r.broker.Admin().PauseGroup(r.Context(), pause))
		r.send(1, "x")
		time.AfterFunc(time.Minute, func() { _ = r.broker.Admin().ResumeGroup(r.Context(), pause) })

		began := time.Now()
		messages, err := p.Poll(r.Context())
		require.NoError(r, err)
		require.Len(r, messages, 1)
		require.Equal(r, time.Minute, time.Since(began))
		require.Less(r, conn.pulls.Load(), int64(10))
	})
}
