package wake

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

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

func TestARelayRunsFunctionsInTurnUnlessOneIsSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, epoch := Relay{Width: 1, Patience: 5 * time.Second}, time.Now()
		takes := []time.Duration{3, 3, 60, 60, 1, 1}
		began := make(chan time.Duration, len(takes))
		for _, seconds := range takes {
			r.Go(func() {
				began <- time.Since(epoch) / time.Second
				time.Sleep(seconds * time.Second)
			})
		}
		for _, want := range []time.Duration{0, 3, 6, 11, 16, 21} {
			require.Equal(t, want, <-began)
		}
		time.Sleep(time.Hour)
		r.Go(func() { began <- 0 })
		synctest.Wait()
		require.Len(t, began, 1, "all its goroutines have been counted out")
	})
}
