package driver

import "cmp"

// A Selector picks messages by tag ("a || b") or by a SQL92 expression over
// their headers. At most one field is set; the zero Selector picks all.
type Selector struct {
	Tags string `json:"tags,omitempty"`
	SQL  string `json:"sql,omitempty"`
}

func (s Selector) String() string { return cmp.Or(s.Tags, s.SQL, "*") }

// A PullRequest asks for a queue's messages from Offset on.
type PullRequest struct {
	TopicQueue
	Offset   int64
	Selector Selector
	// Group, if set, leaves out the messages that this group has finished, unless Reread is set. And the pull
	// ends before a message that only another selector in the group takes; one that begins there is refused.
	// While the group is paused, the queue seems to end where the pull begins.
	Group  Group
	Reread bool `json:",omitzero"`
	// After a topic has grown, a group's queue seems to end where it did at that moment, until the group has
	// finished all that the topic held before. AnyOrder spares that wait to a group that keeps no order.
	AnyOrder bool `json:",omitzero"`
	// MaxMessages and MaxBytes bound the result, except that the first message
	// may be larger than MaxBytes. With MaxMessages zero, Pull only waits.
	MaxMessages int
	MaxBytes    int
	// Wait holds the call, for as long as its context lasts, until the queue
	// reaches past Offset.
	Wait bool
	// Only, if set, asks for the messages at these ascending offsets instead.
	Only []int64
	// Part, if set, lets a Pull that waits hand over messages as they come, and wait for more. That spares
	// a request for each. It is called on Pull's goroutine, and the result is what follows the last part.
	// The parts count towards MaxMessages and MaxBytes, and stand even if Pull then fails.
	Part func(PullResult) `json:"-"`
}

// After returns what is left of the request when so much has been handed over, up to the offset next.
func (r PullRequest) After(next int64, messages, bytes int) PullRequest {
	r.Offset, r.MaxMessages, r.MaxBytes = next, max(1, r.MaxMessages-messages), max(1, r.MaxBytes-bytes)
	return r
}

// A PullResult holds the messages that a pull found, which may be none.
type PullResult struct {
	Blocks Blocks
	// Next is where to go on. Every offset before it that is not among the
	// messages was filtered out, is finished, or has expired.
	Next int64
	// Bounds are the offsets that the queue held.
	Bounds Range
}

// Messages opens the messages.
func (r PullResult) Messages() []Message { return r.Blocks.Messages() }
