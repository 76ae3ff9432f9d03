package exactjson

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type cents struct{ n int64 }

func (c cents) MarshalJSON() ([]byte, error)     { return json.Marshal(c.n) }
func (c *cents) UnmarshalJSON(text []byte) error { return json.Unmarshal(text, &c.n) }

type audited struct {
	By string `json:"by,omitempty"`
}

type item struct {
	SKU  string
	Due  *time.Time `json:"due,omitempty"`
	Size float32    `json:"größe"`
}

type invoice struct {
	audited
	ID      string            `json:"id"`
	Kind    string            `json:"kind<"`
	Count   int64             `json:"count,omitempty"`
	Serial  uint64            `json:"serial"`
	Small   int8              `json:"small"`
	Rate    float64           `json:"rate"`
	Paid    bool              `json:"paid"`
	At      time.Time         `json:"at"`
	Scan    []byte            `json:"scan"`
	Items   []item            `json:"items"`
	First   *item             `json:"first"`
	Labels  map[string]string `json:"labels"`
	ByName  map[string]*item  `json:"byName"`
	Total   cents             `json:"total"`
	Tip     *cents            `json:"tip"`
	Host    netip.Addr        `json:"host"`
	Ignored string            `json:"-"`
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func randomInvoice(r *rand.Rand) invoice {
	text := func() string {
		return pick(r, "", "plain", "库存", "<a&b>", "\b\f\n\x00\x7f\"\\", "\u2028", "😀", "\ufffd", strings.Repeat("long ", 9))
	}
	at := func() time.Time {
		zone := pick(r, time.UTC, time.FixedZone("", 5*3600+1800), time.FixedZone("", -3600))
		return time.Unix(r.Int64N(1<<33), pick[int64](r, 0, 120_000_000, r.Int64N(1e9))).In(zone)
	}
	line := func() item {
		return item{text(), pick(r, nil, new(at())), pick[float32](r, 0, 0.1, 1e-7, 3e21, r.Float32())}
	}
	return invoice{
		audited{text()}, text(), text(), pick(r, 0, math.MinInt64, math.MaxInt64, r.Int64()), pick(r, 0, math.MaxUint64, r.Uint64()),
		int8(r.Int()), pick(r, 0, math.Copysign(0, -1), 1e-9, 1e21, r.NormFloat64()), r.IntN(2) == 0, at(), pick(r, nil, []byte{}, []byte(text())),
		pick(r, nil, []item{}, []item{line(), line()}), pick(r, nil, new(line())),
		pick(r, nil, map[string]string{}, map[string]string{text(): text(), text(): text()}), pick(r, nil, map[string]*item{text(): nil, "b": new(line())}),
		cents{r.Int64()}, pick(r, nil, &cents{7}), pick(r, netip.Addr{}, netip.MustParseAddr("::1")), "",
	}
}

// requireSame reports whether the quick library has decoded the body.
func requireSame(t *testing.T, body []byte) bool {
	var got, want invoice
	taken := unmarshalQuickly(body, &got, reflect.ValueOf(&got).Elem(), planFor(reflect.TypeOf(&got)))
	if taken {
		require.NoError(t, unmarshal(body, reflect.ValueOf(&want), planFor(reflect.TypeOf(&want))), "%s", body)
	}
	require.Equal(t, want, got, "%s", body)
	return taken
}

var oddBodies = []string{
	`{"count":25000000000000000000}`, `{"serial":25000000000000000000}`, `{"small":128}`, `{"count":-0}`, `{"rate":1e999}`, `{"rate":01}`,
	`{"at":"2027/01/02T03:04:05Z"}`, `{"at":"2027-01-02T03:04:05,5Z"}`, `{"at":"2027-01-02T3:04:05+01:00"}`, `{"at":null}`,
	`{"ID":"a"}`, `{"ſcan":"AA=="}`, `{"items":[{"ſKU":"a","GRÖßE":1}]}`, `{"id":"a","id":"b"}`, `{"id":"\ud83d"}`, "{\"id\":\"\xff\"}", "{\"id\":\"\t\"}",
	`{"total":null,"tip":null,"host":null}`, `{"items":[null]}`, `{"items":[{},]}`, `{"scan":[1,2]}`, `{"scan":"A\nA=="}`, `{"labels":{"a":null}}`,
	`{"first":{"SKU":"a"},"first":null}`, `{"first":null,"first":{"SKU":"a"}}`, `{"x":[1,{"y":"]"}],"paid":true}`, `{"x":tru}`, `{} x`, ``, `null`,
}

func TestBothLibrariesGiveTheSameResults(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for range 1000 {
		value := randomInvoice(r)
		want, err := json.Marshal(value)
		require.NoError(t, err)
		require.Equal(t, string(want), string(appendQuickly(nil, value, reflect.ValueOf(value), planFor(reflect.TypeOf(value)))))
		require.True(t, requireSame(t, want), "%s", want)
		for range 10 {
			changed := []byte(string(want))
			changed[r.IntN(len(changed))] = pick(r, []byte("\"\\,:[]{}09-.eEnZ/ \x00\xff")...)
			requireSame(t, changed)
		}
	}
	for _, body := range oddBodies {
		requireSame(t, []byte(body))
	}
}

func TestWhatTheQuickLibraryWouldChangeIsLeftToTheOther(t *testing.T) {
	type tree struct{ Branches []tree }
	for _, value := range []any{
		struct{ Wait time.Duration }{time.Second},
		struct {
			At time.Time `json:",omitzero"`
		}{},
		struct {
			N *int `json:",string"`
		}{},
		struct{ *item }{},
		tree{[]tree{{}}},
	} {
		want, _ := json.Marshal(value)
		got, err := Marshal(value)
		require.NoError(t, err)
		require.Equal(t, string(want), string(got))
	}
	east, west := time.FixedZone("", 3600), time.FixedZone("", -3600)
	first, end := time.Date(0, 1, 1, 0, 0, 0, 0, west), time.Date(10_000, 1, 1, 0, 0, 0, 0, east)
	for at, fits := range map[time.Time]bool{
		first: true, first.Add(-1): false, end.Add(-1): true, end: false, time.Unix(0, 0).In(time.FixedZone("", 24*3600)): false,
	} {
		require.Equal(t, fits, timesFit(reflect.ValueOf(at), planFor(timeType).shape), at)
		if _, err := Marshal(invoice{ByName: map[string]*item{"a": {Due: &at}}}); !fits {
			require.ErrorContains(t, err, "field byName.a.due")
		}
	}
	deep := `{"x":` + strings.Repeat("[", 1<<20) + strings.Repeat("]", 1<<20) + "}"
	require.ErrorContains(t, Unmarshal([]byte(deep), new(invoice)), "exceeded max depth")

	filled := invoice{ID: "kept"}
	require.Error(t, Unmarshal([]byte(`{"small":128}`), &filled))
	require.Equal(t, "kept", filled.ID)
}

func FuzzBothLibraries(f *testing.F) {
	whole, _ := json.Marshal(randomInvoice(rand.New(rand.NewPCG(2, 0))))
	for _, body := range append(oddBodies, string(whole)) {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) { requireSame(t, body) })
}
