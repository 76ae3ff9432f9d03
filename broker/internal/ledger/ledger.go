// Package ledger keeps the log, the state and the index in step. It appends
// entries, applies them, saves checkpoints, and finds stored messages. It decides
// nothing: which records there are to be is the engine's business.
package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fxmq/fxmq/broker/internal/disk"
	"github.com/fxmq/fxmq/broker/internal/index"
	"github.com/fxmq/fxmq/broker/internal/record"
	"github.com/fxmq/fxmq/broker/internal/space"
	"github.com/fxmq/fxmq/broker/internal/state"
	"github.com/fxmq/fxmq/broker/internal/store"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/wake"
)

// Options configure a [Ledger].
type Options struct {
	Sizes Sizes
	// Async leaves flushing to the caller.
	Async bool
	// Format is the newest that the store may have.
	Format int
	Now    func() time.Time
	Logger *slog.Logger
	// Damaged, if set, is told when a read finds damage that is in none of the log's files; see [Ledger.DamagedFiles].
	Damaged func(error)
}

// Sizes trade memory and restart time against speed. Tests make them small.
type Sizes struct {
	Segment int64
	Cache   int
	// Entry, unless it is zero, takes the place of the commit queue's size of an entry.
	Entry int
	// While this many bytes wait for the disk, one entry is applied as the next is written.
	Overlap int
	// A checkpoint comes after this many bytes of log or this many index entries.
	CheckpointBytes   uint64
	CheckpointEntries int
}

// DefaultSizes keep the broker within about 100 MiB. Twice the entries may wait, which stops short of a power of two, at which the index's lists would double.
var DefaultSizes = Sizes{Segment: 64 << 20, Cache: 8 << 20, Overlap: 1 << 20, CheckpointBytes: 128 << 20, CheckpointEntries: 56 << 10}

// Calls fail with these before Open and after Close.
var (
	ErrNotStarted = fmt.Errorf("the broker is %w yet; use it from a start hook or later", mq.ErrClosed)
	ErrClosed     = fmt.Errorf("the broker is %w any more", mq.ErrClosed)
)

// A Ledger is one store. Goroutines may share it, but only one at a time appends, and one applies.
// Lock order: mu, then the locks inside the index and the log.
type Ledger struct {
	Space *space.Monitor
	// Log is nil before Open.
	Log *store.Log
	// Mender, if set before any copy is written, mends a file of the log from other nodes.
	Mender func(ctx context.Context, name string) error

	options     Options
	dir         disk.FS
	running     context.Context
	halted      atomic.Pointer[error]
	saved       atomic.Pointer[snapshot] // the one on the disk, if any
	batches     batchCache
	checkpoints checkpointer
	applier     applier
	damage      damageList
	segments    wake.Slots // held while the log is compacted or copied
	// formatIsLater is set in a backup, whose format file is written last.
	formatIsLater bool

	mu sync.RWMutex
	// unavailable is why calls fail: not started, closed or halted.
	unavailable error
	view        View
	rebuilds    rebuilds
	snapshot    snapshotted
}

// New returns a ledger that is not open. Its waits and its own work end with running.
func New(running context.Context, options Options) *Ledger {
	l := &Ledger{Space: space.New(options.Logger), options: options, running: running, unavailable: ErrNotStarted, segments: make(wake.Slots, 1)}
	l.view.State, l.view.timers = state.New(), new(timerHints)
	l.checkpoints = checkpointer{ledger: l, requests: make(chan checkpointRequest, 1)}
	return l
}

// Everything is committed in a single broker's log.
const Everything = math.MaxUint64

// Open recovers the store in dir as far as an entry that is known to be committed, and
// returns the entries after that. It calls opened before any other call can see the state.
// If it fails, nothing is left open.
func (l *Ledger) Open(dir disk.FS, committed uint64, opened func(*View)) (tail []store.Entry, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running.Err() != nil || l.dir != nil {
		return nil, ErrClosed
	}
	found, err := l.prepare(dir)
	if err != nil {
		return nil, err
	}
	err = l.Log.Recover(l.view.Applied, func(entry store.Entry) error {
		if entry.End.Index > committed {
			tail = append(tail, store.Entry{End: entry.End, Payload: slices.Clone(entry.Payload)})
			return nil
		}
		return l.replay(entry)
	})
	if err != nil {
		return nil, errors.Join(errors.Join(found.damage...), err, l.closeIndexes())
	}
	if reached := l.view.Applied.Index; reached < committed && committed != Everything {
		err = fmt.Errorf("%w in %s: the log ends at entry %d, and had reached %d", mq.ErrDamaged, dir.Path(""), reached, committed)
		return nil, errors.Join(err, l.Log.Close(), l.closeIndexes())
	}
	for _, damage := range found.damage {
		l.options.Logger.Warn("replacing a copy of the snapshot", "error", damage)
	}
	if l.snapshot.stale {
		l.checkpoints.want()
	}
	l.unavailable = nil
	opened(&l.view)
	l.view.estimateTimerBytes()
	l.promiseRoom()
	l.Space.Look()
	l.checkpoints.running.Go(l.checkpoints.run)
	return tail, nil
}

