// Package driver has what a broker implements for mq.Conn: the requests, and
// the packed forms in which messages travel.
// It serves fxmq's own packages, and may change with any version. Apps use package mq.
//
// The comments describe an fxmq broker, and the errors that they name are mq's.
package driver

import (
	"context"
	"time"
)

// Sender stores messages.
type Sender interface {
	// Route lists a topic's queues, creating the topic on first use. It is
	// cheap enough to call for every send. The caller must not change the list.
	Route(ctx context.Context, topic string) ([]Queue, error)

	// Send starts storing a batch, and never waits. Requests are stored in the
	// order of the calls, and may be reused as soon as the call returns.
	//
	// If it returns an error, that is an [ErrRefused], no sequence number is
	// used up and done is not called. Otherwise done is called once, on another
	// goroutine.
	Send(request *SendRequest, done SendWaiter) error

	// Soon has send called once, on another goroutine, just before the Conn next
	// writes. Until then the caller can let a batch grow at no cost in time.
	Soon(send func())

	// Hurry says that enough has gathered to be worth a write. The Conn may make that
	// write at once, and call what was given to Soon on this goroutine. It never waits.
	Hurry()

	// MixesKeys reports whether a numbered batch within [BatchMessages] and
	// [BatchBytes] may have several ordering keys. Once true, it stays so.
	MixesKeys() bool

	// SendOnce stores, in order, those messages of the requests whose ids their
	// topics have not had within retention, so a caller may repeat it after any
	// failure. It returns how many requests are wholly stored, and why the next
	// is not; none after that one is stored without it. A delay counts from when
	// a request's first message was born, and the requests' numbers are not used.
	SendOnce(ctx context.Context, requests []SendRequest) (stored int, err error)

	// CanSend returns why the broker would take no send now, whatever its topic, or nil.
	// It stores nothing, and does not wait for a lost connection to come back.
	CanSend(ctx context.Context) error

	// Identify returns a name that tells the broker from others. It outlasts a
	// restart and a failover, but not a move of the store or a change of a cluster's nodes.
	Identify(ctx context.Context) (string, error)

	// Cancel withdraws the delayed message with this id and handle. A zero handle
	// means the first message with the id. It returns nil if the message will
	// never be delivered, and [ErrFired] if it was.
	Cancel(ctx context.Context, id string, handle Handle) error

	// WhileUnchecked returns a context for the local step of a half message that this Conn has
	// stored. It ends with ctx, and before the broker may ask a checker because the Conn is cut off.
	WhileUnchecked(ctx context.Context, handle Handle) (context.Context, context.CancelFunc)

	// EndTransaction gives a verdict on a half message. The first one to be
	// stored stands, and the opposite one then gets [ErrOverruled]. It returns
	// the offset that a committed message has in its queue, and -1 if it is not there yet.
	EndTransaction(ctx context.Context, id string, handle Handle, verdict Verdict) (offset int64, err error)

	// NextCheck waits until a half message that names this checker needs a
	// verdict, and returns it. It is not offered to anyone else until the
	// caller has answered with EndTransaction.
	NextCheck(ctx context.Context, checker string) (Message, error)
}

// Reader reads queues.
type Reader interface {
	// Pull returns messages in the order of their offsets. The caller owns them.
	Pull(ctx context.Context, request PullRequest) (PullResult, error)

	// Notify has ready called once, when a pull with Wait would return, or a little too early. ready must neither
	// wait nor call the broker. stop reports whether it has prevented the call. It is nil if there is nothing to wait for.
	Notify(request PullRequest, ready func(error)) (stop func() bool)

	// Bounds returns the offsets that a queue holds.
	Bounds(ctx context.Context, queue TopicQueue) (Range, error)

	// OffsetAt returns the offset of the first message stored at or after t,
	// or the queue's end if there is none.
	OffsetAt(ctx context.Context, queue TopicQueue, t time.Time) (int64, error)
}

// Coordinator keeps consumer groups: their members, leases and progress.
type Coordinator interface {
	// Join adds a member to its group until it leaves, and creates the group
	// and the topic on first use. A remote Conn sends the heartbeats itself.
	Join(ctx context.Context, member Member) error

	// Leave removes a member and ends its leases.
	Leave(ctx context.Context, member Member) error

	// Watch returns the member's view of its group once the view's version
	// differs from seen. Zero differs from every version.
	Watch(ctx context.Context, member Member, seen uint64) (View, error)

	// Lock leases to the member those of the queues that are free. The others
	// are worth asking for again when the view has changed.
	Lock(ctx context.Context, member Member, queues []TopicQueue) ([]Lease, error)

	// Unlock gives leases back.
	Unlock(ctx context.Context, member Member, leases []Lease) error

	// ClaimMessages deals a member messages of a queue on which its lease is shared, oldest
	// first. Each is one that its selector takes, and no other member has one with the same key.
	ClaimMessages(ctx context.Context, request ClaimRequest) (Claims, error)

	// Commit stores progress. If one of the leases has been replaced, it stores
	// the rest and returns [ErrFenced].
	Commit(ctx context.Context, group Group, commits []Commit) error

	// Progress returns the offsets in a queue that the group has finished.
	Progress(ctx context.Context, group Group, queue TopicQueue) (Ranges, error)

	// SendBack finishes a failed message and, in the same step, schedules its
	// retry or makes it a dead letter. Repeating it has no further effect.
	SendBack(ctx context.Context, request SendBack) error
}

// Replier carries replies to requests. Replies are not stored.
type Replier interface {
	// AwaitReply has receive called with the first reply addressed to replyTo,
	// unless stop is called before. receive must not block.
	AwaitReply(replyTo string, receive func(Reply)) (stop func())

	// Reply answers a request. It returns [ErrNotFound] if nobody is waiting.
	Reply(ctx context.Context, replyTo string, reply Reply) error
}
