package ledger

import (
	"fmt"

	"github.com/fxmq/fxmq/broker/internal/index"
	"github.com/fxmq/fxmq/broker/internal/record"
	"github.com/fxmq/fxmq/broker/internal/state"
	"github.com/fxmq/fxmq/broker/internal/store"
	"github.com/fxmq/fxmq/broker/mq"
)

// controlWeight is how many index entries a control record, and each further
// KiB of it, counts as towards a checkpoint. It takes longer to replay.
const controlWeight = 8

// An Applied is a record, and what it did.
type Applied struct {
	Ref store.Ref
	*record.Record
	state.Outcome
	// BodyBytes are those of all its messages.
	BodyBytes int
}

// An Observer is told of each record as it is applied, with nothing else running. It must not keep a.
type Observer func(v *View, a *Applied)

// A decoded record is ready to be applied. All that needs no state has been done outside the lock.
type decoded struct {
	ref store.Ref
	record.Record
	lookups
}

// An applier is the memory of whoever applies entries.
type applier struct {
	records []decoded
	hashed  []index.Entry
	applied Applied
	// backlog is how many checkpoints' worth had been applied after the last entry.
	backlog int
}

func (a *applier) decode(entry store.Entry) error {
	a.records, a.hashed = a.records[:0], a.hashed[:0]
	return entry.Records(func(ref store.Ref, body []byte) error {
		a.records = append(a.records, decoded{ref: ref})
		d := &a.records[len(a.records)-1]
		err := d.Parse(body)
		if err == nil && d.Control == nil {
			a.hashed = d.collect(a.hashed, ref, &d.Message)
		}
		return err
	})
}

// Apply folds the next entry into the state and the index. After an error they no
// longer follow the log, and the ledger has halted.
func (l *Ledger) Apply(entry store.Entry, observe Observer) error {
	err := l.applier.decode(entry)
	l.mu.Lock()
	defer l.mu.Unlock()
	if halted := l.halted.Load(); halted != nil {
		return *halted
	}
	if err = l.fold(entry, err, observe); err != nil {
		l.options.Logger.Error("the broker has halted and needs a restart", "error", err)
		err = fmt.Errorf("the broker has halted and needs a restart: %w", err)
		l.unavailable = err
		l.halted.Store(&err)
	}
	return err
}

// replay applies an entry at the start, in bounded memory however many there are.
func (l *Ledger) replay(entry store.Entry) error {
	if err := l.fold(entry, l.applier.decode(entry), nil); err != nil {
		return err
	}
	return l.spill(l.view.index)
}

// fold applies the records that have been decoded, unless that has failed.
func (l *Ledger) fold(entry store.Entry, err error, observe Observer) error {
	a := &l.applier
	defer clear(a.records) // which share the entry's memory
	for i := 0; i < len(a.records) && err == nil; i++ {
		if err = l.applyRecord(&a.records[i], &a.applied); err == nil && observe != nil {
			observe(&l.view, &a.applied)
		}
	}
	if err != nil {
		return fmt.Errorf("applying entry %d: %w", entry.End.Index, err)
	}
	l.view.Applied, l.snapshot.stale = entry.End, true
	l.promiseRoom()
	sizes := l.options.Sizes
	a.backlog = max(
		int((entry.End.Position-l.snapshot.position)/sizes.CheckpointBytes),
		(l.view.index.Unfrozen()+l.snapshot.controls*controlWeight)/sizes.CheckpointEntries,
	)
	return nil
}

func (l *Ledger) applyRecord(d *decoded, a *Applied) (fatal error) {
	v, in := &l.view, state.Input{Record: &d.Record, Handle: d.ref.Handle, Size: d.ref.Size, Unordered: d.unordered}
	switch settles := d.Message.Settles; {
	case d.Control != nil:
		if l.snapshot.controls += 1 + int(d.ref.Size>>10); d.Control.Format != 0 {
			fatal = l.Upgrade(d.Control.Format)
		}
	case settles.Handle != 0 && settles.Due != 0:
		if in.Timer, fatal = v.Timer(settles); fatal != nil {
			if fatal = l.rebuildIndex(uint64(d.ref.Handle), fatal); fatal == nil {
				in.Timer, fatal = v.Timer(settles)
			}
		}
	}
	if fatal != nil {
		return fatal
	}
	a.Ref, a.Record, a.BodyBytes = d.ref, &d.Record, d.bodyBytes
	switch v.Apply(in, &a.Outcome); {
	case d.Control != nil:
	case a.Refusal != nil:
		v.markVoid(d.ref)
	default:
		v.indexMessage(d, a, in.Timer)
	}
	return nil
}

// indexMessage follows a message record that has taken effect.
func (v *View) indexMessage(d *decoded, a *Applied, ended state.Timer) {
	if ended.Pending {
		v.timers.bytes -= int64(ended.Size)
		v.index.Add(timerEntry(d.Message.Settles))
	}
	if a.To == nil {
		return
	}
	if d.addTo(v.index, d.ref, &d.Message, a.To.Serial, a.Offset); d.Message.IsTimer() {
		v.timers.bytes += int64(d.ref.Size)
		v.timers.add(record.Settlement{Handle: d.ref.Handle, Due: d.Message.Due}, d.Message.Level)
	}
}

func (v *View) markVoid(ref store.Ref) {
	v.void.Add(mq.Range{From: int64(ref.Handle), To: int64(ref.Handle) + int64(ref.Size)})
}

// Pace follows each entry of so many bytes. It asks for a checkpoint when one is due, and
// waits for it when they fall behind. Then it returns why they fail, if they do.
func (l *Ledger) Pace(bytes int) error {
	l.Space.Wrote(bytes)
	backlog := l.applier.backlog
	switch l.applier.backlog = 0; {
	case backlog >= maxBacklog:
		_ = l.checkpoints.await(false) // the checkpointer deals with a failure
		return l.Space.Blocked()
	case backlog > 0:
		l.checkpoints.want()
	}
	return nil
}
