package store

import (
	"bytes"
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/internal/disk"
	"github.com/fxmq/fxmq/broker/internal/disk/disktest"
	"github.com/fxmq/fxmq/broker/mq"
)

func openLog(dir disk.FS, visit Visitor) (*Log, error) {
	l, err := Open(dir, Options{SegmentSize: 200 << 10, CacheSize: 64 << 10, Now: time.Now, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	return l, l.Recover(Mark{}, func(e Entry) error { return e.Records(visit) })
}

func payloadOf(bodies ...[]byte) (payload []byte) {
	for _, body := range bodies {
		payload = AppendRecord(payload, func(b []byte) []byte { return append(b, body...) })
	}
	return payload
}

// Records come from the ring, from chunks, from files and from sparse copies, and all give the same.
func TestReadsReturnWhatWasWritten(t *testing.T) {
	onDisk, err := disk.OpenDir(t.TempDir(), Accept)
	require.NoError(t, err)
	defer onDisk.Close()
	for _, dir := range []disk.FS{disktest.New(), onDisk} {
		random := rand.New(rand.NewPCG(1, 2))
		l, err := openLog(dir, nil)
		require.NoError(t, err)
		var refs []Ref
		written := map[Ref][]byte{}
		readSome := func() {
			var some, seen []Ref
			for i, step := random.IntN(len(refs)), 1+random.IntN(5); i < len(refs) && len(some) < 60; i += step {
				some = append(some, refs[i])
			}
			if random.IntN(5) == 0 {
				random.Shuffle(len(some), func(i, j int) { some[i], some[j] = some[j], some[i] })
			}
			require.NoError(t, l.Read(some, func(ref Ref, body []byte) error {
				require.True(t, bytes.Equal(written[ref], body))
				seen = append(seen, ref)
				return nil
			}))
			require.Equal(t, some, seen)
		}

		for range 200 {
			bodies := make([][]byte, 1+random.IntN(8))
			for i := range bodies {
				bodies[i] = bytes.Repeat([]byte{byte(random.Uint32())}, 1+random.IntN([]int{50, 900, 900, 9000, 99_000}[random.IntN(random.IntN(5)+1)]))
			}
			entry, err := l.Append(1, payloadOf(bodies...))
			require.NoError(t, err)
			require.NoError(t, entry.Records(func(ref Ref, body []byte) error {
				refs, written[ref] = append(refs, ref), body
				return nil
			}))
			readSome()
		}

		for _, s := range l.Sealed() {
			require.NoError(t, l.Compact(s, func(ref Ref, _ []byte) (bool, error) { return ref.Size%3 == 0, nil }, func() error { return nil }))
		}
		var kept []Ref
		for _, ref := range refs {
			if ref.Size%3 == 0 {
				require.True(t, l.MayHold(ref.Handle))
				kept = append(kept, ref)
			}
		}
		for refs = kept; len(kept) > 0; kept = kept[1:] {
			readSome()
		}
		require.NoError(t, l.Close())
	}
}

func TestAChainIsTheSameWhetherOrNotItsRecordsAreRead(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	for range 200 {
		bodies := make([][]byte, random.IntN(6))
		for i := range bodies {
			bodies[i] = make([]byte, 1+random.IntN(10_000))
			_, _ = source.Read(bodies[i]) // it never fails
		}
		seed, payload := random.Uint32(), payloadOf(bodies...)
		require.Equal(t, disk.Checksum(seed, payload), checksumRecords(seed, payload))
	}
}

func TestAnEntryThatRecoveryWouldRejectIsNotAppended(t *testing.T) {
	l, err := openLog(disktest.New(), nil)
	require.NoError(t, err)
	_, err = l.Append(1, make([]byte, MaxPayloadSize+1))
	require.ErrorIs(t, err, mq.ErrTooLarge)
	require.NoError(t, l.Close())
}

// Whatever a segment holds, recovery gives a prefix of what was written, or reports damage.
func FuzzRecovery(f *testing.F) {
	bodies := [][]byte{[]byte("one"), []byte("two"), []byte("three")}
	dir, name := disktest.New(), segmentName(0, denseSuffix)
	l, err := openLog(dir, nil)
	require.NoError(f, err)
	for _, body := range bodies {
		_, err := l.Append(1, payloadOf(body))
		require.NoError(f, err)
	}
	sound, err := disk.ReadFile(dir, name)
	require.NoError(f, err)
	f.Add(uint8(0), []byte{})
	f.Add(uint8(130), []byte(entryMagic))
	f.Fuzz(func(t *testing.T, at uint8, patch []byte) {
		dir, data := disktest.New(), bytes.Clone(sound[:512])
		copy(data[at:], patch)
		require.NoError(t, disk.WriteFile(dir, name, data))
		got := [][]byte{}
		_, err := openLog(dir, func(_ Ref, body []byte) error {
			got = append(got, bytes.Clone(body))
			return nil
		})
		if require.Equal(t, bodies[:len(got)], got); err != nil {
			require.ErrorIs(t, err, mq.ErrDamaged)
		}
	})
}

// A cluster's new leader appends an entry without records, and a repair scans a log that has not been recovered.
func TestAScanEndsAtAnEmptyEntryBeforeTheZeros(t *testing.T) {
	dir := disktest.New()
	l, err := openLog(dir, nil)
	require.NoError(t, err)
	_, err = l.Append(1, payloadOf([]byte("order")))
	require.NoError(t, err)
	last, err := l.Append(2, nil)
	require.NoError(t, err)
	stopped, err := Open(dir.AfterKill(), l.options)
	require.NoError(t, err)

	var seen []string
	require.NoError(t, stopped.Scan(last.End.Position, func(_ Ref, body []byte) error {
		seen = append(seen, string(body))
		return nil
	}))
	require.Equal(t, []string{"order"}, seen)
}
