package exactjson

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"
)

// A field is a struct's field as JSON has it, perhaps from an embedded struct.
type field struct {
	*shape
	name  string
	index []int
	// tagged means that the name is from the json tag, and quoted that the tag has the option string.
	tagged, quoted bool
	// ambiguous fields share a name, so encoding/json ignores them all.
	ambiguous bool
	// unreachable fields are behind an embedded pointer that decoding cannot set.
	unreachable bool
}

// addFields follows encoding/json's rules: of the fields with one name, the
// least deeply embedded counts, and among those a tagged one.
func (all shapes) addFields(s *shape) {
	var candidates []field
	var unexported bool
	var collect func(t reflect.Type, outer field, within []reflect.Type)
	collect = func(t reflect.Type, outer field, within []reflect.Type) {
		for f := range t.Fields() {
			tag, inner := f.Tag.Get("json"), f.Type
			if inner.Kind() == reflect.Pointer && inner.Name() == "" {
				inner = inner.Elem()
			}
			embedded := f.Anonymous && inner.Kind() == reflect.Struct
			name, options := parseTag(tag)
			s.intricate = s.intricate || embedded && (inner != f.Type || name != "") || name == "" && tag != "" && tag[0] != ',' ||
				slices.ContainsFunc(options, func(option string) bool { return option != "omitempty" })
			next := field{
				name: name, tagged: name != "", index: slices.Concat(outer.index, f.Index),
				unreachable: outer.unreachable || !f.IsExported() && inner != f.Type,
			}
			switch {
			case tag == "-":
			case !f.IsExported() && !embedded:
				unexported = unexported || f.Name != "_" && f.Type.Size() > 0
			case embedded && !next.tagged:
				if !slices.Contains(within, inner) {
					collect(inner, next, append(within, inner))
				}
			default:
				if !next.tagged {
					next.name = f.Name
				}
				next.shape, next.quoted = all.of(f.Type), slices.Contains(options, "string") && all.of(inner).scalar()
				candidates = append(candidates, next)
			}
		}
	}
	collect(s.typ, field{}, []reflect.Type{s.typ})

	s.sealed, s.byName = unexported && len(candidates) == 0 && !isFieldlessMessage(s.typ), map[string]int{}
	for i, f := range candidates {
		s.intricate = s.intricate || slices.ContainsFunc(candidates[:i], func(other field) bool { return strings.EqualFold(other.name, f.name) })
		if slices.ContainsFunc(candidates, func(other field) bool { return other.hides(f) }) {
			continue
		}
		if twin, taken := s.byName[f.name]; taken {
			s.fields[twin].ambiguous, f.ambiguous = true, true
		}
		s.byName[f.name], s.fields = len(s.fields), append(s.fields, f)
	}
}

func (f field) hides(other field) bool {
	return f.name == other.name && (len(f.index) < len(other.index) || len(f.index) == len(other.index) && f.tagged && !other.tagged)
}

// parseTag returns no name for one that encoding/json does not accept.
func parseTag(tag string) (name string, options []string) {
	parts := strings.Split(tag, ",")
	if strings.ContainsFunc(parts[0], func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && (r < ' ' || r > '~' || strings.ContainsRune("\"'`\\", r))
	}) {
		return "", parts[1:]
	}
	return parts[0], parts[1:]
}

// find returns the number of the field that a key fills, or -1. An exact match
// comes before one in another letter case.
func (s *shape) find(key []byte) int {
	if i, ok := s.byName[string(key)]; ok {
		return i
	}
	for i := range s.fields {
		if bytes.EqualFold(key, []byte(s.fields[i].name)) {
			return i
		}
	}
	return -1
}

// isFieldlessMessage finds a protobuf message such as Empty, whose unexported fields hold no data.
func isFieldlessMessage(t reflect.Type) bool {
	m, ok := reflect.TypeAssert[proto.Message](reflect.New(t))
	return ok && m.ProtoReflect().Descriptor() != nil && m.ProtoReflect().Descriptor().Fields().Len() == 0
}
