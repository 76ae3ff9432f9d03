package fetch

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

func TestOnlyAQueueThatIsALittleAheadWaitsForAnother(t *testing.T) {
	behind := position{"a", 100 << 20}
	for name, c := range map[string]struct {
		at    position
		waits bool
	}{
		"abreast":           {position{"a", behind.handle + maxLead}, false},
		"ahead":             {position{"a", behind.handle + maxLead + 1}, true},
		"far ahead":         {position{"a", behind.handle + maxGap}, false},
		"behind":            {position{"a", behind.handle - 2*maxLead}, false},
		"on another broker": {position{"b", behind.handle + 2*maxLead}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			throttle, began := new(throttle), false
			throttle.enter(behind, func() {})
			throttle.enter(c.at, func() { began = true })
			synctest.Wait()
			require.Equal(t, !c.waits, began, name)
			throttle.release(behind)
			synctest.Wait()
			require.True(t, began, name)
		})
	}
}

func TestNobodyWaitsForAQueueWhosePositionIsUnknown(t *testing.T) {
	require.False(t, position{"a", 2 * maxLead}.leads(position{"a", 0}))
}

func TestPullsBeginInTurnUnlessTheyAreWithdrawn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		throttle, at := new(throttle), position{handle: 1}
		var withdraw func() bool
		for range pullsAtOnce {
			withdraw = throttle.enter(at, func() {})
		}
		require.False(t, withdraw(), "it has begun")

		began := make(chan string, 4)
		enter := func(name string, at position) func() bool { return throttle.enter(at, func() { began <- name }) }
		inLine, ahead := enter("withdrawn", at), enter("withdrawn", position{handle: 2 * maxLead})
		enter("first", at)
		enter("second", at)
		require.Equal(t, []bool{true, true, false}, []bool{inLine(), ahead(), inLine()})
		for _, next := range []string{"first", "second"} {
			synctest.Wait()
			require.Empty(t, began)
			throttle.release(at)
			require.Equal(t, next, <-began)
		}
		for range pullsAtOnce {
			throttle.release(at)
		}
		synctest.Wait()
		require.Empty(t, began)
	})
}
