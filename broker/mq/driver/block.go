package driver

import (
	"slices"
	"strings"

	"github.com/fxmq/fxmq/broker/mq/packed"
)

// A Block is a few pulled messages of one batch, in memory of their own. They
// stay packed as the log has them, so a message costs no record with pointers.
// Nothing in a block changes, except that a handler may change its body.
type Block struct {
	Origin *Origin
	// Offset and Handle are those of the first message. The others have the next ones.
	Offset int64
	Handle Handle
	// StoredAt is in Unix microseconds.
	StoredAt int64

	// bytes are those of a [Batch], and bodies has each message's place in them.
	bytes  string
	bodies []extent
}

// An extent is a part of a block's bytes.
type extent struct{ from, to uint32 }

// Len counts the messages.
func (b *Block) Len() int { return len(b.bodies) }

// Size is the number of bytes that the messages from one index up to another take.
func (b *Block) Size(from, to int) int { return b.start(to) - b.start(from) }

func (b *Block) start(i int) int {
	if i == 0 {
		return 0
	}
	return int(b.bodies[i-1].to)
}

// A Ref is one message of a block.
type Ref struct {
	Block *Block
	Index int
}

// Offset returns the message's offset.
func (r Ref) Offset() int64 { return r.Block.Offset + int64(r.Index) }

// Handle returns the message's handle.
func (r Ref) Handle() Handle { return r.Block.Handle + Handle(r.Index) }

// Size is the number of bytes that the message takes.
func (r Ref) Size() int { return r.Block.Size(r.Index, r.Index+1) }

// Body returns the body, in the block's memory.
func (r Ref) Body() []byte {
	body := r.Block.bodies[r.Index]
	return packed.Memory(r.Block.bytes[body.from:body.to])
}

// Alone returns a copy of the message that keeps none of its neighbours alive.
func (r Ref) Alone() Ref {
	b, start := *r.Block, uint32(r.Block.start(r.Index))
	body := b.bodies[r.Index]
	b.Offset, b.Handle = r.Offset(), r.Handle()
	b.bytes, b.bodies = strings.Clone(b.bytes[start:body.to]), []extent{{body.from - start, body.to - start}}
	return Ref{Block: &b}
}

// front is the properties and the length of the body.
func (r Ref) front() string {
	return r.Block.bytes[r.Block.start(r.Index):r.Block.bodies[r.Index].from]
}

// OrderKey returns the ordering key, in the block's memory.
func (r Ref) OrderKey() string { return OrderKeyIn(r.front()) }

// HasHeaders reports whether the message was sent with any.
func (r Ref) HasHeaders() bool {
	_, hasHeaders := propertiesEnd(r.front())
	return hasHeaders
}

// Parcel returns the message, in the block's memory.
func (r Ref) Parcel() Parcel {
	front := r.front()
	end, _ := propertiesEnd(front)
	return Parcel{r.Block.Origin, r.Offset(), r.Handle(), r.Block.StoredAt, front[:end], r.Body()}
}

// Blocks are messages in order.
type Blocks []*Block

// BlocksOf copies some messages.
func BlocksOf(messages ...Message) Blocks {
	var own Copier
	for i := range messages {
		own.Add(Run{Parcel: Pack(&messages[i])}, 1)
	}
	return own.Blocks
}

// Count is the number of messages.
func (all Blocks) Count() (n int) {
	for _, b := range all {
		n += b.Len()
	}
	return n
}

// Size is the number of bytes that the messages take.
func (all Blocks) Size() (bytes int) {
	for _, b := range all {
		bytes += len(b.bytes)
	}
	return bytes
}

// Offsets returns the messages' offsets.
func (all Blocks) Offsets() (offsets Ranges) {
	for _, b := range all {
		offsets.Add(Range{From: b.Offset, To: b.Offset + int64(b.Len())})
	}
	return offsets
}

// Refs yields each message.
func (all Blocks) Refs(yield func(Ref) bool) {
	for _, b := range all {
		for i := range b.Len() {
			if !yield(Ref{b, i}) {
				return
			}
		}
	}
}

// Messages opens each message.
func (all Blocks) Messages() []Message {
	messages := slices.Grow([]Message(nil), all.Count())
	for r := range all.Refs {
		messages = append(messages, r.Parcel().Open())
	}
	return messages
}
