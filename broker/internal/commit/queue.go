// Package commit is the group commit. Proposed records wait in one [Queue], whose
// loop makes entries of them and hands each to a sink: the broker's own disk
// ([Local]), or a cluster's Raft ([Raft]). Once an entry has been applied, its
// proposers hear their results.
package commit

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/wake"
)

const (
	// maxWaitingBytes bounds the proposals that wait for the disk. The template
	// makes its callers wait long before this.
	maxWaitingBytes = 96 << 20
	// maxClockStep is the largest step back that stamps ride out.
	maxClockStep = time.Minute
	spareDrafts  = 4
)

var errPresumed = fmt.Errorf("%w: it could not store an earlier change, which this one counted on", mq.ErrBusy)

// A Queue holds proposals until they are answered. Goroutines may share it.
type Queue struct {
	// Changed fires when the queue may have become idle.
	Changed wake.Signal
	// EntryBytes is the size from which an entry takes no further proposal. Compaction needs room
	// for a whole entry, so a proposal of copies keeps to about that too. It is set before the first.
	EntryBytes int

	now func() time.Time
	// arrived wakes the loop.
	arrived chan struct{}
	soon    wake.Calls

	mu      sync.Mutex
	refusal error
	stamp   time.Time
	// waiting are the drafts that no sink has yet, and writing those that one has. Both are in order.
	waiting, writing, spare []*Draft
	// writingBytes counts a draft until its proposers have been answered.
	waitingBytes, writingBytes int
	// asked counts the calls of Soon that have not run.
	asked int
	// The loop is woken when so many bytes wait, or the expected messages have come; see [gathering].
	large, expected int
	// announced is set once the loop has been woken for the drafts that wait, and inSink during the sink's write.
	announced, inSink bool
	helpers           helpers
}

// NewQueue returns a queue that fails proposals with refusal until told otherwise.
func NewQueue(now func() time.Time, refusal error) *Queue {
	return &Queue{EntryBytes: draftBytes, now: now, refusal: refusal, arrived: make(chan struct{}, 1)}
}

// Propose has add put proposals in the next entry, unless it returns an [mq.ErrRefused].
func (q *Queue) Propose(add func(d *Draft, now time.Time)) error { return q.ProposeAs(nil, add) }

// ProposeAs is Propose on a helper's goroutine, unless that is nil.
func (q *Queue) ProposeAs(h *Helper, add func(d *Draft, now time.Time)) error {
	now := q.now().Round(0) // compare wall clocks
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.refusal != nil:
		return mq.Refused(q.refusal)
	case q.waitingBytes > maxWaitingBytes:
		return mq.Refused(mq.ErrBusy)
	}
	// Stamps follow the log's order, so that equal delays keep it.
	if now.After(q.stamp) || q.stamp.Sub(now) > maxClockStep {
		q.stamp = now
	}
	d := q.open()
	bytes, messages, waited, awaited := len(d.payload), d.messages, q.waitingBytes, q.expected > 0
	add(d, q.stamp)
	q.waitingBytes += len(d.payload) - bytes
	q.expected -= d.messages - messages
	q.announced = q.announced && waited > 0
	if q.helpers.admit(h, q.waitingBytes-waited) && q.waitingBytes < q.large {
		h.owed = q
	} else if !q.announced || awaited && q.expected <= 0 || waited < q.large && q.waitingBytes >= q.large {
		q.announced = true
		wake.One(q.arrived)
	}
	return nil
}

// open returns the draft that has room.
func (q *Queue) open() *Draft {
	if n := len(q.waiting); n > 0 && q.waiting[n-1].hasRoom(q.EntryBytes) {
		return q.waiting[n-1]
	}
	var d *Draft
	switch n := len(q.spare); {
	case n > 0:
		d, q.spare = q.spare[n-1], q.spare[:n-1]
	case len(q.waiting) > 0: // it will fill up too, and growing would leave four times its size as garbage
		d = &Draft{payload: make([]byte, 0, q.EntryBytes+q.EntryBytes/16)}
	default:
		d = new(Draft)
	}
	q.waiting = append(q.waiting, d)
	return d
}

