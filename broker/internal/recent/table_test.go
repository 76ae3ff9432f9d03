package recent_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/internal/recent"
)

func TestATableNeverAnswersWithAnOldValue(t *testing.T) {
	var table recent.Table[int]
	require.Nil(t, table.Get("orders"))
	table.Put("orders", 4)
	table.Put("audit", 1)
	require.Equal(t, 4, *table.Get("orders"))
	table.Put("orders", 8)
	require.Equal(t, 8, *table.Get("orders"))
	require.Equal(t, 1, *table.Get("audit"))
	table.Delete("audit")
	require.Nil(t, table.Get("audit"))
	require.Equal(t, []string{"orders"}, slices.Collect(table.Names))
}
