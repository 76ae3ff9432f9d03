package mq

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"github.com/go-playground/validator/v10"
)

var defaultValidator = sync.OnceValue(func() *validator.Validate {
	return validator.New(validator.WithRequiredStructEnabled())
})

// parseRules makes the validator parse every struct's tags, which panics on a bad one.
func (p Payloads) parseRules(t reflect.Type, seen map[reflect.Type]bool) {
	if seen[t] {
		return
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		p.parseRules(t.Elem(), seen)
	case reflect.Struct:
		// Filtering out every field leaves only the parsing.
		_ = p.validator().StructFiltered(reflect.New(t).Interface(), func([]byte) bool { return true })
		for field := range t.Fields() {
			if (field.IsExported() || field.Anonymous) && field.Tag.Get("validate") != "-" {
				p.parseRules(field.Type, seen)
			}
		}
	}
}

// validate checks a struct, or each struct in a list.
func (p Payloads) validate(v reflect.Value) error {
	switch v = dereference(v); {
	case !v.IsValid():
		return errNilPayload
	case p.SkipValidation:
	case v.Kind() == reflect.Struct:
		rules := rules{exist: true, needAddress: true} // an app's validator may have any, also outside tags
		if p.Validator == nil {
			rules = rulesOf(v.Type())
		}
		if !rules.exist {
			return nil
		}
		if rules.needAddress && v.CanAddr() { // or else one copy spares the validator a copy of each field
			v = v.Addr()
		}
		err := p.validator().Struct(v.Interface())
		if broken, ok := errors.AsType[validator.ValidationErrors](err); ok {
			return brokenRules{broken}
		}
		if _, opaque := errors.AsType[*validator.InvalidValidationError](err); !opaque { // such as time.Time
			return err
		}
	case (v.Kind() == reflect.Slice || v.Kind() == reflect.Array) && isStruct(v.Type().Elem()):
		for i := range v.Len() {
			if err := p.validate(v.Index(i)); err != nil {
				return fmt.Errorf("element %d: %w", i, err)
			}
		}
	}
	return nil
}

// rules is what the default validator has to do with a struct type.
type rules struct {
	// exist is set if a value can hold a field with a validate tag.
	exist       bool
	needAddress bool
}

var knownRules sync.Map // of reflect.Type to rules

func rulesOf(t reflect.Type) rules {
	known, ok := knownRules.Load(t)
	if !ok {
		known = rules{reachesRule(t, map[reflect.Type]bool{}), callsMethod(t)}
		knownRules.Store(t, known)
	}
	return known.(rules)
}

// callsMethod reports whether a field within a value has the one rule that may call a method with a pointer receiver.
func callsMethod(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return callsMethod(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if strings.Contains(field.Tag.Get("validate"), "validateFn") || callsMethod(field.Type) {
				return true
			}
		}
	}
	return false
}

// reachesRule follows what the validator does without a tag: structs, pointers and interfaces, but not lists or maps.
func reachesRule(t reflect.Type, seen map[reflect.Type]bool) bool {
	if standsIn := t.Implements(reflect.TypeFor[validator.Valuer]()); standsIn || seen[t] {
		return standsIn
	}
	switch seen[t] = true; t.Kind() {
	case reflect.Pointer:
		return reachesRule(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if (field.IsExported() || field.Anonymous) && (field.Tag.Get("validate") != "" || reachesRule(field.Type, seen)) {
				return true
			}
		}
	}
	return t.Kind() == reflect.Interface
}

func isStruct(t reflect.Type) bool {
	return t.Kind() == reflect.Struct || t.Kind() == reflect.Pointer && isStruct(t.Elem())
}

func (p Payloads) validator() *validator.Validate {
	if p.Validator == nil {
		return defaultValidator()
	}
	return p.Validator
}

// brokenRules words the validator's errors as decoding errors are worded, and adds each rule's bound.
type brokenRules struct{ validator.ValidationErrors }

func (b brokenRules) Unwrap() error { return b.ValidationErrors }

func (b brokenRules) Error() string {
	texts := make([]string, len(b.ValidationErrors))
	for i, broken := range b.ValidationErrors {
		rule := broken.Tag()
		if broken.Param() != "" && !strings.Contains(rule, "=") {
			rule += "=" + broken.Param()
		}
		texts[i] = fmt.Sprintf("field %s: want a value that passes the rule %s", broken.Namespace(), rule)
	}
	return strings.Join(texts, "; ")
}
