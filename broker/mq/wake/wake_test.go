package wake

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

func TestASignalMakesEachCallOnceUnlessItIsStopped(t *testing.T) {
	const calls = 4
	for stopped := range 1 << calls { // as a set of bits
		var s Signal
		var stops []func() bool
		called := 0
		for i := range calls {
			stops = append(stops, s.Then(func() { called += 1 << i }))
		}
		for i, stop := range stops {
			if stopped&(1<<i) != 0 {
				require.True(t, stop())
			}
		}
		s.Fire()
		s.Fire()
		require.Equal(t, (1<<calls-1)&^stopped, called)
		for _, stop := range stops {
			require.False(t, stop())
		}
	}
}

func TestAStarterRunsEachFunctionThoughTheOthersWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Starter
		var running atomic.Int64
		for round := range 2 {
			for range 100 {
				s.Go(func() {
					running.Add(1)
					<-t.Context().Done()
				})
			}
			synctest.Wait()
			require.EqualValues(t, 100*(round+1), running.Load())
		}
	})
}
