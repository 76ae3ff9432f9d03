//go:build !linux

package disk

// Sync is that of os.File here: F_FULLFSYNC on macOS, FlushFileBuffers on Windows.

const (
	directFlag = 0
	openFlags  = 0
)

func (f osFile) Allocate(size int64) error { return f.fill(size) }

func (osFile) suitsDirect() bool { return true }

func (osFile) Prefetch(int64, int64) {}

func adviseHuge(buf []byte) []byte { return buf }

func submitRead(File, []byte, int64) Read { return nil }
