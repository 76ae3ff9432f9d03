package wire

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/packed"
)

func anyMessage(random *rand.Rand) mq.Message {
	few := func() string { return []string{"", "a", strings.Repeat("long", 40)}[random.IntN(3)] }
	moment := func() time.Time { return time.UnixMicro(random.Int64N(1 << 60)) }
	m := mq.Message{
		ID: fmt.Sprint(random.Int()), Topic: "orders", Tag: few(), OrderKey: few(), BornAt: moment(), StoredAt: moment(),
		Body:   slices.Repeat([]byte{byte(random.Uint32())}, 1+random.IntN(1<<random.IntN(16))),
		Offset: random.Int64N(100) - 1, Handle: mq.Handle(random.Uint64()),
	}
	if random.IntN(3) == 0 {
		m.Topic, m.Queue, m.Retries, m.LastError = few(), mq.Queue{Broker: few(), ID: random.IntN(2)}, 3, few()
		m.Keys, m.Headers = []string{"k", m.ID}, map[string]string{"h": m.ID}
	}
	return m
}

// Neither the list's bytes nor a neighbour's body can change a message.
func TestAListGivesBackMessagesThatOwnTheirMemory(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		sent := make([]mq.Message, 1+random.IntN(70))
		var list List
		for i := range sent {
			sent[i] = anyMessage(random)
			list.Add(driver.Run{Parcel: driver.Pack(&sent[i])})
		}
		in := packed.Reader{Rest: packed.View(list.Bytes)}
		got := readList(&in, list.Count)
		require.Equal(t, packed.Reader{}, in)

		clear(list.Bytes)
		for m := range got.Refs {
			_ = fmt.Append(m.Body(), "more")
		}
		require.Equal(t, sent, got.Messages())
	}
}

func TestAListGivesTheSameMessagesWithAndWithoutRuns(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var sent []mq.Message
	singles, runs := List{}, List{Runs: true}
	for range 50 {
		first := anyMessage(random)
		run := driver.Run{Parcel: driver.Pack(&first)}
		sent = append(sent, first)
		for n := range random.IntN(1 << random.IntN(7)) {
			m := anyMessage(random)
			m.Topic, m.Queue, m.Retries, m.LastError, m.StoredAt = first.Topic, first.Queue, first.Retries, first.LastError, first.StoredAt
			m.Offset, m.Handle = first.Offset+int64(n+1), first.Handle+mq.Handle(n+1)
			run.More.Add(&m)
			sent = append(sent, m)
		}
		singles.Add(run)
		runs.Add(run)
	}
	require.Less(t, len(runs.Bytes), len(singles.Bytes))
	for _, list := range []List{singles, runs} {
		in := packed.Reader{Rest: packed.View(list.Bytes)}
		require.Equal(t, sent, readList(&in, list.Count).Messages())
		require.Equal(t, packed.Reader{}, in)
	}
}
