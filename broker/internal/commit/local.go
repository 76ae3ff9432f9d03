package commit

import (
	"context"
	"sync"

	"github.com/fxmq/fxmq/broker/internal/store"
	"github.com/fxmq/fxmq/broker/mq"
)

// Local is the sink of a broker that runs alone.
type Local struct {
	Machine Machine
	// Append makes a payload durable. Its error says whether the outcome is unknown.
	Append func(payload []byte) (store.Entry, error)
	// While Overlap bytes wait for the disk, one entry is applied as the next is written.
	Overlap int

	queue    *Queue
	applying sync.WaitGroup
}

// Run commits proposals until they are refused, and all have been answered.
func (l *Local) Run(q *Queue) {
	l.queue = q
	q.run(context.Background(), l, pace{pipelineFrom: l.Overlap, helped: true})
	l.applying.Wait()
}

func (l *Local) write(payload []byte) {
	entry, err := l.Append(payload)
	l.applying.Wait()
	switch {
	case err != nil:
		l.queue.fail(err)
		l.Machine.Pace(len(payload))
	case l.queue.load().waiting >= l.Overlap:
		l.applying.Go(func() { l.complete(entry, len(payload)) })
	default:
		l.complete(entry, len(payload))
	}
}

func (l *Local) complete(entry store.Entry, bytes int) {
	l.queue.complete(func(results *Results) error { return unknownIfFailed(l.Machine.Apply(entry, results)) })
	l.Machine.Pace(bytes)
}

// unknownIfFailed is for an entry that is in the log, whatever applying it gave.
func unknownIfFailed(err error) error {
	if err != nil {
		return mq.OutcomeUnknown(err)
	}
	return nil
}
