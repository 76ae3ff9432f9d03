package h2

import (
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

var (
	errCompression = http2.ConnectionError(http2.ErrCodeCompression)

	pseudoFields = []string{":method", ":scheme", ":authority", ":path"}
)

// A header is that of a request, or its trailers, while it is being decoded.
type header struct {
	stream uint32
	// last is set if it ends the request, and unfinished while more of it is to come.
	last, unfinished bool
	// size counts the fields as HPACK does. Those beyond [MaxHeaderBytes] are not kept.
	size      int
	fields    []Field
	malformed bool
}

func (h *header) tooLarge() bool { return h.size > MaxHeaderBytes }

// A headerReader decodes one header after another into the same memory. The framer's own would grow a new list of fields for each.
type headerReader struct {
	header
	decoder *hpack.Decoder
}

func (r *headerReader) init() {
	r.decoder = hpack.NewDecoder(defaultTableSize, r.add)
	r.decoder.SetMaxStringLength(MaxHeaderBytes)
}

func (r *headerReader) begin(f *http2.HeadersFrame) {
	r.header = header{stream: f.StreamID, last: f.StreamEnded(), fields: r.fields[:0]}
	r.decoder.SetEmitEnabled(true)
}

// A fragment is a frame with a part of a header. The framer sees to it that no other comes between them.
type fragment interface {
	HeaderBlockFragment() []byte
	HeadersEnded() bool
}

// decode fails if later headers could not be understood, or if one that is too large goes on.
func (r *headerReader) decode(f fragment) error {
	if r.tooLarge() {
		return errProtocol
	}
	r.unfinished = !f.HeadersEnded()
	if _, err := r.decoder.Write(f.HeaderBlockFragment()); err != nil || !r.unfinished && r.decoder.Close() != nil {
		return errCompression
	}
	return nil
}

func (r *headerReader) add(f Field) {
	if r.size += int(f.Size()); r.tooLarge() {
		r.decoder.SetEmitEnabled(false) // it still keeps its table
		return
	}
	r.malformed = r.malformed || !r.mayFollow(f.Name) || !httpguts.ValidHeaderFieldValue(f.Value)
	r.fields = append(r.fields, f)
}

// mayFollow reports whether a name is in lower case, or else that of a pseudo-field which comes once and before all others.
func (h *header) mayFollow(name string) bool {
	if !strings.HasPrefix(name, ":") {
		return httpguts.ValidHeaderFieldName(name) && strings.ToLower(name) == name
	}
	return slices.Contains(pseudoFields, name) && !slices.ContainsFunc(h.fields, func(f Field) bool { return f.Name == name || !f.IsPseudo() })
}
