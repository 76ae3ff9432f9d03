package template

import (
	"math/rand/v2"
	"strings"
	"sync/atomic"
)

const (
	idLength = 32
	// idsTogether share an allocation, which an app keeps alive by keeping one.
	idsTogether = 8
)

// ids are 32 hex digits, like RocketMQ's: half chosen at random for the template, and half a counter.
type ids struct {
	prefix [idLength / 2]byte
	last   atomic.Uint64
}

func (g *ids) init() { putHex(&g.prefix, rand.Uint64()) }

// next returns an id in the memory of slab, which only one goroutine uses at a time.
func (g *ids) next(slab *strings.Builder) string {
	if slab.Cap()-slab.Len() < idLength {
		slab.Reset()
		slab.Grow(idsTogether * idLength)
	}
	var counter [idLength / 2]byte
	putHex(&counter, g.last.Add(1))
	slab.Write(g.prefix[:])
	slab.Write(counter[:])
	return slab.String()[slab.Len()-idLength:]
}

func putHex(digits *[16]byte, n uint64) {
	for i := len(digits) - 1; i >= 0; i, n = i-1, n>>4 {
		digits[i] = "0123456789ABCDEF"[n&15]
	}
}
