package store

import (
	"github.com/fxmq/fxmq/broker/internal/disk"
	"github.com/fxmq/fxmq/broker/mq"
)

// A record has a checksum of its own, so that it can be read without its entry:
//
//	0  crc of all that follows
//	4  length of the body, which is not empty
//	8  body
const recordHeaderSize = 8

// A Ref locates a record.
type Ref struct {
	Handle mq.Handle
	// Size includes the record's header.
	Size uint32
}

// A Visitor is called with each record in turn. It must not keep body.
type Visitor func(ref Ref, body []byte) error

// AppendRecord adds to an entry's payload the record whose body encode appends.
func AppendRecord(payload []byte, encode func([]byte) []byte) []byte {
	start := len(payload)
	payload = encode(append(payload, make([]byte, recordHeaderSize)...))
	record := payload[start:]
	le.PutUint32(record[4:], uint32(len(record)-recordHeaderSize))
	le.PutUint32(record, disk.Checksum(0, record[4:]))
	return payload
}

// FrameRecord returns the body of the record that data starts with, or nil if
// its length is impossible.
func FrameRecord(data []byte) []byte {
	if len(data) <= recordHeaderSize {
		return nil
	}
	length := int64(le.Uint32(data[4:]))
	if length == 0 || length > int64(len(data)-recordHeaderSize) {
		return nil
	}
	return data[recordHeaderSize : recordHeaderSize+length]
}

// checkRecord is FrameRecord, and also returns nil if the checksum fails.
func checkRecord(data []byte) []byte {
	body := FrameRecord(data)
	if body == nil || disk.Checksum(0, data[4:recordHeaderSize+len(body)]) != le.Uint32(data) {
		return nil
	}
	return body
}

// checksumRecords is [disk.Checksum] for a payload from [AppendRecord]. It reads only the headers of large records.
func checksumRecords(seed uint32, payload []byte) uint32 {
	const large = 4 << 10
	read := 0
	for at, body := 0, FrameRecord(payload); body != nil; body = FrameRecord(payload[at:]) {
		start := at
		if at += recordHeaderSize + len(body); len(body) >= large {
			seed, read = disk.ChecksumOver(disk.Checksum(seed, payload[read:start+4]), le.Uint32(payload[start:]), at-start-4), at
		}
	}
	return disk.Checksum(seed, payload[read:])
}

func refOf(position uint64, body []byte) Ref {
	return Ref{Handle: mq.Handle(position), Size: uint32(recordHeaderSize + len(body))}
}
