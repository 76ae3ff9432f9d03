package rpc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/fxmq/fxmq/broker/internal/budget"
	"github.com/fxmq/fxmq/broker/mq"
)

const (
	// prefixSize is for a flag and a length, which come before each message.
	prefixSize = 5
	// StallTimeout is how long a client may take over one message, in either direction.
	StallTimeout = 20 * time.Second
	smallMessage = 4 << 10
)

// ErrBroken means that a call's stream has failed, and nothing more can be said on it.
var ErrBroken = errors.New("the stream is broken")

// A Limit says what a request may be.
type Limit struct {
	Bytes int
	// Send is set if only the disk can hold its answer up. A large one then waits for memory, where another is refused.
	Send bool
}

var smallBuffers = sync.Pool{New: func() any { return new([smallMessage]byte) }}

// withBuffer lends use a buffer of the given size.
func withBuffer(size int, use func([]byte) error) error {
	if size > smallMessage {
		return use(make([]byte, size))
	}
	buffer := smallBuffers.Get().(*[smallMessage]byte)
	defer smallBuffers.Put(buffer)
	return use(buffer[:size])
}

func stallDeadline() time.Time { return time.Now().Add(StallTimeout) }

// Read decodes the next message, and holds its memory until release is called.
// It returns [io.EOF] at the end of the stream.
func (c *Call) Read(m proto.Message, limit Limit) (release func(), err error) {
	var prefix [prefixSize]byte
	if err := c.stream.ReadFull(prefix[:], time.Time{}); err != nil {
		return nil, readError(err)
	}
	size := int64(binary.BigEndian.Uint32(prefix[1:]))
	switch {
	case prefix[0] != 0:
		return nil, fmt.Errorf("%w: fxmq reads no compressed gRPC messages", mq.ErrUnsupported)
	case size > int64(limit.Bytes):
		return nil, fmt.Errorf("%w: the request has %d bytes, and the limit is %d", mq.ErrTooLarge, size, limit.Bytes)
	}
	var releaseBytes func()
	large := limit.Send && size > budget.Small
	if large {
		releaseBytes, err = c.memory.reserveSend(c.Context(), int(size))
	} else {
		releaseBytes, err = c.memory.account.Hold(int(size))
	}
	if err != nil {
		return nil, err
	}
	var releaseFields func()
	err = withBuffer(int(size), func(encoded []byte) (err error) {
		if err = c.fill(encoded, large); err == nil {
			releaseFields, err = c.decode(m, encoded) // which copies what it keeps
		}
		return err
	})
	if err != nil {
		releaseBytes()
		return nil, err
	}
	return func() { releaseBytes(); releaseFields() }, nil
}

// fill reads a message. The budget watches a large send.
func (c *Call) fill(encoded []byte, large bool) (err error) {
	deadline := stallDeadline()
	read := func(chunk []byte) error { return c.stream.ReadFull(chunk, deadline) }
	if large {
		err = c.memory.move(c.memory.account.Receiving(), encoded, read)
	} else {
		err = read(encoded)
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return readError(err)
}

func (c *Call) decode(m proto.Message, encoded []byte) (release func(), err error) {
	if release, err = c.memory.account.Hold(fieldSize * countFields(encoded, m.ProtoReflect().Descriptor())); err != nil {
		return nil, err
	}
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(encoded, m); err != nil {
		release()
		return nil, fmt.Errorf("%w request: it is no %s", mq.ErrInvalid, m.ProtoReflect().Descriptor().Name())
	}
	return release, nil
}

func readError(err error) error {
	switch {
	case err == nil, errors.Is(err, io.EOF):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%w request: it ends within a message", mq.ErrInvalid)
	}
	return fmt.Errorf("%w: %w", ErrBroken, err)
}

// Flush sends what has been written, for a call that is not about to end.
func (c *Call) Flush() { c.stream.Flush() }

// Write returns once the messages are queued. The last of them may wait for [Call.Flush] or [Call.End].
func (c *Call) Write(messages ...proto.Message) error {
	size := 0
	for _, m := range messages {
		size += prefixSize + proto.Size(m)
	}
	release, err := c.holdReply(size)
	if err != nil {
		return err
	}
	defer release()
	return withBuffer(size, func(buffer []byte) error {
		encoded, err := encode(buffer[:0], messages)
		if err != nil {
			return err
		}
		return c.put(encoded)
	})
}

// encode appends messages whose sizes have just been taken. The buffer has room for them.
func encode(encoded []byte, messages []proto.Message) (_ []byte, err error) {
	for _, m := range messages {
		start := len(encoded) + prefixSize
		if encoded, err = (proto.MarshalOptions{UseCachedSize: true}).MarshalAppend(encoded[:start], m); err != nil {
			return nil, err
		}
		encoded[start-prefixSize] = 0 // not compressed
		binary.BigEndian.PutUint32(encoded[start-4:], uint32(len(encoded)-start))
	}
	return encoded, nil
}

// put writes encoded messages. The budget watches those that count against it.
func (c *Call) put(encoded []byte) (err error) {
	c.beginAnswer()
	deadline := stallDeadline()
	write := func(chunk []byte) error { return c.stream.Write(chunk, deadline) }
	if len(encoded) > smallMessage {
		err = c.memory.move(c.memory.account.Replies(), encoded, write)
	} else {
		err = write(encoded)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrBroken, err)
	}
	return nil
}