// prepare brings the ledger to its snapshot.
func (l *Ledger) prepare(dir disk.FS) (found loaded, err error) {
	format, err := store.CheckFormat(dir)
	if err = cmp.Or(err, store.CheckLimit(dir, format, l.options.Format)); err != nil {
		return found, err
	}
	if err := store.Prepare(dir); err != nil {
		return found, err
	}
	l.Space.Open(dir)
	found, err = l.load(dir)
	if err = errors.Join(err, l.openLog()); err != nil {
		return found, err
	}
	if l.view.Format > format { // it is a copy of another node's store
		err = l.Upgrade(l.view.Format)
	}
	if err = cmp.Or(err, l.Log.CheckWhole(l.view.Horizon, l.view.Applied.Position)); err != nil {
		return found, err
	}
	return found, l.openIndex(found.runs)
}

func (l *Ledger) openLog() (err error) {
	o := l.options
	l.Log, err = store.Open(l.dir, store.Options{SegmentSize: o.Sizes.Segment, CacheSize: o.Sizes.Cache, Async: o.Async, Now: o.Now, Logger: o.Logger})
	return err
}

// Upgrade marks the directory as one that may hold the records of a format.
func (l *Ledger) Upgrade(format int) error {
	if err := store.CheckLimit(l.dir, format, l.options.Format); err != nil || l.formatIsLater {
		return err
	}
	return l.Space.WithReserve(func() error { return store.Upgrade(l.dir, format) })
}

// Close saves a snapshot and closes the files, once running has ended and nothing
// is being applied. Closing again does nothing.
func (l *Ledger) Close() error {
	l.checkpoints.running.Wait()
	_ = l.segments.Take(context.Background()) // from a backup, which ends with running
	defer l.segments.Release()
	defer l.Space.Close()
	l.mu.Lock()
	why := l.unavailable
	l.unavailable = ErrClosed
	l.mu.Unlock()
	if errors.Is(why, mq.ErrClosed) {
		return nil
	}
	var err error
	if why == nil {
		_, err = l.checkpoints.checkpoint()
	}
	return errors.Join(err, l.Log.Close(), l.closeIndexes())
}

// WhileOpen returns a context that also ends when the ledger is about to close.
func (l *Ledger) WhileOpen(ctx context.Context) (context.Context, func()) {
	return wake.Either(ctx, l.running)
}

// Ready returns nil while the ledger serves its calls.
func (l *Ledger) Ready() error { return l.View(func(*View) error { return nil }) }

// View runs read on what has been applied. If the index fails it, it rebuilds the index and runs read again.
func (l *Ledger) View(read func(*View) error) error { return l.mending(l.mu.RLocker(), read) }

// Update is View with nothing else running. It is for changing what callers keep
// beside the state, such as who is in a group at the moment. The state itself is not its to change.
func (l *Ledger) Update(change func(*View) error) error { return l.mending(&l.mu, change) }

func (l *Ledger) mending(lock sync.Locker, use func(*View) error) error {
	used, err := l.under(lock, use)
	if !errors.Is(err, index.ErrUnreadable) {
		return err
	}
	if err = l.replaceIndex(used, err); err == nil {
		_, err = l.under(lock, use)
	}
	return err
}

func (l *Ledger) under(lock sync.Locker, use func(*View) error) (*index.Index, error) {
	lock.Lock()
	defer lock.Unlock()
	if l.unavailable != nil {
		return nil, l.unavailable
	}
	return l.view.index, use(&l.view)
}

// ViewQueue is View for one queue, which must exist.
func (l *Ledger) ViewQueue(id record.QueueID, read func(*View, *state.Queue) error) error {
	return l.View(func(v *View) error {
		q := v.Queue(id)
		if q == nil {
			return state.NoQueue(id)
		}
		return read(v, q)
	})
}
