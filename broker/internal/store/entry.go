package store

import (
	"fmt"

	"github.com/fxmq/fxmq/broker/internal/disk"
	"github.com/fxmq/fxmq/broker/mq"
)

// An entry is this header and then its payload:
//
//	 0  magic
//	 4  crc of bytes 8 to 48, seeded with the segment's salt and the entry's position
//	 8  flushed: the log was durable up to this position when the entry was written
//	16  chain: crc of bytes 20 to 48 and the payload, seeded with the previous entry's chain
//	20  length of the payload
//	24  index
//	32  term
//	40  8 zero bytes
//
// From byte 16 on it is the same on every replica. The chain keeps stale bytes
// from passing as the next entry. The header's own checksum lets recovery find
// later entries beyond a bad one: if one of them has flushed past it, the bad
// entry is damage, and otherwise a torn tail. The salt keeps a message's body
// from passing as such a header.
const (
	entryHeaderSize = 48
	entryMagic      = "\xf8mqE"

	// MaxPayloadSize bounds an entry's payload.
	MaxPayloadSize = 64 << 20
)

// A Mark is the end of an entry, with all that is needed to go on from it.
type Mark struct {
	Position uint64 `json:"position"`
	Index    uint64 `json:"index"`
	Term     uint64 `json:"term"`
	Chain    uint32 `json:"chain"`
}

// An Entry is one batch of records.
type Entry struct {
	End     Mark
	Payload []byte
}

// Records visits the entry's records.
func (e Entry) Records(visit Visitor) error {
	for rest := e.Payload; len(rest) > 0; {
		position := e.End.Position - uint64(len(rest))
		body := FrameRecord(rest)
		if body == nil {
			return fmt.Errorf("%w: entry %d has no record at position %d", mq.ErrDamaged, e.End.Index, position)
		}
		if err := visit(refOf(position, body), body); err != nil {
			return err
		}
		rest = rest[recordHeaderSize+len(body):]
	}
	return nil
}

type entryHeader []byte

func (h entryHeader) flushed() uint64 { return le.Uint64(h[8:]) }
func (h entryHeader) length() int     { return int(le.Uint32(h[20:])) }

// fill makes h the header of the entry that follows previous. Its records must be sound.
func (h entryHeader) fill(salt uint32, previous Mark, term, flushed uint64, payload []byte) {
	copy(h, entryMagic)
	le.PutUint64(h[8:], flushed)
	le.PutUint32(h[20:], uint32(len(payload)))
	le.PutUint64(h[24:], previous.Index+1)
	le.PutUint64(h[32:], term)
	le.PutUint64(h[40:], 0)
	le.PutUint32(h[16:], checksumRecords(h.seed(previous), payload))
	le.PutUint32(h[4:], h.checksum(salt, previous.Position))
}

// valid reports whether h was written at this position of a segment with this salt.
func (h entryHeader) valid(salt uint32, position uint64) bool {
	return len(h) >= entryHeaderSize && string(h[:4]) == entryMagic &&
		le.Uint32(h[4:]) == h.checksum(salt, position) && h.length() <= MaxPayloadSize
}

// follows reports whether h and payload are the entry after previous.
func (h entryHeader) follows(previous Mark, payload []byte) bool {
	return le.Uint64(h[24:]) == previous.Index+1 && le.Uint32(h[16:]) == disk.Checksum(h.seed(previous), payload)
}

// end is the mark after the entry, which starts at position.
func (h entryHeader) end(position uint64) Mark {
	return Mark{
		Position: position + entryHeaderSize + uint64(h.length()),
		Index:    le.Uint64(h[24:]),
		Term:     le.Uint64(h[32:]),
		Chain:    le.Uint32(h[16:]),
	}
}

func (h entryHeader) checksum(salt uint32, position uint64) uint32 {
	return disk.Checksum(salt^uint32(position), h[8:entryHeaderSize])
}

// seed is the chain up to the payload.
func (h entryHeader) seed(previous Mark) uint32 {
	return disk.Checksum(previous.Chain, h[20:entryHeaderSize])
}
