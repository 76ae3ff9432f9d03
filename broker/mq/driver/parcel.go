package driver

import (
	"strings"
	"time"

	"github.com/fxmq/fxmq/broker/mq/packed"
)

// A Parcel is a stored message on its way to a consumer. Most handlers want only
// the body, so the rest stays as the log has it until the parcel is opened.
type Parcel struct {
	Origin *Origin
	Offset int64
	Handle Handle
	// StoredAt is in Unix microseconds.
	StoredAt int64
	// Properties are those of [AppendProperties].
	Properties string
	Body       []byte
}

// An Origin is what a parcel mostly has in common with the one before. They then share it.
type Origin struct {
	Topic     string
	Queue     Queue
	Retries   int
	LastError string
	// Instance is for [InstanceHeader].
	Instance string
	// Level is the delay level by which it has waited. Only a broker's own pulls tell it.
	Level int
}

// Clone returns a copy that shares no memory with o.
func (o *Origin) Clone() *Origin {
	queue := Queue{strings.Clone(o.Queue.Broker), o.Queue.ID}
	return &Origin{strings.Clone(o.Topic), queue, o.Retries, strings.Clone(o.LastError), strings.Clone(o.Instance), o.Level}
}

// Pack returns the parcel that holds m, and shares its body.
func Pack(m *Message) Parcel {
	return Parcel{
		Origin: &Origin{Topic: m.Topic, Queue: m.Queue, Retries: m.Retries, LastError: m.LastError},
		Offset: m.Offset, Handle: m.Handle, StoredAt: m.StoredAt.UnixMicro(),
		Properties: packed.View(AppendProperties(nil, m)), Body: m.Body,
	}
}

// Open returns the message. Whoever keeps its id or a header does not keep its body alive.
func (p Parcel) Open() (m Message) {
	p.Properties = strings.Clone(p.Properties)
	p.View(&m)
	return m
}

// View fills m, which then shares the parcel's memory. It reuses m's keys and headers.
func (p *Parcel) View(m *Message) {
	o := p.Origin
	if ReadProperties(&packed.Reader{Rest: p.Properties}, m); o.Instance != "" {
		if m.Headers == nil {
			m.Headers = map[string]string{}
		}
		m.Headers[InstanceHeader] = o.Instance
	}
	m.Topic, m.Queue, m.Retries, m.LastError = o.Topic, o.Queue, o.Retries, o.LastError
	m.Offset, m.Handle, m.StoredAt, m.Body = p.Offset, p.Handle, time.UnixMicro(p.StoredAt), p.Body
}

// Size is the number of bytes in the body and the packed properties.
func (p *Parcel) Size() int { return len(p.Properties) + len(p.Body) }

// ID returns the message's id, in the parcel's memory.
func (p *Parcel) ID() string { return IDIn(p.Properties) }

// OrderKey returns the message's ordering key, in the parcel's memory.
func (p *Parcel) OrderKey() string { return OrderKeyIn(p.Properties) }
