package commit

import (
	"time"

	"github.com/fxmq/fxmq/broker/mq/wake"
)

// A helper's own work waits while it commits. So entries must be quick, and its proposals small enough to
// be soon made. It must also have made several in a row, since other helpers' would have shared the flush.
const (
	quickEntry     = 500 * time.Microsecond
	quickByte      = 2 * time.Nanosecond
	smallProposal  = 64 << 10
	helpAfterAlone = 8
)

// isQuick judges the disk by an entry. One of many bytes may take longer, as it does on any disk.
func isQuick(took time.Duration, bytes int) bool {
	return took < quickEntry+time.Duration(bytes)*quickByte
}

// A Helper is a goroutine that may commit its own proposals, such as the one that reads a client's sends.
// On a quick disk, waking the loop and then a writer for the answers would add a third to an entry's time.
//
// The loop may not hear of a helper's proposals, so it must call [Helper.Help] before it waits or ends.
type Helper struct {
	// Within calls answer, which tells the proposers of an entry that this helper has committed.
	Within func(answer func())

	// owed is the queue whose loop has not heard of its proposals, if there is one.
	owed *Queue
}

// helpers is what a queue knows about them.
type helpers struct {
	// sink is nil unless they may use it.
	sink sink
	// quick is about the last entry, and helping is set while a helper has the sink.
	quick, helping bool
	// last has made so many proposals since another helper did.
	last  *Helper
	alone int
}

// admit counts a proposal, and reports whether its helper, which may be nil, is to commit it.
func (hs *helpers) admit(h *Helper, bytes int) bool {
	if h == nil || hs.sink == nil {
		return false
	}
	if hs.last != h {
		hs.last, hs.alone = h, 0
	}
	hs.alone++
	return hs.quick && bytes < smallProposal && hs.alone > helpAfterAlone
}

// Help commits the helper's proposals if the log is idle, and otherwise leaves them to the loop.
func (h *Helper) Help() {
	q := h.owed
	if h.owed = nil; q == nil {
		return
	}
	q.mu.Lock()
	var d *Draft
	if q.writingBytes == 0 && q.refusal == nil {
		d = q.takeLocked()
	}
	if d != nil {
		d.within, q.helpers.helping = h.Within, true
	}
	to := q.helpers.sink
	q.mu.Unlock()
	if d != nil {
		q.write(to, d)
	} else {
		wake.One(q.arrived)
	}
}
