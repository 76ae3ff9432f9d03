package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/fxmq/fxmq/broker/internal/record"
	"github.com/fxmq/fxmq/broker/internal/state"
	"github.com/fxmq/fxmq/broker/internal/store"
	"github.com/fxmq/fxmq/broker/mq"
)

// WriteBackup is [Ledger.WriteCopy] with the last checkpoint's snapshot, since nothing is applied while a new
// one is made. It returns where the log ends, to which the receiver must bring that with [Offline.CatchUp].
// Close waits for it, so a write to w must end with [Ledger.WhileOpen].
func (l *Ledger) WriteBackup(ctx context.Context, w io.Writer) (end store.Mark, _ error) {
	if err := l.segments.Take(ctx); err != nil {
		return end, err
	}
	defer l.segments.Release()
	s := l.saved.Load()
	if s == nil {
		empty, err := (&View{State: state.New()}).snapshot()
		if s = empty; err != nil {
			return end, err
		}
	}
	if err := l.View(func(v *View) error { end = v.Applied; return nil }); err != nil {
		return end, err
	}
	return end, l.writeCopy(ctx, w, s, end)
}

// CatchUp checks the log against the snapshot, folds the records after that, and saves the result. It leaves the format file alone.
func (o *Offline) CatchUp(end store.Mark) error {
	_, found, err := o.OpenIndex()
	if err == nil {
		err = found.Check(o.State, o.ledger.dir.Path(""))
	}
	if err != nil {
		return err
	}
	o.ledger.formatIsLater = true
	err = o.Replay(end.Position, func(ref store.Ref, r *record.Record) error {
		_, err := o.Apply(ref, *r)
		return err
	})
	if err != nil {
		return err
	}
	return o.Save(end)
}

// writeCopy checks each file first, and gives a damaged one to the mender. The snapshot
// goes without its runs, so the receiver reads every record to build its index.
func (l *Ledger) writeCopy(ctx context.Context, w io.Writer, s *snapshot, end store.Mark) error {
	contents, err := json.Marshal(snapshot{Mark: s.Mark, State: s.State})
	if err != nil {
		return err
	}
	return l.Log.WriteCopy(w, end, contents, func(name string) error {
		err := l.CheckLogFile(l.dir, name)
		if errors.Is(err, mq.ErrDamaged) && l.Mender != nil && l.Mender(ctx, name) == nil {
			return nil
		}
		return err
	})
}
