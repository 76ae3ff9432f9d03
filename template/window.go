package template

const (
	// A window is learned anew after so many sends.
	windowPeriod = 8 << 10
	// Fewer sends than minWindow are never held back, and so need no hurry.
	minWindow = 256
)

// A window is how many sends an app keeps under way, if it waits for answers beyond that.
// The send that fills it is the last for a while, so what has gathered should leave with that one.
type window struct {
	// size is the most that were under way in the last period.
	size int
	// most and sends are about this period.
	most, sends int
}

// fills counts a send, with which so many are under way.
func (w *window) fills(underWay int) bool {
	w.most = max(w.most, underWay)
	if w.sends++; w.sends == windowPeriod {
		*w = window{size: w.most}
	}
	return underWay == w.size && underWay >= minWindow
}
