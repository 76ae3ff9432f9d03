package listener

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAContextSharesItsMemoryWithFewMessages(t *testing.T) {
	var slab deliverySlab
	first := slab.take(100, 1000)
	require.Len(t, slab.unused, slabDeliveries-1)
	require.NotSame(t, first, slab.take(100, 999))

	slab.take(slabBytes, 998)
	require.Empty(t, slab.unused, "a large message has a slab of its own")
	slab.take(100, 2)
	require.Len(t, slab.unused, 2, "and a short turn has no more than it needs")
}
