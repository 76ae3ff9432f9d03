package driver

import (
	"strings"

	"github.com/fxmq/fxmq/broker/mq/packed"
)

// Sends share a batch up to these limits, and a record of the log holds no more.
// They bound what a broker reads to get at one message, and let two batches share a small frame.
const (
	BatchMessages = 128
	BatchBytes    = 30 << 10
)

// A Batch is messages for one queue. Their sender packs them once, and they are
// sent, stored, replicated and shipped to listeners as these bytes. Each message is
//
//	properties | length of the body | body
//
// with the properties of [AppendProperties].
type Batch struct {
	Count int
	Bytes []byte
}

// BatchOf packs some messages.
func BatchOf(messages ...Message) (b Batch) {
	for i := range messages {
		b.Add(&messages[i])
	}
	return b
}

// Add appends a message.
func (b *Batch) Add(m *Message) {
	b.Count, b.Bytes = b.Count+1, packed.AppendText(AppendProperties(b.Bytes, m), m.Body)
}

// WithinBatch reports whether so many messages of so many bytes in all are within a batch's limits.
func WithinBatch(count, bytes int) bool { return count <= BatchMessages && bytes <= BatchBytes }

// Fits reports whether b is within the limits.
func (b Batch) Fits() bool { return WithinBatch(b.Count, len(b.Bytes)) }

// Append adds another batch's messages.
func (b *Batch) Append(more Batch) {
	b.Count, b.Bytes = b.Count+more.Count, append(b.Bytes, more.Bytes...)
}

// ReadBatch takes so many messages off a reader, and shares its memory.
func ReadBatch(r *packed.Reader, count int) Batch {
	all := r.Rest
	for i := 0; i < count && !r.Failed; i++ {
		if end := measure(r.Rest).end; end > 0 {
			r.Rest = r.Rest[end:]
		} else {
			r.Rest, r.Failed = "", true
		}
	}
	return Batch{count, packed.Memory(all[:len(all)-len(r.Rest)])}
}

// Pop takes the first message off b, which must be whole, and shares its memory.
func (b *Batch) Pop() (properties string, body []byte) {
	all := b.Bytes
	at := measure(packed.View(all))
	b.Count, b.Bytes = b.Count-1, all[at.end:]
	return packed.View(all[:at.properties]), all[at.body:at.end:at.end]
}

// Cut takes as many messages off b as stay within the limits, and at least one.
func (b *Batch) Cut() Batch {
	whole := *b
	if whole.Fits() {
		*b = Batch{}
		return whole
	}
	for b.Pop(); b.Count > 0 && whole.Count-b.Count < BatchMessages; {
		rest := *b
		if rest.Pop(); len(whole.Bytes)-len(rest.Bytes) > BatchBytes {
			break
		}
		*b = rest
	}
	return whole.Before(*b)
}

// Before returns the messages of b that precede rest, which is what is left of b after some were taken off.
func (b Batch) Before(rest Batch) Batch {
	return Batch{b.Count - rest.Count, b.Bytes[:len(b.Bytes)-len(rest.Bytes)]}
}

// MixesKeys reports whether the messages differ in their ordering keys.
func (b Batch) MixesKeys() bool {
	first := OrderKeyIn(packed.View(b.Bytes))
	for b.Count > 1 {
		if b.Pop(); OrderKeyIn(packed.View(b.Bytes)) != first {
			return true
		}
	}
	return false
}

// IDs returns copies of the messages' ids.
func (b Batch) IDs() (ids []string) {
	for b.Count > 0 {
		properties, _ := b.Pop()
		ids = append(ids, strings.Clone(IDIn(properties)))
	}
	return ids
}

// Messages unpacks the messages, which share b's memory.
func (b Batch) Messages() []Message {
	messages := make([]Message, b.Count)
	for i := range messages {
		properties, body := b.Pop()
		ReadProperties(&packed.Reader{Rest: properties}, &messages[i])
		messages[i].Body = body
	}
	return messages
}

// A Run is a stored message and those that follow it in its batch, at the next offsets and handles.
type Run struct {
	Parcel
	More Batch
}

// Next moves on to the following message, or returns false if there is none.
func (r *Run) Next() bool {
	if r.More.Count == 0 {
		return false
	}
	r.Offset, r.Handle = r.Offset+1, r.Handle+1
	r.Properties, r.Body = r.More.Pop()
	return true
}
