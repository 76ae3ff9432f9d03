package template

import (
	"math/rand/v2"
	"sync/atomic"

	"github.com/fxmq/fxmq/broker/mq/packed"
)

const (
	idLength  = 32
	hexDigits = "0123456789ABCDEF"
)

// ids are 32 hex digits, like RocketMQ's: half chosen at random for the template, and half a counter.
type ids struct {
	prefix [idLength / 2]byte
	blocks atomic.Uint64
}

// An idBlock is what is left of the ids that differ only in their last digit. An app keeps them all alive by keeping one.
type idBlock string

func (g *ids) init() { putHex(g.prefix[:], rand.Uint64()) }

// next takes an id from a block, which only one goroutine uses at a time.
func (g *ids) next(block *idBlock) string {
	if *block == "" {
		*block = g.newBlock()
	}
	id := (*block)[:idLength]
	*block = (*block)[idLength:]
	return string(id)
}

func (g *ids) newBlock() idBlock {
	var id [idLength]byte
	putHex(id[copy(id[:], g.prefix[:]):idLength-1], g.blocks.Add(1))
	all := make([]byte, len(hexDigits)*idLength)
	for i := range len(hexDigits) {
		*(*[idLength]byte)(all[i*idLength:]) = id
		all[(i+1)*idLength-1] = hexDigits[i]
	}
	return idBlock(packed.View(all))
}

func putHex(digits []byte, n uint64) {
	for i := len(digits) - 1; i >= 0; i, n = i-1, n>>4 {
		digits[i] = hexDigits[n&15]
	}
}
