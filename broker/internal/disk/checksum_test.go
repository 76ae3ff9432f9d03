package disk

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAChecksumGoesOnOverDataThatItHasNotSeen(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random, all := rand.New(source), make([]byte, 1<<24)
	_, _ = source.Read(all) // it never fails
	for i := range 500 {
		seed, data := random.Uint32(), all[:random.IntN(1<<(i%25)+1)]
		require.Equal(t, Checksum(seed, data), ChecksumOver(seed, Checksum(0, data), len(data)), "%d bytes", len(data))
	}
}
