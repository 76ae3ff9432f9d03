package driver

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/mq/packed"
)

func TestCuttingABatchKeepsItsMessagesAndItsLimits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 50 {
		sent, size := make([]Message, 1+random.IntN(400)), 1<<random.IntN(17)
		for i := range sent {
			sent[i] = Message{ID: fmt.Sprint(i), BornAt: time.UnixMicro(1), Body: make([]byte, 1+random.IntN(size))}
		}
		var got []Message
		for rest := BatchOf(sent...); rest.Count > 0; {
			part := rest.Cut()
			require.True(t, part.Count == 1 || part.Fits())
			if got = append(got, part.Messages()...); rest.Count > 0 {
				require.False(t, WithinBatch(part.Count+1, len(part.Bytes)+len(BatchOf(sent[len(got)]).Bytes)), "it took all that fits")
			}
		}
		require.Equal(t, sent, got)
	}
}

// Whatever passes the check unpacks, and packs again to as much.
func FuzzBatch(f *testing.F) {
	m := Message{ID: "id", Tag: "paid", Keys: []string{"k"}, Headers: map[string]string{"a": "b"}, Body: []byte("body")}
	f.Add(BatchOf(m, m).Bytes, 2)
	f.Fuzz(func(t *testing.T, data []byte, count int) {
		b := Batch{count, data}
		if b.Check() != nil {
			return
		}
		require.Equal(t, b, ReadBatch(&packed.Reader{Rest: string(data)}, count))
		again := BatchOf(b.Messages()...)
		require.NoError(t, again.Check())
		require.Equal(t, b.Messages(), again.Messages())
		require.Equal(t, b.MixesKeys(), again.MixesKeys())
	})
}

// A walk by position and a [packed.Reader] must agree on where a message ends, and on whether it is whole.
func FuzzMeasure(f *testing.F) {
	f.Add(BatchOf(Message{ID: "a", Body: []byte("b")}).Bytes)
	f.Add(BatchOf(Message{ID: "a", BornAt: time.Unix(1<<31, 0), Body: []byte("b")}).Bytes)
	f.Add(BatchOf(Message{ID: "a", Tag: "t", Keys: []string{"k"}, Headers: map[string]string{"h": ""}, Body: make([]byte, 20_000)}).Bytes)
	f.Fuzz(func(t *testing.T, data []byte) {
		r, at := packed.Reader{Rest: string(data)}, measure(string(data))
		var m Message
		ReadProperties(&r, &m)
		properties, body := len(data)-len(r.Rest), r.Text()
		if end := len(data) - len(r.Rest); r.Failed {
			require.Zero(t, at)
		} else {
			require.Equal(t, layout{properties, end - len(body), end}, at)
			_, hasHeaders := propertiesEnd(string(data))
			require.Equal(t, len(m.Headers) > 0, hasHeaders)
		}
	})
}

func TestMessagesAreJudgedAlikeBeforeAndAfterPacking(t *testing.T) {
	random, refused := rand.New(rand.NewPCG(1, 2)), 0
	texts := []string{"", "*", " a", "a b", "a||b", "a\x01", "\x02", "KEYS", strings.Repeat("x", MaxPropertiesSize)}
	text := func() string {
		if random.IntN(12) > 0 {
			return "plain"
		}
		return texts[random.IntN(len(texts))]
	}
	const cases = 2000
	for range cases {
		messages := make([]Message, 1+random.IntN(2))
		for i := range messages {
			messages[i] = Message{ID: "1", Tag: text(), OrderKey: text(), Keys: []string{text()}, Headers: map[string]string{text(): text()}, Body: []byte(text())}
		}
		err := CheckMessages(messages)
		if require.Equal(t, BatchOf(messages...).Check(), err); err != nil {
			refused++
		}
	}
	require.InDelta(t, cases/2, refused, cases/3)
}
