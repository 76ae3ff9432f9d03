package mq

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/go-playground/validator/v10"

	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/exactjson"
)

// Payloads encodes, decodes and validates payloads. Its zero value uses protobuf for a
// proto.Message and [JSON] for the rest, and checks structs against their validate tags.
// All its errors are [ErrPayload].
type Payloads struct {
	Codec Codec
	// Validator replaces the default one, for an app with rules of its own.
	Validator      *validator.Validate
	SkipValidation bool
}

var (
	errNilPayload = errors.New("it is nil; want a value, which may be an empty list or map")
	errMessage    = errors.New("a message is not a payload; want its Body")
)

// Encode returns the body for a payload, which must not be nil. A []byte is returned as it is.
func (p Payloads) Encode(payload any) ([]byte, error) { return p.EncodeIn(new([]byte), payload) }

// EncodeIn is [Payloads.Encode] for a caller that reuses memory. Text and the default JSON are appended to a buffer, and are valid until that is overwritten.
func (p Payloads) EncodeIn(buffer *[]byte, payload any) (body []byte, err error) {
	switch raw := payload.(type) {
	case []byte:
		return raw, nil
	case string:
		return extend(buffer, append(*buffer, raw...)), nil
	}
	defer asPayloadError(payload, &err)
	switch payload.(type) {
	case Message, *Message:
		return nil, errMessage
	}
	v := reflect.ValueOf(payload)
	if isNil(v) {
		return nil, errNilPayload
	}
	if err := p.validate(v); err != nil {
		return nil, err
	}
	if body, err = p.marshal(buffer, payload); err == nil && isNull(body, payload) {
		return nil, errNilPayload
	}
	return body, err
}

func (p Payloads) marshal(buffer *[]byte, payload any) ([]byte, error) {
	if p.Codec != nil {
		return p.Codec.Marshal(payload)
	}
	if m, ok := asProtobuf(payload); ok {
		return marshalProtobuf(m)
	}
	all, err := exactjson.Append(*buffer, payload)
	if err != nil {
		return nil, err
	}
	return extend(buffer, all), nil
}

// extend replaces a buffer by itself with more appended, and returns that part.
func extend(buffer *[]byte, all []byte) (added []byte) {
	added, *buffer = slices.Clip(all[len(*buffer):]), all
	return added
}

// Decode fills what into points to. A []byte shares its memory with body.
func (p Payloads) Decode(body []byte, into any) (err error) {
	switch raw := into.(type) {
	case *[]byte:
		*raw = body
		return nil
	case *string:
		*raw = string(body)
		return nil
	}
	defer asPayloadError(into, &err)
	switch into.(type) {
	case *Message, **Message:
		return errMessage
	}
	if isNull(body, into) {
		return errNilPayload
	}
	if err := p.codec().Unmarshal(body, innermost(into)); err != nil {
		return err
	}
	return p.validate(reflect.ValueOf(into))
}

// DecodeMessage is [Payloads.Decode] for m's body, except that a Message or a *Message gets m itself.
func (p Payloads) DecodeMessage(m *Message, into any) error {
	switch whole := into.(type) {
	case *Message:
		*whole = *m
	case **Message:
		*whole = m
	default:
		return p.Decode(m.Body, into)
	}
	return nil
}

// EncodeReply is [Payloads.Encode] for the answer to a request. A nil of any type is an empty body.
func (p Payloads) EncodeReply(reply any) ([]byte, error) {
	if isNil(reflect.ValueOf(reply)) {
		return nil, nil
	}
	return p.Encode(reply)
}

// DecodeReply is [Payloads.Decode] for the answer to a request. No answer fits only what can be nil or empty.
func (p Payloads) DecodeReply(body []byte, into any) error {
	if _, raw := into.(*[]byte); !raw && (len(body) == 0 || isNull(body, into)) {
		switch target := reflect.ValueOf(into).Elem(); target.Kind() {
		case reflect.Pointer, reflect.Interface, reflect.Slice, reflect.Map:
			target.SetZero()
			return nil
		}
	}
	err := p.Decode(body, into)
	if err != nil && len(body) == 0 {
		return fmt.Errorf("%w %T: the answer is nil; want a reply that can be nil, such as *%[2]T", ErrPayload, into)
	}
	return err
}

// CheckType returns an error if nothing can be decoded into a t, or if a validate
// tag in t, or in a type that t holds, names a rule that the validator does not have.
func (p Payloads) CheckType(t reflect.Type) (err error) {
	defer asPayloadError(t, &err)
	if !p.SkipValidation {
		p.parseRules(t, map[reflect.Type]bool{})
	}
	switch p.codec().(type) {
	case JSON, *JSON:
		if isProtobuf(t) {
			return checkProtobuf(t)
		}
		return exactjson.Check(t)
	}
	if t.Kind() == reflect.Chan || t.Kind() == reflect.Func {
		return errors.New("no codec can fill it; want a type that holds data")
	}
	return nil
}

func (p Payloads) codec() Codec {
	if p.Codec == nil {
		return JSON{}
	}
	return p.Codec
}

// dereference follows pointers. At a nil one, it returns a value that is not valid.
func dereference(v reflect.Value) reflect.Value {
	for v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	return v
}

// isNil looks through pointers.
func isNil(v reflect.Value) bool {
	v = dereference(v)
	return !v.IsValid() || (v.Kind() == reflect.Slice || v.Kind() == reflect.Map || v.Kind() == reflect.Interface) && v.IsNil()
}

// innermost follows a pointer to pointers down to the last, and makes those that are nil.
func innermost(into any) any {
	v := reflect.ValueOf(into)
	for v.Kind() == reflect.Pointer && v.Elem().Kind() == reflect.Pointer {
		if v = v.Elem(); v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		into = v.Interface()
	}
	return into
}

// isNull holds for every codec, since most that apps provide are JSON too.
// In a protobuf message, what looks like a leading space is a field's number.
func isNull(body []byte, payload any) bool {
	return string(bytes.TrimSpace(body)) == "null" && (body[0] == 'n' || payload == nil || !isProtobuf(reflect.TypeOf(payload)))
}

// asPayloadError, when deferred, turns an error or a panic into an ErrPayload that names
// a payload's type, or that type itself. The validator panics on a rule that it does not know.
func asPayloadError(payload any, err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%v", cause)
	}
	if *err == nil {
		return
	}
	t, given := payload.(reflect.Type)
	if !given {
		t = reflect.TypeOf(payload)
	}
	*err = fmt.Errorf("%w %s: %w", ErrPayload, driver.AppNames.Replace(fmt.Sprint(t)), *err)
}
