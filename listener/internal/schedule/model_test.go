package schedule

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// A history plays random events against a scheduler, beside a plain list for each line of messages.
type history struct {
	*testing.T
	*rand.Rand
	*Scheduler
	queue  Queue
	stored map[int64]driver.Parcel
	next   int64
	// lines have the offsets that are not finished, and busy the lines that a call is in.
	lines map[string][]int64
	busy  map[string]bool
	// finished is what the calls have finished, and reported what the scheduler has said of that.
	finished, reported driver.Ranges

	turns   []*Turn
	parked  []*Lane
	reloads []*Reload
}

func (h *history) lineOf(p driver.Ref) string {
	return [...]string{Unordered: fmt.Sprint(p.Offset()), ByQueue: "", ByKey: p.OrderKey()}[h.config.Order]
}

// add brings some batches, with the gaps that a selector leaves between them.
func (h *history) add() {
	var own driver.Copier
	message := func() *mq.Message {
		h.next++
		return &mq.Message{Offset: h.next, OrderKey: fmt.Sprint(h.IntN(12) * h.IntN(2))}
	}
	for range 1 + h.IntN(4) {
		h.next += int64(h.IntN(2))
		run := driver.Run{Parcel: driver.Pack(message())}
		for range h.IntN(20) {
			run.More.Add(message())
		}
		own.Add(run, 80)
	}
	for m := range own.Blocks.Refs {
		h.stored[m.Offset()], h.lines[h.lineOf(m)] = m.Parcel(), append(h.lines[h.lineOf(m)], m.Offset())
	}
	h.Add(&h.queue, own.Blocks)
}

func (h *history) begin(t *Turn) {
	for i, p := range t.Messages {
		line := h.lineOf(p)
		if !h.ordered() {
			i = 0
		}
		require.Equal(h, h.stored[p.Offset()], p.Parcel())
		require.Equal(h, h.lines[line][i], p.Offset(), "it is next in its line")
		require.Equal(h, i > 0, h.busy[line], "its line has no other call")
		h.busy[line] = true
	}
}

func (h *history) end(messages []driver.Ref, finished int) {
	for i, p := range messages {
		line := h.lineOf(p)
		if h.busy[line] = false; i < finished {
			h.lines[line] = h.lines[line][1:]
			h.finished.Add(mq.Range{From: p.Offset(), To: p.Offset() + 1})
		}
	}
}

func (h *history) take() {
	if h.Next() == nil {
		return
	}
	if reload := h.TakeReload(); reload != nil {
		h.reloads = append(h.reloads, reload)
		return
	}
	h.turns = append(h.turns, take(h.Scheduler, 0))
	h.begin(h.turns[len(h.turns)-1])
}

func (h *history) succeed(t *Turn) {
	h.end(t.Messages, len(t.Messages))
	if t.next < len(t.reserved) {
		t.Advance(1)
		h.begin(t)
	} else {
		h.settle(t, Outcome{})
	}
}

// fail finishes some messages of an ordered call, fails some and leaves the others untried.
func (h *history) fail(t *Turn) {
	results := slices.Repeat([]Result{SentBack}, len(t.Messages))
	finished := len(results)
	if h.ordered() {
		results = results[:1+h.IntN(len(results))]
		finished = h.IntN(len(results) + 1)
		for i := finished; i < len(results); i++ {
			results[i] = Failed
		}
	}
	h.end(t.Messages, finished)
	h.settle(t, Outcome{Results: results})
}

func (h *history) settle(t *Turn, outcome Outcome) {
	if lane := h.Settle(t, outcome, 0); lane != nil {
		h.parked = append(h.parked, lane)
	}
	h.reported.Merge(t.Finished)
	h.turns = slices.DeleteFunc(h.turns, func(other *Turn) bool { return other == t })
}

func (h *history) reload(r *Reload) {
	var own driver.Copier
	for _, offset := range r.Offsets[:1+h.IntN(len(r.Offsets))] {
		own.Add(driver.Run{Parcel: h.stored[offset]}, 1)
	}
	require.False(h, h.Reloaded(r, own.Blocks))
}

func (h *history) step() {
	switch n := h.IntN(100); {
	case n < 20:
		h.take()
	case n < 25 && len(h.parked) > 0:
		h.Unpark(h.parked[0])
		h.parked = h.parked[1:]
	case n < 35 && len(h.reloads) > 0:
		if n < 26 {
			h.parked = append(h.parked, h.ReloadFailed(h.reloads[0]))
		} else {
			h.reload(h.reloads[0])
		}
		h.reloads = h.reloads[1:]
	case len(h.turns) == 0:
	case n < 96:
		h.succeed(h.turns[h.IntN(len(h.turns))])
	case n < 98:
		h.fail(h.turns[h.IntN(len(h.turns))])
	default:
		h.Preempt(h.turns[h.IntN(len(h.turns))])
	}
}

func TestRandomHistoriesKeepOrderAndLeaveNothingBehind(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := &history{
				T: t, Rand: rand.New(rand.NewPCG(seed, 0)), Scheduler: New(Config{Order: Order(seed % 3), Batch: []int{1, 1, 1, 5}[seed%4]}),
				stored: map[int64]driver.Parcel{}, lines: map[string][]int64{}, busy: map[string]bool{},
			}
			for range 30 {
				h.add()
				for range h.IntN(60) {
					h.step()
				}
				if h.config.Order == ByKey && h.IntN(8) == 0 {
					for _, turn := range h.turns {
						h.Revoke(turn)
					}
					h.window.Messages = 2
					h.MakeRoom(&h.queue)
					require.True(t, h.HasDemand(&h.queue))
				}
			}
			for h.Next() != nil || len(h.turns)+len(h.parked)+len(h.reloads) > 0 {
				h.step()
			}
			for line, left := range h.lines {
				require.Empty(t, left, line)
			}
			require.Equal(t, h.finished, h.reported)
			require.Zero(t, h.memory)
			require.Empty(t, h.queue.lanes)
			require.Zero(t, h.queue.only.spans.len)
			h.queue.lanes, h.queue.only = nil, Lane{}
			require.Zero(t, h.queue)
		})
	}
}
