package packed

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzNumber(f *testing.F) {
	for bit := range 64 {
		for _, n := range []uint64{1 << bit, 1<<bit - 1, 0x5a3c_96e1_7b2d_48f5 >> bit} {
			f.Add(binary.AppendUvarint(nil, n))
			f.Add(append(binary.AppendUvarint(nil, n), "\xff\x01more text"...))
		}
	}
	f.Add([]byte("\x80\x80"))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := Reader{Rest: View(data)}
		got := r.Number()
		switch want, size := binary.Uvarint(data); {
		case size > 0:
			require.Equal(t, want, got)
			require.Equal(t, Reader{Rest: string(data[size:])}, r)
		case size == 0:
			require.True(t, r.Failed)
		}
	})
}

func TestAppendNumberWritesAVarint(t *testing.T) {
	for bit := range 64 {
		for _, n := range []uint64{1 << bit, 1<<bit - 1, 0x5a3c_96e1_7b2d_48f5 >> bit} {
			require.Equal(t, binary.AppendUvarint([]byte("before"), n), AppendNumber([]byte("before"), n))
		}
	}
}
