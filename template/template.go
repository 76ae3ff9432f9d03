// Package template sends messages. Its [Template] is to fxmq what
// RocketMQTemplate is to RocketMQ.
//
// A destination is "topic" or "topic:tag". A []byte or string payload travels as
// it is; any other is validated and goes through the codec. The caller may reuse
// a payload as soon as the call returns.
//
// Every failed send is either an [mq.ErrRefused], and then nothing was stored,
// or an [mq.ErrOutcomeUnknown].
package template

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fxmq/fxmq/broker/mq"
)

// DefaultSendTimeout ends a call that has no deadline of its own, unless the [Config] says otherwise.
const DefaultSendTimeout = 30 * time.Second

// Config configures a [Template]. A zero field has its default.
type Config struct {
	Payloads mq.Payloads
	// SendTimeout ends a call that has no deadline of its own.
	SendTimeout time.Duration
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// A Template sends messages. Goroutines may share it, and should: concurrent
// sends share their flushes.
type Template struct {
	conn     mq.Conn
	config   Config
	ids      ids
	topics   sync.Map // name to *topic
	calls    sync.Pool
	pipeline pipeline
	checkers checkers
	outboxes Outboxes

	interceptors atomic.Pointer[[]Interceptor]
}

// New returns a template that sends through conn.
func New(conn mq.Conn, config Config) *Template {
	config.SendTimeout = cmp.Or(config.SendTimeout, DefaultSendTimeout)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	t := &Template{conn: conn, config: config}
	t.ids.init()
	t.outboxes.t = t
	t.pipeline.init(conn, config.Logger)
	return t
}

// Close refuses further sends, and waits until the pending ones and the open
// transactions have completed and the callbacks have run, or until ctx ends. It
// does not close the Conn.
func (t *Template) Close(ctx context.Context) error {
	t.StopChecks(ctx)
	return t.pipeline.close(ctx)
}

// A Result identifies a message that was sent. It can be stored as JSON. A send
// whose outcome is unknown still has its ID, to look the message up by.
type Result struct {
	ID    string   `json:"id"`
	Topic string   `json:"topic"`
	Queue mq.Queue `json:"queue"`
	// Offset is -1 while the message is delayed, undecided, or held back behind an undecided one.
	Offset int64 `json:"offset"`
	// DueAt is when a delayed message will be delivered, and zero for any other.
	DueAt time.Time `json:"dueAt,omitzero"`
	// Handle is what [Template.Cancel] finds the message by.
	Handle mq.Handle `json:"handle,string"`
}

// Payloads returns the app's codec and validation, to decode what a listener.Puller polls.
func (t *Template) Payloads() mq.Payloads { return t.config.Payloads }
