package exactjson

import (
	"bytes"
	"encoding/json"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// A scanner steps through JSON that is known to be valid. It gives values and
// keys as they are written, which is what decoders hide.
type scanner struct {
	text []byte
	at   int
}

// peek returns the first byte of the next value, key or closing bracket.
func (s *scanner) peek() byte {
	for ; ; s.at++ {
		if c := s.text[s.at]; c > ' ' && c != ',' && c != ':' {
			return c
		}
	}
}

// more reports whether an object or a list goes on, and otherwise steps out of it.
func (s *scanner) more() bool {
	if c := s.peek(); c != '}' && c != ']' {
		return true
	}
	s.at++
	return false
}

// take steps over the next value or key, and returns it.
func (s *scanner) take() []byte {
	next := s.peek()
	for start, depth := s.at, 0; ; next = s.peek() {
		switch next {
		case '"':
			s.skipString()
		case '{', '[':
			depth, s.at = depth+1, s.at+1
		case '}', ']':
			depth, s.at = depth-1, s.at+1
		default:
			s.skipLiteral()
		}
		if depth == 0 {
			return s.text[start:s.at]
		}
	}
}

// skipKey steps over the next key if it is exactly a name, which needs no escapes. It follows [scanner.more].
func (s *scanner) skipKey(name string) bool {
	end := s.at + 1 + len(name)
	if end >= len(s.text) || s.text[end] != '"' || string(s.text[s.at+1:end]) != name {
		return false
	}
	s.at = end + 1
	return true
}

func (s *scanner) skipString() {
	for escaped := true; escaped; {
		s.at += 1 + bytes.IndexByte(s.text[s.at+1:], '"')
		escaped = false
		for i := s.at - 1; s.text[i] == '\\'; i-- {
			escaped = !escaped
		}
	}
	s.at++
}

func (s *scanner) skipLiteral() {
	for ; s.at < len(s.text); s.at++ {
		if c := s.text[s.at]; c <= ' ' || c == ',' || c == '}' || c == ']' {
			return
		}
	}
}

// unquote returns the text of a JSON string.
func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	var text string
	_ = json.Unmarshal(quoted, &text) // it is valid
	return []byte(text)
}

// isUnicode reports whether JSON is UTF-8, and escapes no half of a surrogate pair.
func isUnicode(text []byte) bool {
	if !utf8.Valid(text) {
		return false
	}
	for {
		_, escape, found := bytes.Cut(text, []byte{'\\'})
		if !found {
			return true
		}
		if text = escape[1:]; escape[0] != 'u' || text[0]|0x20 != 'd' || !utf16.IsSurrogate(hexRune(text)) {
			continue
		}
		low, paired := bytes.CutPrefix(text[4:], []byte(`\u`))
		if !paired || utf16.DecodeRune(hexRune(text), hexRune(low)) == utf8.RuneError {
			return false
		}
		text = low
	}
}

func hexRune(digits []byte) rune {
	code, _ := strconv.ParseUint(string(digits[:4]), 16, 16)
	return rune(code)
}
