package disk_test

import (
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/internal/disk"
	"github.com/fxmq/fxmq/broker/internal/disk/disktest"
)

// There are more reads than the kernel takes at once, and the last ones go past the file's end.
func TestReadsThatAreUnderWayTogetherEachGetTheirBytes(t *testing.T) {
	const blocks = 300
	data := make([]byte, blocks*disk.BlockSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	onDisk, err := disk.OpenDir(t.TempDir(), func(disk.FS) error { return nil })
	require.NoError(t, err)
	defer onDisk.Close()
	for _, dir := range []disk.FS{onDisk, disktest.New()} {
		require.NoError(t, disk.WriteFile(dir, "log", data))
		var waiters sync.WaitGroup
		begin := make(chan struct{})
		for nth := range blocks + 1 {
			file, err := dir.OpenDirect("log")
			require.NoError(t, err)
			buf, offset := disk.Aligned(2*disk.BlockSize), nth*disk.BlockSize
			read := disk.StartRead(file, buf, int64(offset))
			for range 2 {
				waiters.Go(func() {
					<-begin
					assert.Equal(t, data[offset:min(len(data), offset+len(buf))], buf[:read.Wait()])
				})
			}
		}
		close(begin)
		waiters.Wait()
	}
}
