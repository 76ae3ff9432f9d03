//go:build linux && !race

package tcp_test

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWritingNowStopsAtAFullSocketAndTellsHowFarItGot(t *testing.T) {
	near, far := connect(t)
	writeNow := near.(interface{ WriteNow([]byte) int }).WriteNow
	require.Zero(t, writeNow(nil))
	written := writeNow(make([]byte, tooMuch))
	require.Positive(t, written)
	require.Less(t, written, tooMuch)

	require.NoError(t, near.Close())
	require.Zero(t, writeNow([]byte("x")))
	arrived, err := io.Copy(io.Discard, far)
	require.NoError(t, err)
	require.EqualValues(t, written, arrived)
}
