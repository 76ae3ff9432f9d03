package driver

import (
	"encoding/binary"
	"time"

	"github.com/fxmq/fxmq/broker/mq/packed"
)

// bare ends the properties of a message without a tag, an ordering key, a reply-to, keys or headers.
const bare = "\x00\x00\x00\x00\x00"

// AppendProperties packs what a sender gives a message beside its topic and body.
// Since the log holds the result, its form cannot change:
//
//	id | born at, in Unix microseconds | tag | ordering key | reply-to |
//	count of keys | keys | count of headers | each header's name and value
func AppendProperties(b []byte, m *Message) []byte {
	b = packed.AppendNumber(packed.AppendText(b, m.ID), uint64(m.BornAt.UnixMicro()))
	if len(m.Tag)+len(m.OrderKey)+len(m.ReplyTo)+len(m.Keys)+len(m.Headers) == 0 {
		return append(b, bare...)
	}
	b = packed.AppendText(packed.AppendText(packed.AppendText(b, m.Tag), m.OrderKey), m.ReplyTo)
	b = binary.AppendUvarint(b, uint64(len(m.Keys)))
	for _, key := range m.Keys {
		b = packed.AppendText(b, key)
	}
	if b = binary.AppendUvarint(b, uint64(len(m.Headers))); len(m.Headers) == 0 {
		return b // even an empty map takes a while to range over
	}
	for name, value := range m.Headers {
		b = packed.AppendText(packed.AppendText(b, name), value)
	}
	return b
}

// ReadProperties reads all that [AppendProperties] wrote. It reuses m's keys and headers.
func ReadProperties(r *packed.Reader, m *Message) {
	ReadToHeaders(r, m)
	count := r.Count()
	if m.Headers != nil {
		clear(m.Headers)
	} else if count > 0 {
		m.Headers = make(map[string]string, count)
	}
	for range count {
		name := r.Text()
		m.Headers[name] = r.Text()
	}
}

// ReadToHeaders reads the properties before the headers. It reuses m's slice of keys.
func ReadToHeaders(r *packed.Reader, m *Message) {
	m.ID, m.BornAt = r.Text(), time.UnixMicro(int64(r.Number()))
	m.Tag, m.OrderKey, m.ReplyTo = r.Text(), r.Text(), r.Text()
	m.Keys = m.Keys[:0]
	for range r.Count() {
		m.Keys = append(m.Keys, r.Text())
	}
}

// bareID returns the id and the end of the most usual properties: a short id, a time of eight bytes, and bare.
// For any others it returns zeros.
func bareID(s string) (id string, end int) {
	const continues, eightBytes = 0x8080808080808080, 0x0080808080808080
	if s == "" {
		return "", 0
	}
	at := 1 + int(s[0])
	if end = at + 8 + len(bare); at > 0x80 || end > len(s) || s[at+8:end] != bare || binary.LittleEndian.Uint64([]byte(s[at:at+8]))&continues != eightBytes {
		return "", 0
	}
	return s[1:at], end
}

// propertiesEnd returns where the properties at the start of s end, which is beyond s if they are malformed.
func propertiesEnd(s string) (end int, hasHeaders bool) {
	if _, end := bareID(s); end > 0 {
		return end, false
	}
	at := packed.SkipNumber(s, packed.SkipText(s, 0))
	keys, at := packed.CountAt(s, packed.SkipText(s, packed.SkipText(s, packed.SkipText(s, at))))
	for range keys {
		at = packed.SkipText(s, at)
	}
	headers, at := packed.CountAt(s, at)
	for range 2 * headers {
		at = packed.SkipText(s, at)
	}
	return at, headers > 0
}

// A layout says where a packed message's properties end, and where its body lies.
type layout struct {
	properties, body, end int
}

// measure returns the layout of the message at the start of s, or zero if that is malformed.
func measure(s string) layout {
	properties, _ := propertiesEnd(s)
	size, body := packed.CountAt(s, properties)
	if body+size > len(s) {
		return layout{}
	}
	return layout{properties, body, body + size}
}

// A Head is the texts at the start of packed properties, in their memory.
type Head struct {
	ID, Tag, OrderKey, ReplyTo string
}

// Read fills h, and returns the position of the count of keys. That is beyond the properties if they are malformed.
func (h *Head) Read(properties string) (at int) {
	if id, end := bareID(properties); end > 0 {
		*h = Head{ID: id}
		return end - 2 // the counts of keys and of headers
	}
	h.ID, at = packed.TextAt(properties, 0)
	at = packed.SkipNumber(properties, at)
	h.Tag, at = packed.TextAt(properties, at)
	h.OrderKey, at = packed.TextAt(properties, at)
	h.ReplyTo, at = packed.TextAt(properties, at)
	return at
}

func headOf(properties string) (h Head) {
	h.Read(properties)
	return h
}

// IDIn returns the id in packed properties, in their memory.
func IDIn(properties string) string { return headOf(properties).ID }

// TagIn returns the tag in packed properties, in their memory.
func TagIn(properties string) string { return headOf(properties).Tag }

// OrderKeyIn returns the ordering key in packed properties, in their memory.
func OrderKeyIn(properties string) string { return headOf(properties).OrderKey }
