package commit

import (
	"cmp"

	"github.com/fxmq/fxmq/broker/internal/store"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// A draft takes no further proposals once it has this many bytes or records.
const (
	draftBytes   = 2 << 20
	draftRecords = 8192
)

// A Draft is the proposals that become one entry.
type Draft struct {
	payload   []byte
	records   int
	messages  int
	proposals []proposal
	results   Results
	// presumed is set if later proposals count on its being stored.
	presumed bool
	// within is that of the [Helper] that has taken it, if one has.
	within func(answer func())
}

// A proposal ends where its draft had so many records and messages.
type proposal struct {
	records, messages int
	waiter            driver.SendWaiter
}

// Add appends the record that encode does. One that has no messages counts as having one.
func (d *Draft) Add(messages int, encode func([]byte) []byte) {
	d.payload, d.records, d.messages = store.AppendRecord(d.payload, encode), d.records+1, d.messages+messages
}

// Await makes a proposal of the records added since the last. Its waiter gets
// their receipts, or else the first refusal among them.
func (d *Draft) Await(waiter driver.SendWaiter) {
	d.proposals = append(d.proposals, proposal{d.records, d.messages, waiter})
}

// Presume says that later proposals count on this draft until it is answered. If it is not stored, neither are they.
func (d *Draft) Presume() { d.presumed = true }

func (d *Draft) hasRoom(bytes int) bool { return len(d.payload) < bytes && d.records < draftRecords }

// answer tells the proposers their results, or else an error.
func (d *Draft) answer(err error) {
	var before proposal
	for _, p := range d.proposals {
		failure := err
		if failure == nil {
			failure = cmp.Or(d.results.Refusals[before.records:p.records]...)
		}
		if failure != nil {
			p.waiter.Sent(nil, failure)
		} else {
			p.waiter.Sent(d.results.Receipts[before.messages:p.messages], nil)
		}
		before = p
	}
}

// reset empties the draft, and reports whether its memory is worth keeping.
func (d *Draft) reset() bool {
	clear(d.proposals)
	*d = Draft{payload: d.payload[:0], proposals: d.proposals[:0], results: Results{d.results.Receipts[:0], d.results.Refusals[:0]}}
	return cap(d.payload) <= 3*draftBytes
}

// Results are what applying an entry gave: a receipt for each message, and nil or a refusal for each record.
type Results struct {
	Receipts []driver.Receipt
	Refusals []error
}

// Add notes the result of the next record, whose messages follow the first.
func (r *Results) Add(first driver.Receipt, messages int, refusal error) {
	for n := range messages {
		r.Receipts = append(r.Receipts, first.Nth(n))
	}
	r.Refusals = append(r.Refusals, refusal)
}