// Soon has propose called once, on another goroutine, just before the next entry is closed.
func (q *Queue) Soon(propose func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.refusal != nil { // so no loop may be running
		go propose()
		return
	}
	q.soon.Add(propose)
	q.asked++
	wake.One(q.arrived)
}

// collect runs the calls of Soon.
func (q *Queue) collect() {
	q.mu.Lock()
	asked := q.asked
	q.mu.Unlock()
	if asked == 0 {
		return
	}
	q.soon.Run()
	q.mu.Lock()
	q.asked -= asked
	q.mu.Unlock()
	q.Changed.Fire()
}

// Refuse makes later proposals fail with err, or with nil accepts them.
func (q *Queue) Refuse(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.refusal = err
	wake.One(q.arrived)
}

// Idle reports whether every proposal has been answered, and none has been announced.
func (q *Queue) Idle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.waitingBytes+q.writingBytes+q.asked == 0
}

// take returns the oldest draft for [Queue.write], or nil if there is none or another is being written.
func (q *Queue) take() *Draft {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.takeLocked()
}

func (q *Queue) takeLocked() *Draft {
	if q.inSink || len(q.waiting) == 0 {
		return nil
	}
	d := shift(&q.waiting)
	q.writing, q.inSink = append(q.writing, d), true
	q.waitingBytes, q.writingBytes = q.waitingBytes-len(d.payload), q.writingBytes+len(d.payload)
	return d
}

// write gives a sink the draft that has been taken.
func (q *Queue) write(to sink, d *Draft) {
	began, bytes := time.Now(), len(d.payload)
	to.write(d.payload)
	quick := isQuick(time.Since(began), bytes)
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.helpers.helping && (len(q.waiting) > 0 || q.asked > 0 || q.refusal != nil) {
		wake.One(q.arrived)
	}
	q.inSink, q.helpers.helping, q.helpers.quick = false, false, quick
}

// complete has apply give the results of the oldest draft that a sink has, and
// tells its proposers. It returns false, and does nothing, if there is none.
func (q *Queue) complete(apply func(*Results) error) bool {
	q.mu.Lock()
	d := shift(&q.writing)
	if d != nil {
		q.expected = d.messages
	}
	q.mu.Unlock()
	if d == nil {
		return false
	}
	if err := apply(&d.results); d.within != nil {
		d.within(func() { d.answer(err) })
	} else {
		d.answer(err)
	}
	q.release(d)
	return true
}

// fail is complete for a draft that a sink could not store, and the only one that it has.
// If the draft was presumed, it also refuses those that wait.
func (q *Queue) fail(err error) {
	q.mu.Lock()
	presumed := q.writing[0].presumed
	q.mu.Unlock()
	for q.complete(func(*Results) error { return err }); presumed; {
		presumed = q.abort(errPresumed)
	}
}

// abort fails every proposal, and reports whether one was presumed. All go in one step, so that no entry completes another's draft.
func (q *Queue) abort(cause error) (presumed bool) {
	q.mu.Lock()
	written := len(q.writing)
	all := slices.Concat(q.writing, q.waiting)
	q.waiting, q.writing, q.waitingBytes, q.writingBytes = nil, nil, 0, q.writingBytes+q.waitingBytes
	q.mu.Unlock()
	for i, d := range all {
		if presumed = presumed || d.presumed; i < written {
			d.answer(mq.OutcomeUnknown(cause))
		} else {
			d.answer(mq.Refused(cause))
		}
		q.release(d)
	}
	return presumed
}

// release follows a draft's answer, and keeps a few for their memory.
func (q *Queue) release(d *Draft) {
	q.mu.Lock()
	if q.writingBytes -= len(d.payload); d.reset() && len(q.spare) < spareDrafts {
		q.spare = append(q.spare, d)
	}
	helping := q.helpers.helping
	q.mu.Unlock()
	if !helping { // or else the end of its write wakes the loop, if that has work
		wake.One(q.arrived)
	}
	q.Changed.Fire()
}

func shift(drafts *[]*Draft) *Draft {
	if len(*drafts) == 0 {
		return nil
	}
	first := (*drafts)[0]
	*drafts = slices.Delete(*drafts, 0, 1)
	return first
}
