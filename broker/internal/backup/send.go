// Package backup streams a running broker's store, and makes a directory of that stream.
//
// The stream is a tar archive of a store without its index. It begins with a format
// file that marks the directory as unfinished, and ends with the real one. So what
// is left of an interrupted backup is refused, also if tar itself unpacked it.
package backup

import (
	"archive/tar"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"strconv"
	"time"

	"github.com/fxmq/fxmq/broker/internal/ledger"
	"github.com/fxmq/fxmq/broker/internal/snapfile"
	"github.com/fxmq/fxmq/broker/internal/store"
)

// noteKey is a field of a header that programs ignore. In the first file's it tells about
// how many bytes follow, and in the last one's it has the mark at which the log ends, as JSON.
const noteKey = "comment"

// Open returns a backup of all that a ledger has applied. Retention frees
// nothing until that has been read to its end or closed, or ctx has ended. It fails if the ledger closes first.
func Open(ctx context.Context, l *ledger.Ledger, logger *slog.Logger) io.ReadCloser {
	return piped(ctx, func(ctx context.Context, w io.Writer) error {
		err := send(ctx, l, w)
		if err != nil {
			logger.Warn("a backup was cut short", "error", err)
		}
		return err
	})
}

func send(ctx context.Context, l *ledger.Ledger, w io.Writer) error {
	out := archive{tar.NewWriter(w), time.Now()}
	size := map[string]string{noteKey: strconv.FormatInt(l.Log.Size(), 10)}
	if err := out.add(store.FormatName, []byte(store.UnfinishedBackup), size); err != nil {
		return err
	}
	ctx, release := l.WhileOpen(ctx)
	defer release()
	var end store.Mark
	copied := piped(ctx, func(ctx context.Context, w io.Writer) (err error) {
		end, err = l.WriteBackup(ctx, w)
		return err
	})
	defer copied.Close()
	if err := out.addCopy(tar.NewReader(copied)); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, copied); err != nil { // which ends once the mark is set
		return err
	}
	mark, err := json.Marshal(end)
	if err != nil {
		return err
	}
	var format int
	if err := l.View(func(v *ledger.View) error { format = max(1, v.Format); return nil }); err != nil {
		return err
	}
	if err := out.add(store.FormatName, []byte(store.FormatText(format)), map[string]string{noteKey: string(mark)}); err != nil {
		return err
	}
	return out.Close()
}

type archive struct {
	*tar.Writer
	began time.Time
}

func (a archive) begin(name string, size int64, fields map[string]string) error {
	return a.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: a.began, PAXRecords: fields})
}

func (a archive) add(name string, data []byte, fields map[string]string) error {
	err := a.begin(name, int64(len(data)), fields)
	if err == nil {
		_, err = a.Write(data)
	}
	return err
}

// addCopy adds the segments of a copy, and then its snapshot, which comes without a checksum.
func (a archive) addCopy(in *tar.Reader) error {
	file, err := in.Next()
	for ; err == nil && !snapfile.IsCopy(file.Name); file, err = in.Next() {
		if err := a.begin(file.Name, file.Size, nil); err != nil {
			return err
		}
		if _, err := io.Copy(a, in); err != nil {
			return err
		}
	}
	if err != nil {
		return err
	}
	state, err := io.ReadAll(in)
	if err != nil {
		return err
	}
	return a.add(file.Name, snapfile.Checked(state), nil)
}

// A pipe has what a goroutine writes. Closing it ends that goroutine.
type pipe struct {
	*io.PipeReader
	stop  context.CancelFunc
	ended chan struct{}
}

func piped(ctx context.Context, write func(context.Context, io.Writer) error) pipe {
	r, w := io.Pipe()
	ctx, stop := context.WithCancel(ctx)
	p := pipe{r, stop, make(chan struct{})}
	go func() {
		defer close(p.ended)
		defer context.AfterFunc(ctx, func() { w.CloseWithError(context.Cause(ctx)) })()
		w.CloseWithError(write(ctx, w))
	}()
	return p
}

func (p pipe) Close() error {
	p.stop()
	<-p.ended
	return nil
}
