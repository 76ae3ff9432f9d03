package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fxmq/fxmq/broker/admin"
	"github.com/fxmq/fxmq/broker/internal/ledger"
	"github.com/fxmq/fxmq/broker/internal/lookup"
	"github.com/fxmq/fxmq/broker/internal/record"
	"github.com/fxmq/fxmq/broker/internal/state"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// This file works out where a reset goes, and what it repeats and skips.

// An effort bounds the work of trying a selector on messages. It is not a time, so that a count comes out the same twice.
type effort struct {
	entries int64 // of the index, which rule most tags out
	bytes   int64 // of records, each counting as at least minRecordEffort
}

const minRecordEffort = 512

// resetEffort is for all the counts of one reset.
var resetEffort = effort{entries: 8 << 20, bytes: 256 << 20}

// planReset fails with [mq.ErrOutdated] if the request's preview no longer holds.
func (o *Operator) planReset(ctx context.Context, group record.GroupID, ids []record.QueueID, request *admin.ResetRequest) (plan admin.ResetResult, _ error) {
	outdated := fmt.Errorf("%w: the reset of group %v would now do something else", mq.ErrOutdated, group)
	if request.Shown != nil && !slices.EqualFunc(ids, request.Shown.Moves, func(id record.QueueID, m admin.Move) bool { return id.Queue == m.Queue }) {
		return plan, outdated
	}
	counts := 2 * int64(len(ids))
	share := effort{resetEffort.entries / counts, resetEffort.bytes / counts}
	for i, id := range ids {
		var shown *admin.Move
		if request.Shown != nil {
			shown = &request.Shown.Moves[i]
		}
		m, err := o.planMove(ctx, group, id, request, shown)
		if err != nil {
			return admin.ResetResult{}, err
		}
		var exact [2]bool
		var failed [2]error
		m.Repeated, exact[0], failed[0] = o.countSelected(ctx, id, m.repeated, m.selector, share)
		m.Skipped, exact[1], failed[1] = o.countSelected(ctx, id, m.skipped, m.selector, share)
		if err := cmp.Or(failed[0], failed[1], context.Cause(ctx)); err != nil {
			return admin.ResetResult{}, err
		}
		if shown != nil && !m.keepsTo(shown, request.Drift) {
			return admin.ResetResult{}, outdated
		}
		plan.Moves, plan.AtMost = append(plan.Moves, m.Move), plan.AtMost || !exact[0] || !exact[1]
		plan.Repeated, plan.Skipped = plan.Repeated+m.Repeated, plan.Skipped+m.Skipped
	}
	return plan, nil
}

// A plannedMove has the offsets that a move's counts are taken from.
type plannedMove struct {
	admin.Move
	repeated, skipped driver.Ranges
	selector          mq.Selector
}

// keepsTo reports whether a move does what was shown. With drift, the group may have gone on, but it never skips more.
func (m *plannedMove) keepsTo(shown *admin.Move, drift bool) bool {
	if drift {
		return m.Skipped <= shown.Skipped
	}
	return m.Skipped == shown.Skipped && m.Repeated == shown.Repeated
}

func (o *Operator) planMove(ctx context.Context, group record.GroupID, id record.QueueID, request *admin.ResetRequest, shown *admin.Move) (m plannedMove, err error) {
	if m.Queue = id.Queue; shown != nil {
		m.To = shown.To
	} else if !request.Time.IsZero() {
		if m.To, err = o.engine.OffsetAt(ctx, id.Public(), request.Time); err != nil {
			return m, err
		}
	}
	err = o.ledger.ViewQueue(id, func(v *ledger.View, q *state.Queue) error {
		sub, cur := v.Cursor(group, id)
		switch {
		case cur == nil:
			return state.NoQueue(id)
		case request.Last && shown == nil:
			m.To = q.Max
		case request.Last: // going to the end never goes back
			m.To = min(max(m.To, cur.Floor(q)), q.Max)
		case request.Offset == nil:
			m.To = min(max(m.To, q.Min), q.Max)
		case *request.Offset < q.Min || *request.Offset > q.Max:
			return fmt.Errorf("%w offset %d: %v has the offsets from %d up to %d", mq.ErrInvalid, *request.Offset, id.Public(), q.Min, q.Max)
		default:
			m.To = *request.Offset
		}
		m.From, m.selector = cur.Floor(q), sub.Selector
		m.skipped = driver.Ranges{{From: q.Min, To: m.To}}.Without(cur.Done)
		m.repeated = driver.Ranges{{From: m.To, To: q.Max}}.Within(cur.Done).Without(q.Holes.Offsets())
		return nil
	})
	return m, err
}

// countSelected counts those of a queue's offsets that a selector takes. Any that it has no effort left for,
// or cannot read, it counts as taken, and then the count is not exact.
func (o *Operator) countSelected(ctx context.Context, id record.QueueID, offsets driver.Ranges, selector mq.Selector, left effort) (n int64, exact bool, _ error) {
	selected, err := o.engine.Filters.Compile(selector)
	if n = offsets.Count(); err != nil || selector == (mq.Selector{}) {
		return n, true, err
	}
	exact = true
	for _, r := range offsets {
		for r.From < r.To {
			part := mq.Range{From: r.From, To: min(r.To, r.From+min(ledger.MaxScan, left.entries))}
			places, err := o.placesIn(id, part)
			if err = cmp.Or(err, context.Cause(ctx)); err != nil || left.entries == 0 {
				return n, false, err
			}
			r.From, left.entries = part.To, left.entries-(part.To-part.From)
			for _, place := range places {
				if !place.MayMatch(selected) {
					n--
					continue
				}
				if left.bytes -= max(minRecordEffort, int64(place.Size())); left.bytes < 0 {
					exact = false
					continue
				}
				switch v, err := o.ledger.Read(place); {
				case ledger.IsGone(err) || errors.Is(err, mq.ErrDamaged): // a reset is a way past damage
					exact = false
				case err != nil:
					return 0, false, err
				case !lookup.Matches(&v, selected):
					n--
				}
			}
		}
	}
	return n, exact, nil
}
