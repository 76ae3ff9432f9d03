package exactjson

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"unicode/utf8"
)

// maxDepth ends the inspection of a value that holds itself. encoding/json decodes no deeper.
const maxDepth = 10_000

// replaced is what encoding/json writes for a byte that is not UTF-8. It does not escape a real U+FFFD.
var replaced = []byte(`\ufffd`)

// Marshal is [json.Marshal], but fails where that would change or drop a part of the value.
func Marshal(value any) ([]byte, error) { return Append(nil, value) }

// Append is [Marshal] to the end of b. After an error it returns nil.
func Append(b []byte, value any) ([]byte, error) {
	v := reflect.ValueOf(value)
	if !v.IsValid() {
		return append(b, "null"...), nil
	}
	p := planFor(v.Type())
	if p.needsAddress && p.kind != reflect.Pointer {
		copied := reflect.New(p.typ)
		copied.Elem().Set(v)
		value, v = copied.Interface(), copied.Elem()
	}
	var err error
	all := appendQuickly(b, value, v, p)
	if all == nil {
		all, err = json.Marshal(value)
		all = append(b, all...)
	}
	if err != nil || p.mayDrop || bytes.Contains(all[len(b):], replaced) {
		if m := (inspection{failed: err != nil}).value(v, p.shape); m != nil {
			return nil, m
		}
	}
	if err != nil {
		return nil, err
	}
	return all, nil
}

// An inspection looks through a value for what encoding/json has changed, dropped or refused.
type inspection struct {
	// failed means that encoding/json gave an error, whose place is to be found.
	failed bool
	depth  int
}

func (in inspection) value(v reflect.Value, s *shape) *misfit {
	switch {
	case s.writesItself:
		return in.custom(v)
	case s.pointerWritesItself && v.CanAddr():
		return in.custom(v.Addr())
	case s.nilable() && v.IsNil():
		return nil
	case in.depth > maxDepth:
		return misfitf("it holds itself, or is nested more than %d deep; want a tree", maxDepth)
	}
	switch s.kind {
	case reflect.String:
		return checkText(v.String())
	case reflect.Float32, reflect.Float64:
		if f := v.Float(); math.IsNaN(f) || math.IsInf(f, 0) {
			return misfitf("it is %v; want a finite number", f)
		}
		return nil
	case reflect.Interface:
		return in.value(v.Elem(), planFor(v.Elem().Type()).shape)
	case reflect.Pointer:
		if s.elem.kind == reflect.Pointer || s.elem.kind == reflect.Interface { // these too can form a circle
			in.depth++
		}
		return in.value(v.Elem(), s.elem)
	}
	switch in.depth++; s.kind {
	case reflect.Struct:
		return in.fields(v, s)
	case reflect.Map:
		return in.entries(v, s)
	case reflect.Slice, reflect.Array:
		for i := 0; i < v.Len() && s.elem.kind != reflect.Uint8; i++ {
			if m := in.value(v.Index(i), s.elem); m != nil {
				return m.inElement(i)
			}
		}
	}
	if in.failed { // or else a tag had it left out
		return s.foreign()
	}
	return nil
}

// custom checks a value that writes itself.
func (in inspection) custom(v reflect.Value) *misfit {
	if !v.CanInterface() {
		return nil
	}
	if in.failed {
		if _, err := json.Marshal(v.Interface()); err != nil {
			return &misfit{cause: err}
		}
	}
	if _, own := reflect.TypeAssert[json.Marshaler](v); own {
		return nil
	}
	text, _ := v.Interface().(encoding.TextMarshaler).MarshalText() // it has worked before
	return checkText(string(text))
}

func checkText(text string) *misfit {
	if !utf8.ValidString(text) {
		return misfitf("it is %.*q; want text in UTF-8, or a []byte", maxShown, text)
	}
	return nil
}

// fields accepts that a zero value is left out, since that is what arrives.
func (in inspection) fields(v reflect.Value, s *shape) *misfit {
	switch {
	case !s.sealed || v.IsZero():
	case s.pointerWritesItself:
		return misfitf("only a pointer to %v can write itself as JSON; want *%[1]v", s.typ)
	default:
		return s.sealedMisfit("MarshalJSON")
	}
	for i := range s.fields {
		f := &s.fields[i]
		part, absent := v.FieldByIndexErr(f.index)
		if absent != nil {
			continue
		}
		if f.ambiguous && !part.IsZero() {
			return s.ambiguityMisfit().inField(f.name)
		}
		if m := in.value(part, f.shape); m != nil {
			return m.inField(f.name)
		}
	}
	return nil
}

func (in inspection) entries(v reflect.Value, s *shape) *misfit {
	if in.failed && !s.key.plainKey() && !s.key.typ.Implements(textMarshaler) {
		return s.keyMisfit("MarshalText")
	}
	for i := v.MapRange(); i.Next(); {
		var m *misfit
		if s.key.kind == reflect.String {
			m = checkText(i.Key().String())
		} else if s.key.writesItself {
			m = in.custom(i.Key())
		}
		if m == nil {
			m = in.value(i.Value(), s.elem)
		}
		if m != nil {
			return m.inField(fmt.Sprint(i.Key()))
		}
	}
	return nil
}
