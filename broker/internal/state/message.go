package state

import (
	"errors"

	"github.com/fxmq/fxmq/broker/internal/record"
	"github.com/fxmq/fxmq/broker/mq"
)

// ErrSettled refuses a second end to a timer or a transaction.
var ErrSettled = errors.New("it is no longer pending")

// A Timer is how a delayed message stands.
type Timer struct {
	Pending bool
	Level   int
	Size    uint32
}

// Levels counts timers by their delay level, and leaves out those without one.
type Levels map[int]int64

// Add changes a level's count.
func (l Levels) Add(level int, change int64) {
	if l[level] += change; level == 0 || l[level] == 0 {
		delete(l, level)
	}
}

// message does all that a message record says, or nothing.
func (x step) message(in *Input) (refusal error) {
	v := &in.Message
	q := x.Queue(v.To)
	if q == nil && v.To.Topic != "" || q != nil && v.Settles.Handle != 0 && v.Settles.Handle < x.bornAt(v.To, q) {
		return mq.Refused(NoQueue(v.To)) // it has been deleted, and perhaps made anew
	}
	var ordered, moved bool
	if !in.Unordered {
		ordered, moved = x.orderingKeys(v)
	}
	var settled *Transaction
	switch {
	case v.Settles.Handle != 0:
		settled = x.Transactions[v.Settles.Handle]
		refusal = x.settle(v.Settles, in.Timer)
	case v.Returns.Group.Name != "":
		refusal = x.finishFailed(&v.Returns, v.To)
	case v.Number.Producer != 0:
		refusal = x.countSend(v, x.handle, moved)
	}
	if refusal != nil || q == nil {
		return refusal
	}
	if x.To = q; ordered {
		q.LastOrdered = x.handle
	}
	switch {
	case v.IsHalf():
		x.openTransaction(v, in.Size, ordered, settled)
	case v.IsTimer():
		x.Timers++
		x.Levels.Add(v.Level, 1)
	default:
		if x.Offset, q.Max = q.Max, q.Max+int64(v.Count()); ordered {
			q.OrderedUntil = q.Max
		}
	}
	return nil
}

// settle ends a timer or a transaction, if it is still pending.
func (x step) settle(s record.Settlement, timer Timer) error {
	switch {
	case s.Due == 0 && x.Transactions[s.Handle] != nil:
		x.HadItsTurn = x.Transactions[s.Handle].IsHeldBack()
		x.closeTransaction(s.Handle)
	case s.Due != 0 && timer.Pending:
		x.Timers--
		x.Levels.Add(timer.Level, -1)
	default:
		return ErrSettled
	}
	return nil
}
