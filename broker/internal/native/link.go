package native

import (
	"context"

	"github.com/fxmq/fxmq/broker/internal/wire"
)

// A Link carries a [Client]'s requests to one session of a broker's service: in frames
// over a connection, or as values within the process. It repeats nothing; the
// client does that on its next link. Goroutines may share it.
type Link interface {
	// Run returns when the link has ended, and gives no further answers. The end of ctx closes the link.
	Run(ctx context.Context)
	// Context ends when the link does, with the reason as its cause.
	Context() context.Context
	// Close ends the link.
	Close(cause error)

	// Exchange makes a call. The caller owns the answer, and in again once Exchange has returned. It fails with
	// mq.ErrUnreachable only if the link has ended, and with mq.ErrOutcomeUnknown if ctx has.
	// After handing over a part of a pull, it changes in to ask for the rest.
	Exchange(ctx context.Context, in *wire.Call) (*wire.Call, error)
	// Tell makes a call that has no answer. It waits for neither the network nor the disk, and may keep in.
	Tell(in *wire.Call)

	// Send queues a bundle, or returns false if the link has ended. It never waits. The link may
	// read the bundle until it calls done, or else until Run returns, and does not change it.
	Send(bundle *wire.Bundle, done wire.BundleWaiter) bool
	// Soon has queue called once, just before the link next passes on what is
	// queued. It replaces a function that has not been called yet.
	Soon(queue func())
}

// An Opener makes a link that has yet to run. The link calls pushed, which does not block, with what the
// broker sends unasked. The error is an mq.ErrUnreachable if trying again may help.
type Opener func(ctx context.Context, address string, pushed func(*wire.Call)) (Link, error)
