// Package packed is the compact encoding that messages have in the log and
// between fxmq's client and server. A number is a varint, and a text is its
// length and its bytes. Since the log holds it, it cannot change.
// It serves fxmq's own packages; apps do not need it.
package packed

import (
	"encoding/binary"
	"math/bits"
	"unsafe"
)

// AppendText appends a text.
func AppendText[T string | []byte](b []byte, text T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

// AppendNumber appends a number, and is quicker than [binary.AppendUvarint] for a large one. It may write a few bytes beyond that.
func AppendNumber(b []byte, n uint64) []byte {
	if n < 1<<14 || n >= 1<<56 {
		return binary.AppendUvarint(b, n)
	}
	size := (bits.Len64(n) + 6) / 7
	n = n&0x000000000fffffff | n&0x00fffffff0000000<<4
	n = n&0x00003fff00003fff | n&0x0fffc0000fffc000<<2
	n = n&0x007f007f007f007f | n&0x3f803f803f803f80<<1
	return binary.LittleEndian.AppendUint64(b, n|0x0080808080808080>>(64-8*size))[:len(b)+size]
}

// View returns b as a string, which is valid only while b is unchanged.
func View(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// A Reader takes numbers and texts off a string, without copying. After a fault it returns zeros.
type Reader struct {
	Rest   string
	Failed bool
}

// Number reads a number.
func (r *Reader) Number() (n uint64) {
	s := r.Rest
	if s != "" && s[0] < 0x80 {
		r.Rest = s[1:]
		return uint64(s[0])
	}
	if len(s) >= 8 { // up to 56 bits come in one word, without a branch for each byte
		word := binary.LittleEndian.Uint64([]byte(s[:8]))
		if ends := ^word & 0x8080808080808080; ends != 0 {
			r.Rest = s[bits.TrailingZeros64(ends)/8+1:]
			word &= ends ^ (ends - 1)
			word = word&0x007f007f007f007f | word&0x7f007f007f007f00>>1
			word = word&0x00003fff00003fff | word&0x3fff00003fff0000>>2
			return word&0x000000000fffffff | word&0x0fffffff00000000>>4
		}
	}
	for i := 0; i < len(r.Rest) && i < binary.MaxVarintLen64; i++ {
		b := r.Rest[i]
		n |= uint64(b&0x7f) << (7 * i)
		if b < 0x80 {
			r.Rest = r.Rest[i+1:]
			return n
		}
	}
	r.Rest, r.Failed = "", true
	return 0
}

// Count reads a number that cannot exceed the bytes that are left.
func (r *Reader) Count() int {
	n := r.Number()
	if n > uint64(len(r.Rest)) {
		r.Rest, r.Failed = "", true
		return 0
	}
	return int(n)
}

// Text reads a text.
func (r *Reader) Text() string {
	rest := r.Rest
	if rest != "" && rest[0] < 0x80 && int(rest[0]) < len(rest) { // most are short
		end := 1 + int(rest[0])
		r.Rest = rest[end:]
		return rest[1:end]
	}
	n := r.Count()
	text := r.Rest[:n]
	r.Rest = r.Rest[n:]
	return text
}

// Bytes reads a text as its [Memory].
func (r *Reader) Bytes() []byte { return Memory(r.Text()) }

// Memory undoes [View]. Only if the text came from there may the result be changed.
func Memory(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

// The functions below walk a string by position, which is quicker than a [Reader].
// After a fault they return a position beyond the string's end, and keep doing so.

// CountAt returns the count or length at a position, and the next position.
func CountAt(s string, at int) (n, next int) {
	if at+1 < len(s) && s[at+1] < 0x80 || at < len(s) && s[at] < 0x80 {
		if s[at] < 0x80 {
			return int(s[at]), at + 1
		}
		return int(s[at]&0x7f) | int(s[at+1])<<7, at + 2
	}
	r := Reader{Rest: s[min(at, len(s)):]}
	if n = r.Count(); r.Failed {
		return 0, len(s) + 1
	}
	return n, len(s) - len(r.Rest)
}

// TextAt returns the text at a position, and the next position.
func TextAt(s string, at int) (text string, next int) {
	n, at := CountAt(s, at)
	if next = at + n; next > len(s) {
		return "", next
	}
	return s[at:next], next
}

// SkipText returns the position after the text at a position.
func SkipText(s string, at int) int {
	n, at := CountAt(s, at)
	return at + n
}

// SkipNumber returns the position after the number at a position.
func SkipNumber(s string, at int) int {
	if at+8 <= len(s) {
		if ends := ^binary.LittleEndian.Uint64([]byte(s[at:at+8])) & 0x8080808080808080; ends != 0 {
			return at + bits.TrailingZeros64(ends)/8 + 1
		}
	}
	for end := min(len(s), at+binary.MaxVarintLen64); at < end; at++ {
		if s[at] < 0x80 {
			return at + 1
		}
	}
	return len(s) + 1
}
