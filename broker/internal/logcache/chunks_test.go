package logcache

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/internal/disk"
	"github.com/fxmq/fxmq/broker/internal/disk/disktest"
)

func TestChunksServeTwoPassesAndLeaveAThirdToThePageCache(t *testing.T) {
	const count = 3 * ChunkCount
	dir, file := disktest.New(), File{Size: count * disk.BlockSize}
	require.NoError(t, disk.WriteFile(dir, "log", make([]byte, file.Size)))
	c := &Chunks{Size: disk.BlockSize, Open: func(uint64) (disk.File, error) { return dir.OpenDirect("log") }}
	defer c.Settle()
	pass := func(upTo int64) (served int) {
		for nth := range upTo {
			if chunk := c.Acquire(file, nth, true); chunk != nil {
				served += len(chunk.Data())
				c.Release(chunk)
			}
		}
		return served
	}
	require.EqualValues(t, file.Size, pass(count))
	require.EqualValues(t, file.Size, pass(count))
	require.Zero(t, pass(count-ChunkCount))
}
