package state

import (
	"maps"
	"slices"

	"github.com/fxmq/fxmq/broker/internal/record"
	"github.com/fxmq/fxmq/broker/mq"
)

// An Input is a record, and all else that applying it depends on.
type Input struct {
	*record.Record
	Handle mq.Handle
	Size   uint32
	// Timer is the one that the record settles, if it names one.
	Timer Timer
	// Unordered may be set if no message has an ordering key, which spares a look at each.
	Unordered bool
}

// An Outcome is what a record did.
type Outcome struct {
	// Refusal is why a message record did nothing, or a control record less than it said.
	Refusal error

	// To is the queue that a message is bound for, and Offset the first that it got there, or -1.
	To     *Queue
	Offset int64

	// Resized are the topics that have been created, grown or deleted, and Dropped are the queues that have gone.
	Resized []string
	Dropped []*Queue
	// Configured is the topic whose settings have been replaced.
	Configured string
	// Changed are the subscriptions whose members must look again, and Ended those that have gone.
	Changed, Ended []*Subscription
	// Rewound are the cursors that an operator has moved.
	Rewound []Reading
	// Advanced are the shared cursors in which members have finished messages.
	Advanced []*Cursor
	// Closed are the transactions that wait no more.
	Closed []mq.Handle
	// BackAfter is since when a broadcasting instance had been away, if it returns after it had lapsed.
	BackAfter record.Instant
	// HadItsTurn is set if the record is the copy that ends a held message's wait.
	HadItsTurn bool
}

// A step is the applying of one record.
type step struct {
	*State
	*Outcome
	handle mq.Handle
}

// Apply folds a record into the state, and says what it did. It keeps none of a message's memory.
func (s *State) Apply(in Input, out *Outcome) {
	*out = Outcome{Offset: -1}
	x, c := step{s, out, in.Handle}, in.Control
	switch {
	case c == nil:
		out.Refusal = x.message(&in)
	case c.Topic != nil:
		out.Refusal = x.resize(c.Topic)
	case c.Delete != nil:
		x.delete(c.Delete)
	case c.Subscribe != nil:
		x.subscribe(c.Subscribe)
	case c.Selectors != nil:
		x.countSelectors(c.Selectors)
	case c.Unsubscribe != nil:
		x.endSubscription(c.Unsubscribe)
	case c.Untold != nil:
		x.markUntold(*c.Untold)
	case c.ConfigureGroup != nil:
		x.configureGroup(c.ConfigureGroup)
	case c.ConfigureTopic != nil:
		out.Refusal = x.configureTopic(c.ConfigureTopic)
	case c.CopyGroup != nil:
		out.Refusal = x.copyGroup(c.CopyGroup)
	case c.Lock != nil:
		x.lock(c.Lock)
	case c.Unlock != nil:
		x.unlock(c.Unlock)
	case c.Commit != nil:
		out.Refusal = x.commit(c.Commit)
	case c.Defer != nil:
		out.Refusal = x.deferCopy(c.Defer)
	case c.Redeliver != nil:
		x.redeliver(c.Redeliver)
	case c.Offsets != nil:
		x.setOffsets(*c.Offsets)
	case c.Reset != nil:
		x.reset(c.Reset)
	case c.Discard != nil:
		x.discard(c.Discard)
	case c.Instances != nil:
		x.updateInstances(c.Instances)
	case c.Checked != nil:
		x.countCheck(c.Checked)
	case c.Trim != nil:
		x.trim(c.Trim)
	case c.Roster != nil:
		s.Roster = c.Roster
	default:
		x.upgrade(c.Format)
		for _, g := range s.Groups { // the format decides whether they may share queues
			x.Changed = slices.AppendSeq(x.Changed, maps.Values(g.Subscriptions))
		}
	}
}

func (x step) touch(sub *Subscription) { x.Changed = append(x.Changed, sub) }
