package logcache

import (
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/internal/disk"
)

// The model is a log in one slice, whose current file begins at a position with a header of its own.
func TestATailGivesTheLogsBytesToItsWriterAndItsReaders(t *testing.T) {
	for seed := range uint64(21) {
		random, source := rand.New(rand.NewPCG(seed, 0)), rand.NewChaCha8([32]byte{byte(seed)})
		someBytes := func(n int) []byte {
			data := make([]byte, n)
			_, _ = source.Read(data) // it never fails
			return data
		}
		tail := Tail{Size: []int64{disk.BlockSize, firstRing / 2, 3 * firstRing}[seed%3]}
		var log, file []byte
		var ends []int // of the current file's entries
		partial := func() []byte { return file[len(file)-len(file)%disk.BlockSize:] }
		for step := range 400 {
			n := 1 + random.IntN([]int{100, 3 * disk.BlockSize, int(tail.Size) * 5 / 4}[random.IntN(11)/5])
			switch choice := random.IntN(20); {
			case step == 0 || choice == 0:
				file, ends = someBytes(64), []int{len(log)}
				tail.Resume(uint64(len(log)), partial())
			case choice == 1:
				ends = ends[:1+random.IntN(len(ends))]
				end := ends[len(ends)-1]
				log, file = log[:end], file[:len(file)-len(log)+end]
				tail.Resume(uint64(end), partial())
			default:
				entry, blocks := someBytes(n), tail.Extend(n)
				require.Zero(t, uintptr(unsafe.Pointer(&blocks[0]))%disk.BlockSize)
				require.EqualValues(t, disk.WholeBlocks(int64(len(partial())+n)), len(blocks))
				require.Equal(t, partial(), blocks[:len(partial())], "seed %d, step %d", seed, step)
				clear(blocks[len(partial()):])
				if copy(blocks[len(partial()):], entry); choice == 2 { // the write has failed
					break
				}
				tail.Advance(blocks, n)
				log, file, ends = append(log, entry...), append(file, entry...), append(ends, len(log)+n)
				_, held := tail.Append(nil, uint64(len(log)-n), n)
				require.Equal(t, int64(len(blocks)) <= tail.Size, held, "seed %d, step %d", seed, step)
				require.False(t, tail.Holds(uint64(len(log))-uint64(tail.Size)-1), "seed %d, step %d", seed, step)
			}
			require.False(t, tail.Holds(uint64(len(log))))
			require.LessOrEqual(t, len(tail.spans), int(tail.Size/disk.BlockSize)+1)
			for _, s := range tail.spans {
				got, _ := tail.Append([]byte{}, s.from, int(s.to-s.from))
				require.Equal(t, append([]byte{}, log[s.from:s.to]...), got, "seed %d, step %d", seed, step)
			}
		}
	}
}

func TestATailKeepsAllButTheLastEntriesOfALap(t *testing.T) {
	const entry = 10_000
	tail := Tail{Size: 4 * firstRing}
	tail.Resume(0, nil)
	for end := int64(entry); end < 5*tail.Size; end += entry {
		tail.Advance(tail.Extend(entry), entry)
		require.True(t, tail.Holds(uint64(max(0, end-tail.Size+entry+3*disk.BlockSize))), "at %d", end)
		require.Equal(t, end > firstRing, int64(len(tail.ring)) == tail.Size)
	}
}
