package exactjson

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
)

// An audit compares a body with the shape that encoding/json has decoded it into.
type audit struct {
	scanner
	// failed means that encoding/json gave an error. The audit then decodes each part alone, to find the place.
	failed bool
	// unicode means that no string needs checking.
	unicode bool
	// quick means that the quicker library has decoded it. Any misfit then only leaves the body to encoding/json.
	quick bool
}

var anyShape, stringShape = shapes{}.of(reflect.TypeFor[any]()), shapes{}.of(reflect.TypeFor[string]())

func (a *audit) value(s *shape) *misfit {
	first := a.peek()
	if first == 'n' {
		if a.take(); s.nilable() || s.readsJSON && s.typ != timeType {
			return nil
		}
		return misfitf("got null; want %s", s.accepted())
	}
	for s.kind == reflect.Pointer {
		s = s.elem
	}
	if a.failed && !s.sealed {
		if m := s.unreadable(); m != nil {
			return m
		}
	}
	switch {
	case s.readsItself():
	case first == '{' && s.kind == reflect.Struct:
		return a.fields(s)
	case first == '{' && s.kind == reflect.Map:
		return a.entries(s.key, s.elem)
	case first == '{' && s.kind == reflect.Interface:
		return a.entries(stringShape, anyShape)
	case first == '[' && (s.kind == reflect.Slice || s.kind == reflect.Array):
		return a.elements(s, s.elem)
	case first == '[' && s.kind == reflect.Interface:
		return a.elements(s, anyShape)
	}
	return a.leaf(s, a.take())
}

// leaf checks a value whose parts, if it has any, are not matched to a shape.
func (a *audit) leaf(s *shape, raw []byte) *misfit {
	if a.failed {
		if m := try(s, raw); m != nil {
			return m
		}
	}
	switch {
	case a.quick && !readsAlike(s, raw):
		return &misfit{cause: errNotAlike}
	case s.readsJSON:
	case raw[0] == '"' && !a.unicode && !isUnicode(raw):
		return notUnicode(raw)
	case s.float() && !s.readsText && !floatHolds(raw, s.typ.Bits()):
		return misfitf("got %s; want %s without rounding it, or a field of another type", show(raw, maxShown), s.accepted())
	}
	return nil
}

// try decodes one value alone.
func try(s *shape, raw []byte) *misfit {
	err := json.Unmarshal(raw, reflect.New(s.typ).Interface())
	switch got := show(raw, maxShown); {
	case err == nil, s.isAny() && isLongInteger(raw):
		return nil
	case s.isAny():
		return misfitf("got %s; want a number that a float64 can hold", got)
	case s.readsItself() && s.typ != timeType:
		return misfitf("got %s; want %s: %w", got, s.accepted(), err)
	default:
		return misfitf("got %s; want %s", got, s.accepted())
	}
}

func notUnicode(raw []byte) *misfit {
	return misfitf("got %s; want text in UTF-8, with no half of a surrogate pair", show(raw, maxShown))
}

func (a *audit) elements(list, elem *shape) *misfit {
	n := 0
	for a.at++; a.more(); n++ {
		if m := a.value(elem); m != nil {
			return m.inElement(n)
		}
	}
	if list.kind == reflect.Array && n != list.typ.Len() {
		return misfitf("got a list of %d; want %s", n, list.accepted())
	}
	return nil
}

// A span is where a value is in the body. The zero span is no value.
type span struct{ from, to int }

// repeat allows a key to come again only with the same value, since otherwise one of the two is lost.
func (a *audit) repeat(earlier, later span) *misfit {
	if earlier == (span{}) {
		return nil
	}
	if first, second := a.text[earlier.from:earlier.to], a.text[later.from:later.to]; !bytes.Equal(first, second) {
		return misfitf("got both %s and %s; want one value", show(first, maxShown), show(second, maxShown))
	}
	return nil
}

func (a *audit) fields(s *shape) *misfit {
	var room [16]span
	seen := slices.Grow(room[:0], len(s.fields))[:len(s.fields)]
	likely := 0
	for a.at++; a.more(); {
		if s.sealed {
			return s.unreadable()
		}
		i := likely // keys mostly come in the fields' order
		if i == len(s.fields) || !a.skipKey(s.fields[i].name) {
			key := unquote(a.take())
			if i = s.find(key); a.quick && !foldsAlike(key, s, i) {
				return &misfit{cause: errNotAlike}
			}
		}
		if i < 0 {
			a.take()
			continue
		}
		a.peek()
		f, from := &s.fields[i], a.at
		m := a.field(s, f)
		if m == nil {
			m = a.repeat(seen[i], span{from, a.at})
		}
		if m != nil {
			return m.inField(f.name)
		}
		seen[i], likely = span{from, a.at}, i+1
	}
	return nil
}

func (a *audit) field(of *shape, f *field) *misfit {
	if f.ambiguous || f.unreachable && a.failed {
		return of.unfillable(f)
	}
	switch {
	case a.peek() == 'n': // how Java writes a field that is not set
		a.take()
		return nil
	case !f.quoted:
		return a.value(f.shape)
	}
	raw := a.take()
	if !a.unicode && !isUnicode(raw) {
		return notUnicode(raw)
	}
	if raw[0] == '"' {
		inner := audit{scanner: scanner{text: unquote(raw)}, failed: a.failed}
		if json.Valid(inner.text) {
			return inner.value(f.shape)
		}
		if !a.failed { // such as "007", which encoding/json reads here but not as a number
			return nil
		}
	}
	return misfitf("got %s; want a string that holds %s", show(raw, maxShown), f.accepted())
}

func (a *audit) entries(key, elem *shape) *misfit {
	seen := map[any]span{}
	for a.at++; a.more(); {
		quoted := a.take()
		a.peek()
		from := a.at
		id, m := a.key(key, quoted)
		if m == nil {
			m = a.value(elem)
		}
		if m == nil {
			m = a.repeat(seen[id], span{from, a.at})
		}
		if m != nil {
			return m.inField(string(unquote(quoted)))
		}
		seen[id] = span{from, a.at}
	}
	return nil
}

// key returns what a map's key is decoded to. Two spellings may be one key, as "7" and "07" are.
func (a *audit) key(s *shape, quoted []byte) (any, *misfit) {
	if !a.unicode && !isUnicode(quoted) {
		return nil, notUnicode(quoted)
	}
	if s.kind == reflect.String && !s.readsText {
		return string(unquote(quoted)), nil
	}
	var id any
	var err error
	switch text := string(unquote(quoted)); {
	case s.readsText:
		key := reflect.New(s.typ)
		err = json.Unmarshal(quoted, key.Interface())
		id = key.Elem().Interface()
	case s.signed():
		id, err = strconv.ParseInt(text, 10, s.typ.Bits())
	default:
		id, err = strconv.ParseUint(text, 10, s.typ.Bits())
	}
	if err != nil {
		return nil, misfitf("got the key %s; want %s", show(quoted, maxShown), s.accepted())
	}
	return id, nil
}
