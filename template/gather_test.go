package template

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// bodies lists each batch that the Conn has been given.
func (c *scriptedConn) bodies() (all [][]string) {
	c.soon.Run()
	for _, batch := range c.batches {
		var bodies []string
		for _, m := range batch.Messages() {
			bodies = append(bodies, string(m.Body))
		}
		all = append(all, bodies)
	}
	return all
}

func TestSendsBehindTheFirstShareABatchAndKeepTheirOwnResults(t *testing.T) {
	scripted(t, func(t *testing.T, conn *scriptedConn, sender *Template) {
		results := make(chan Result, 3)
		for _, body := range []string{"a", "b", "c"} {
			sender.SendAsync(t.Context(), "orders", body, func(r Result, _ error) { results <- r })
		}
		require.Len(t, conn.batches, 1, "the first does not wait")
		require.Equal(t, [][]string{{"a"}, {"b", "c"}}, conn.bodies())

		conn.answer(nil)
		_, b, c := <-results, <-results, <-results
		require.Equal(t, conn.batches[1].IDs(), []string{b.ID, c.ID})
		require.Equal(t, []mq.Handle{48, 49}, []mq.Handle{b.Handle, c.Handle})
	})
}

func TestABusySenderHasWhatHasGatheredWrittenBeforeItPauses(t *testing.T) {
	scripted(t, func(t *testing.T, conn *scriptedConn, sender *Template) {
		conn.eager, conn.width = true, 64
		given := func() (messages int) {
			for _, batch := range conn.batches {
				messages += batch.Count
			}
			return messages
		}
		for sent := range 2*hurryAfter + 1 {
			sender.SendAsync(t.Context(), "orders", "x", nil)
			require.Equal(t, 1+sent/hurryAfter*hurryAfter, given())
		}
	})
}

func TestTheSendThatFillsAnAppsWindowIsWrittenAtOnce(t *testing.T) {
	scripted(t, func(t *testing.T, conn *scriptedConn, sender *Template) {
		conn.eager = true
		// leftOver makes a round of sends, and counts those that the Conn does not have by its end.
		leftOver := func(sends int) int {
			first := len(conn.batches)
			for range sends {
				sender.SendAsync(t.Context(), "orders", "x", nil)
			}
			for _, batch := range conn.batches[first:] {
				sends -= batch.Count
			}
			conn.answer(nil)
			return sends
		}
		for _, size := range []int{1000, 500, 700} {
			require.Positive(t, leftOver(size))
			for range 2*windowPeriod/size + 1 {
				leftOver(size)
			}
			require.Zero(t, leftOver(size))
		}
	})
}

func TestWhatCannotShareABatchDoesNotOvertakeIt(t *testing.T) {
	for name, test := range map[string]struct {
		mixes bool
		last  Option
		want  [][]string
	}{
		"a delay":                     {true, Delay(time.Second), [][]string{{"a"}, {"b"}, {"c"}}},
		"no key":                      {true, nil, [][]string{{"a"}, {"b"}, {"c"}}},
		"another key, for an old one": {false, OrderBy("other"), [][]string{{"a"}, {"b"}, {"c"}}},
		"another key":                 {true, OrderBy("other"), [][]string{{"a"}, {"b", "c"}}},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(t *testing.T, conn *scriptedConn, sender *Template) {
				conn.mixes = test.mixes
				require.NoError(t, sender.SendOneWay(t.Context(), "orders", "a"))
				require.NoError(t, sender.SendOneWay(t.Context(), "orders", "b", OrderBy("key")))
				require.NoError(t, sender.SendOneWay(t.Context(), "orders", "c", test.last))
				require.Equal(t, test.want, conn.bodies())
			})
		})
	}
}

func TestAKeyThatHasMovedDoesNotOvertakeItsOpenBatch(t *testing.T) {
	scripted(t, func(t *testing.T, conn *scriptedConn, sender *Template) {
		for _, body := range []string{"first", "old route", "new route"} {
			if body == "new route" {
				conn.width = 2
			}
			require.NoError(t, sender.SendOneWay(t.Context(), "orders", body, OrderBy("a")))
		}
		require.Equal(t, [][]string{{"first"}, {"old route"}, {"new route"}}, conn.bodies())
		require.Equal(t, []int{0, 0, 1}, conn.queues)
	})
}

func TestARefusedBatchFailsEachSendAndBlocksTheirKeys(t *testing.T) {
	scripted(t, func(t *testing.T, conn *scriptedConn, sender *Template) {
		conn.mixes = true
		require.NoError(t, sender.SendOneWay(t.Context(), "orders", "x"))
		errs := make(chan error)
		sender.SendAsync(t.Context(), "orders", "x", into(errs), OrderBy("a"))
		sender.SendAsync(t.Context(), "orders", "x", into(errs), OrderBy("b"))
		conn.refusal = mq.ErrDiskFull
		conn.soon.Run()
		conn.refusal = nil

		require.ErrorIs(t, sender.SendOneWay(t.Context(), "orders", "x", OrderBy("b")), mq.ErrOutOfOrder)
		for range 2 {
			err := <-errs
			require.ErrorIs(t, err, mq.ErrRefused)
			require.ErrorIs(t, err, mq.ErrDiskFull)
		}
		require.NoError(t, sender.SendOneWay(t.Context(), "orders", "x"))
		conn.soon.Run()
		require.EqualValues(t, 1, conn.numbers[1].Sequence, "a refusal leaves no gap")
	})
}

func TestSendsSpreadEvenlyAtAnyRate(t *testing.T) {
	for _, burst := range []int{1, 7, 100, 1000, 16_000} {
		t.Run(fmt.Sprint(burst), func(t *testing.T) {
			scripted(t, func(t *testing.T, conn *scriptedConn, sender *Template) {
				conn.width = 4
				for range 4 {
					for range burst {
						require.NoError(t, sender.SendOneWay(t.Context(), "orders", "x"))
					}
					conn.answer(nil)
				}
				for _, count := range conn.perQueue() {
					require.InDelta(t, burst, count, float64(burst/32))
				}
				require.Less(t, len(conn.batches), 25+burst/10)
			})
		})
	}
}

func TestABatchHasFewTags(t *testing.T) {
	for tags, want := range map[int][]int{driver.BatchTags: {1, 20}, driver.BatchTags + 1: {1, 8, 8, 4}} {
		scripted(t, func(t *testing.T, conn *scriptedConn, sender *Template) {
			for n := range 21 {
				require.NoError(t, sender.SendOneWay(t.Context(), fmt.Sprint("orders:t", n%tags), "a"))
			}
			var sizes []int
			for _, bodies := range conn.bodies() {
				sizes = append(sizes, len(bodies))
			}
			require.Equal(t, want, sizes)
		})
	}
}

func TestAnOpenBatchIsNotStoredWithoutTheOneThatFailedBeforeIt(t *testing.T) {
	scripted(t, func(t *testing.T, conn *scriptedConn, sender *Template) {
		require.NoError(t, sender.SendOneWay(t.Context(), "orders", "fails", OrderBy("a")))
		require.NoError(t, sender.SendOneWay(t.Context(), "orders", "gathered", OrderBy("a")))
		failed := conn.waiting[0]
		conn.waiting = nil
		failed.Sent(nil, mq.Refused(mq.ErrDiskFull))

		producer := conn.numbers[0].Producer
		require.Equal(t, []driver.Number{{Producer: producer}, {Producer: producer, Sequence: 1, Oldest: 0}}, conn.numbers, "the broker must see the gap")
	})
}
