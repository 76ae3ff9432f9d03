package driver

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// runOf returns a batch with bodies of these sizes, as a run and as its messages.
func runOf(offset int64, sizes ...int) (run Run, messages []Message) {
	for i, size := range sizes {
		at := offset + int64(i)
		m := Message{
			ID: fmt.Sprint(at), Topic: "orders", OrderKey: fmt.Sprint(at % 3), Body: slices.Repeat([]byte{byte(at)}, size),
			Offset: at, Handle: Handle(1000 + at), BornAt: time.UnixMicro(at), StoredAt: time.UnixMicro(offset),
		}
		if at%5 == 0 {
			m.Headers = map[string]string{"h": m.ID}
		}
		if messages = append(messages, m); i == 0 {
			run.Parcel = Pack(&m)
		} else {
			run.More.Add(&m)
		}
	}
	return run, messages
}

func TestBlocksHaveEveryMessageOfTheirRuns(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var own Copier
		var want []Message
		for range 1 + random.IntN(5) {
			sizes := make([]int, 1+random.IntN(1<<random.IntN(8)))
			for i := range sizes {
				sizes[i] = 1 + random.IntN(1<<random.IntN(16))
			}
			run, messages := runOf(int64(len(want)), sizes...)
			own.Add(run, len(sizes)+random.IntN(100))
			clear(run.More.Bytes)
			want = append(want, messages...)
		}
		require.False(t, own.Malformed)
		require.Equal(t, want, own.Blocks.Messages())
		require.Equal(t, Ranges{{To: int64(len(want))}}, own.Blocks.Offsets())
		require.Len(t, BatchOf(want...).Bytes, own.Blocks.Size())
		for r := range own.Blocks.Refs {
			m := want[r.Offset()]
			require.Equal(t, []any{m.OrderKey, m.Headers != nil, len(BatchOf(m).Bytes)}, []any{r.OrderKey(), r.HasHeaders(), r.Size()})
		}
	}
}

func TestABodySharesItsMemoryWithFewOthers(t *testing.T) {
	for size, most := range map[int]int{100: smallSlab / 100, 1 << 10: slabMessages + 2, 10 << 10: 3, slabBytes: 1} { // an allocation is rounded up
		var own Copier
		run, _ := runOf(0, slices.Repeat([]int{size}, BatchMessages)...)
		own.Add(run, BatchMessages)
		for _, b := range own.Blocks {
			require.LessOrEqual(t, b.Len(), most)
		}
	}
}

func TestAMessageAloneIsTheSameInMemoryOfItsOwn(t *testing.T) {
	var own Copier
	run, _ := runOf(0, 3, 0, 200, 5)
	own.Add(run, 4)
	for m := range own.Blocks.Refs {
		alone := m.Alone()
		require.Equal(t, m.Parcel(), alone.Parcel())
		require.Equal(t, m.Size(), len(alone.Block.bytes))
		if body := alone.Body(); len(body) > 0 {
			require.NotSame(t, &m.Body()[0], &body[0])
		}
	}
}

func TestARunThatIsNotItsMessagesIsMalformed(t *testing.T) {
	for name, damage := range map[string]func(*Run){
		"its last message is cut short": func(r *Run) { r.More.Bytes = r.More.Bytes[:len(r.More.Bytes)-1] },
		"it counts too many":            func(r *Run) { r.More.Count++ },
		"its properties are cut short":  func(r *Run) { r.Properties = r.Properties[:len(r.Properties)-1] },
		"something follows them":        func(r *Run) { r.Properties += "\x01" },
	} {
		var own Copier
		run, _ := runOf(0, 10, 20, 30)
		damage(&run)
		own.Add(run, 10)
		require.True(t, own.Malformed, name)
	}
}
