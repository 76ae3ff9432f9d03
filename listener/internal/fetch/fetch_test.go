package fetch

import (
	"context"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

type brokerFunc func(driver.PullRequest) driver.PullResult

func (f brokerFunc) Pull(_ context.Context, request driver.PullRequest) (driver.PullResult, error) {
	return f(request), nil
}

// A roomyBuffer always has space for ten messages.
type roomyBuffer struct{ added []driver.Blocks }

func (*roomyBuffer) AwaitDemand(context.Context)           {}
func (*roomyBuffer) AwaitSpace(context.Context) (int, int) { return 10, 1 << 30 }
func (b *roomyBuffer) Add(blocks driver.Blocks)            { b.added = append(b.added, blocks) }

func TestAPullGoesToTheBufferWholeAndWhatItLeavesOutIsSkipped(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var requests [][]any
	selected := driver.BlocksOf([]mq.Message{{Offset: 6}, {Offset: 7}, {Offset: 9}}...)
	broker := brokerFunc(func(r driver.PullRequest) driver.PullResult {
		if requests = append(requests, []any{r.Offset, r.Wait, r.MaxMessages, r.MaxBytes}); len(requests) == 1 {
			return driver.PullResult{Blocks: selected, Next: 12, Bounds: mq.Range{To: 20}}
		}
		stop()
		return driver.PullResult{Next: 20, Bounds: mq.Range{To: 20}}
	})
	var buffer roomyBuffer
	var skipped driver.Ranges
	New(broker, driver.Member{}, slog.New(slog.DiscardHandler)).Run(ctx, driver.Lease{Offset: 5}, &buffer, skipped.Merge)

	require.Equal(t, [][]any{{int64(5), true, 10, maxPullBytes}, {int64(12), false, 10, maxPullBytes}}, requests)
	require.Equal(t, []driver.Blocks{selected}, buffer.added)
	require.Equal(t, driver.Ranges{{From: 5, To: 6}, {From: 8, To: 9}, {From: 10, To: 20}}, skipped)
}
