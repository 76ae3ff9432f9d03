package commit

import (
	"context"
	"runtime"
	"time"

	"github.com/fxmq/fxmq/broker/internal/store"
)

// MaxInFlight bounds the bytes that a sink has and that are not applied yet, but for one entry.
const MaxInFlight = 8 << 20

// A Machine is what entries are applied to, one at a time.
type Machine interface {
	// Apply folds an entry. If this queue proposed it, it fills in the results.
	Apply(entry store.Entry, results *Results) error
	// Pace follows each entry of so many bytes, also one that failed, once its
	// proposers have been answered. It may hold the next one up.
	Pace(bytes int)
}

// A sink makes payloads durable, and then completes them in their order.
type sink interface {
	// write may keep the payload until it completes it.
	write(payload []byte)
}

// A pace says when the loop closes the next entry.
type pace struct {
	// While an entry is under way, the next follows only once so many bytes wait.
	pipelineFrom int
	// gathers has the loop wait for the proposers that it has just answered.
	gathers bool
	// helped lets a [Helper] use the sink.
	helped bool
}

// A load is what the loop goes by.
type load struct {
	waiting, writing int // bytes
	allBack, refused bool
	helping          bool
}

func (q *Queue) load() load {
	q.mu.Lock()
	defer q.mu.Unlock()
	return load{q.waitingBytes, q.writingBytes, q.expected <= 0, q.refusal != nil, q.helpers.helping}
}

// run is the commit loop. It returns when ctx ends, or proposals are refused and the sink has them all.
func (q *Queue) run(ctx context.Context, to sink, pace pace) {
	q.mu.Lock()
	if q.large = pace.pipelineFrom; pace.helped {
		q.helpers.sink = to
	}
	q.mu.Unlock()
	defer q.collect()
	var gather gathering
	var writtenAt time.Time // zero once that entry has been answered
	for ctx.Err() == nil {
		// Senders that the last entry woke are about to send again. Letting them
		// run first makes one flush serve more of them.
		runtime.Gosched()
		select {
		case <-q.arrived: // what it announced is looked at next
		default:
		}
		load, now := q.load(), time.Time{}
		if load.refused && load.waiting == 0 && !load.helping {
			return
		}
		if pace.gathers {
			if now = time.Now(); load.writing == 0 && !writtenAt.IsZero() {
				gather.begin(now.Sub(writtenAt), now)
				writtenAt = time.Time{}
			}
		}
		var gatherEnds <-chan time.Time
		large := load.waiting >= pace.pipelineFrom
		if left := gather.left(large || load.allBack, now); left > 0 {
			gatherEnds = time.After(left)
		} else if load.writing == 0 || large && load.writing < MaxInFlight {
			q.collect()
			if d := q.take(); d != nil {
				writtenAt = now
				q.write(to, d)
				continue
			}
		}
		select {
		case <-q.arrived:
		case <-gatherEnds:
		case <-ctx.Done():
		}
	}
}
