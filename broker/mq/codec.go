package mq

import (
	"reflect"

	"google.golang.org/protobuf/proto"

	"github.com/fxmq/fxmq/broker/mq/exactjson"
)

// A Codec turns payloads into bodies and back. It never sees a []byte, a string, a nil or a [Message].
type Codec interface {
	Marshal(payload any) ([]byte, error)
	// Unmarshal gets a *T, whether the reader asked for a T or a *T.
	Unmarshal(body []byte, into any) error
}

// JSON is the [Codec] of an app that provides none, for all but protobuf messages. It is
// encoding/json, but fails where that would silently change a value. Its errors name the
// field and what would be accepted. Provide it to write protobuf messages as JSON too.
type JSON struct{}

// Marshal refuses text that is not UTF-8, and a struct whose data JSON cannot reach.
func (JSON) Marshal(payload any) ([]byte, error) { return exactjson.Marshal(payload) }

// Unmarshal ignores unknown fields. In an any, an integer beyond 2^53 becomes a
// json.Number, and every other number a float64. A protobuf message is read from
// either form, so that the instances of an app can change over one by one.
func (JSON) Unmarshal(body []byte, into any) error {
	if m, ok := into.(proto.Message); ok && isProtobuf(reflect.TypeOf(into)) && !reflect.ValueOf(into).IsNil() {
		return unmarshalProtobuf(body, m)
	}
	return exactjson.Unmarshal(body, into)
}
