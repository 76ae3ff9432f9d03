package exactjson

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	quick "github.com/segmentio/encoding/json"
)

// segmentio/encoding is about three times as fast as encoding/json, but not the same in every
// corner. It gets only the types and values on which the two agree, and its errors are never
// reported. All else is left to encoding/json.

// suitsQuick reports whether both libraries make the same of s, within the shapes that hold it.
func (s *shape) suitsQuick(within []*shape) bool {
	switch {
	case s.typ == timeType:
		return true
	case s.typ == durationType, s.typ == numberType, s.typ == rawType: // it has forms of its own for these
		return false
	case s.readsItself() || s.writesItself || s.pointerWritesItself:
		return s.readsItself() && s.writesItself && !s.nilable() && s.kind != reflect.Uint8
	case slices.Contains(within, s): // it bounds no recursion
		return false
	}
	switch within = append(within, s); s.kind {
	case reflect.Pointer:
		return s.elem.kind != reflect.Pointer && s.elem.suitsQuick(within)
	case reflect.Slice:
		return s.elem.suitsQuick(within)
	case reflect.Map:
		return s.key.typ == stringShape.typ && s.elem.suitsQuick(within)
	case reflect.Struct:
		return !s.intricate && !s.sealed && !slices.ContainsFunc(s.fields, func(f field) bool { return !f.suitsQuick(within) })
	}
	return s.scalar()
}

// usualSize is room for most payloads.
const usualSize = 256

// appendQuickly returns nil if the value is to be left to encoding/json.
func appendQuickly(b []byte, value any, v reflect.Value, p *plan) []byte {
	if !p.quick || !timesFit(v, p.shape) {
		return nil
	}
	b, err := quick.Append(slices.Grow(b, usualSize), value, quick.EscapeHTML|quick.SortMapKeys)
	if err != nil {
		return nil
	}
	return b
}

// RFC 3339 has the years from 0 to 9999.
var firstSecond, endSecond = time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC).Unix(), time.Date(10_000, 1, 1, 0, 0, 0, 0, time.UTC).Unix()

// timesFit reports whether RFC 3339 has a form for each time in a value.
func timesFit(v reflect.Value, s *shape) bool {
	switch {
	case s.typ == timeType:
		t, _ := reflect.TypeAssert[time.Time](v)
		_, offset := t.Zone()
		return max(offset, -offset) < 24*60*60 && uint64(t.Unix()+int64(offset)-firstSecond) < uint64(endSecond-firstSecond)
	case s.writesItself, s.elem != nil && s.elem.scalar(), s.nilable() && v.IsNil():
	case s.kind == reflect.Pointer:
		return timesFit(v.Elem(), s.elem)
	case s.kind == reflect.Struct:
		for i := range s.fields {
			if f := &s.fields[i]; !f.scalar() && !timesFit(v.FieldByIndex(f.index), f.shape) {
				return false
			}
		}
	case s.kind == reflect.Slice:
		for i := range v.Len() {
			if !timesFit(v.Index(i), s.elem) {
				return false
			}
		}
	case s.kind == reflect.Map:
		for i := v.MapRange(); i.Next(); {
			if !timesFit(i.Value(), s.elem) {
				return false
			}
		}
	}
	return true
}

// unmarshalQuickly fills a target that is zero, or else returns false and leaves it as it was.
func unmarshalQuickly(body []byte, into any, target reflect.Value, p *plan) bool {
	mayBeTooDeep := len(body) > maxDepth && bytes.Count(body, []byte{'['})+bytes.Count(body, []byte{'{'}) > maxDepth
	if !p.quick || mayBeTooDeep || !target.IsZero() {
		return false
	}
	if quick.Unmarshal(body, into) == nil && isUnicode(body) {
		if a := (audit{scanner: scanner{text: body}, unicode: true, quick: true}); a.value(p.elem) == nil {
			return true
		}
	}
	target.SetZero()
	return false
}

var errNotAlike = errors.New("the libraries may differ")

// readsAlike reports whether encoding/json is sure to make the same of a leaf that the other library has accepted.
func readsAlike(s *shape, raw []byte) bool {
	const neverOverflows = 18 // digits; beyond them, it may wrap around
	var err error
	switch {
	case s.typ == timeType: // it is lax about the separators
		err = new(time.Time).UnmarshalJSON(raw)
	case len(raw) <= neverOverflows || s.readsItself():
	case s.signed():
		_, err = strconv.ParseInt(string(raw), 10, 64)
	case s.unsigned():
		_, err = strconv.ParseUint(string(raw), 10, 64)
	}
	return err == nil
}

// foldsAlike reports whether both libraries find the same field for a key: they differ on letters beyond ASCII.
func foldsAlike(key []byte, s *shape, found int) bool {
	return found >= 0 && s.fields[found].name == string(key) || isASCII(key) && (found < 0 || isASCII([]byte(s.fields[found].name)))
}

func isASCII(text []byte) bool {
	return !slices.ContainsFunc(text, func(c byte) bool { return c >= utf8.RuneSelf })
}
