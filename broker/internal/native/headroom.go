package native

import (
	"strings"
	"sync"
	"time"
)

const (
	headroomBytes = 32 << 20
	// The headroom is held while the link carries this much in each period.
	floodBytes  = 8 << 20
	floodPeriod = 250 * time.Millisecond
)

// A headroom makes the heap look larger while messages pour in or out.
//
// Go collects garbage whenever the heap has doubled. Each body that arrives is new memory, so
// an app with a heap of a few megabytes would collect 150 times a second while it
// drains a backlog, and spend a third of its time on that. The ids of sends cost less, in the same way.
type headroom struct {
	mu      sync.Mutex
	carried int             // in this period
	unused  strings.Builder // whose memory, unlike a slice's, is not cleared and so not touched
	period  *time.Timer
}

// count notes that so many bytes have passed.
func (h *headroom) count(bytes int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.period == nil {
		h.period = time.AfterFunc(floodPeriod, h.endPeriod)
	}
	if h.carried += bytes; h.carried >= floodBytes {
		h.unused.Grow(headroomBytes)
	}
}

func (h *headroom) endPeriod() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.carried < floodBytes {
		h.unused.Reset()
		h.period = nil
	} else {
		h.period.Reset(floodPeriod)
	}
	h.carried = 0
}
