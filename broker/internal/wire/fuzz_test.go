package wire

import (
	"encoding/json"
	"net/netip"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/go-faster/jx"
	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/packed"
)

// Whatever decodes must encode to something that decodes alike, and nothing may panic.

func FuzzFrame(f *testing.F) {
	for _, inJSON := range []bool{true, false} {
		f.Add((&Frame{Code: CodePull, Opaque: -7, OneWay: true, JSON: inJSON, Remark: "é", Fields: Fields{"topic": "t"}, Body: []byte("body")}).Append(nil)[4:])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var frame, again Frame
		if frame.Parse(data) != nil || len(data) > maxHeaderSize/8 {
			return
		}
		require.NoError(t, again.Parse(frame.Append(nil)[4:]))
		require.Equal(t, frame.Fields.normalized(), again.Fields.normalized())
		frame.Version, frame.Language, frame.Fields = Version, LanguageGo, again.Fields
		require.Equal(t, frame, again)
	})
}

func FuzzJSONTextsAreThoseOfTheStandardLibrary(f *testing.F) {
	for _, text := range []string{``, `TAGS\u0001a\u0002`, `\"\\\/\n`, `\ud83d\ude00 é 😀`, `\ud83d alone`, `\ud83d\n`} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, escaped string) {
		var want string
		if !utf8.ValidString(escaped) || json.Unmarshal([]byte(`"`+escaped+`"`), &want) != nil {
			return
		}
		var frame Frame
		_, err := frame.parseJSON([]byte(` { "language": 9, "remark": null, "more": [{}], "extFields": {"none": null, "i": "` + escaped + `"}}`))
		require.NoError(t, err)
		require.Equal(t, Frame{JSON: true, Language: LanguageOther, Fields: Fields{"i": want}}, frame)

		var written struct{ ExtFields Fields }
		require.NoError(t, json.Unmarshal(frame.appendJSON(nil, 0), &written))
		require.Equal(t, frame.Fields, written.ExtFields)
	})
}

func TestAJSONHeaderIsOneObjectAndStaysTheLinks(t *testing.T) {
	var frame Frame
	for _, bad := range []string{`{"code":1}junk`, `{"code":1}{}`, `{"code":1}"`, `{"code":"1"}`, `{"opaque":4294967296}`, `[]`, ``} {
		_, err := frame.parseJSON([]byte(bad))
		require.Error(t, err, bad)
	}
	header := []byte(`{"code":1} `)
	_, err := frame.parseJSON(header)
	require.NoError(t, err)

	apps := jx.GetDecoder()
	apps.Reset(strings.NewReader(`"the app's own JSON"`))
	require.NoError(t, apps.Skip())
	require.Equal(t, `{"code":1} `, string(header))
}

func (f Fields) normalized() Fields {
	if len(f) == 0 {
		return nil
	}
	return f
}

func FuzzRecordsAndBatches(f *testing.F) {
	for _, host := range []string{"10.0.0.1:10911", "[::1]:1"} {
		record, err := (&Record{Topic: "t", Host: netip.MustParseAddrPort(host), Body: []byte("b"), Properties: Properties{"a": "b"}}).Append(nil)
		require.NoError(f, err)
		f.Add(record)
	}
	f.Add(BatchEntry{7, []byte("body"), "a\x01b"}.Append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		records, _ := ParseRecords(data)
		for _, r := range records {
			r.Properties.Fill(new(mq.Message), r.Flag)
			if encoded, err := r.Append(nil); err == nil {
				again, err := ParseRecords(encoded)
				require.NoError(t, err)
				require.Equal(t, []any{r.Topic, r.Offset, r.Handle, r.Body, r.Host}, []any{again[0].Topic, again[0].Offset, again[0].Handle, again[0].Body, again[0].Host})
			}
		}
		entries, _ := ParseBatch(data)
		for _, entry := range entries {
			again, err := ParseBatch(entry.Append(nil))
			require.NoError(t, err)
			require.Equal(t, []BatchEntry{entry}, again)
		}
		for _, sysFlag := range []int{compressed, compressed | codecLZ4, compressed | codecZstd} {
			plain, _ := Inflate(data, sysFlag)
			require.LessOrEqual(t, len(plain), driver.MaxBodySize)
		}
	})
}

func FuzzNative(f *testing.F) {
	m := mq.Message{ID: "id", Topic: "t", Keys: []string{"k"}, Headers: map[string]string{"a": "b"}, Body: []byte("body"), Offset: -1, BornAt: time.Now()}
	call, err := (&Call{Op: OpPull, Pull: &driver.PullRequest{Only: []int64{1}}, Blocks: driver.BlocksOf(m)}).Append(nil)
	require.NoError(f, err)
	f.Add(call)
	send := &driver.SendRequest{Batch: driver.BatchOf(m), Delay: driver.Delay{Until: time.Now()}, Checker: "c"}
	f.Add(AppendSend(AppendSend(nil, send), send))
	f.Add(AppendOutcome(nil, []driver.Receipt{{Handle: 7, Offset: -1, DueAt: 9}, {Handle: 8}}, nil, true))
	f.Add(AppendOutcome(nil, []driver.Receipt{{Handle: 7, Offset: 3}, {Handle: 8, Offset: 4}}, nil, true))
	f.Add(AppendOutcome(nil, nil, mq.Refused(mq.ErrBusy), false))
	f.Fuzz(func(t *testing.T, data []byte) {
		var call, again Call
		if call.Parse(data, 100) == nil {
			if encoded, err := call.Append(nil); err == nil {
				require.NoError(t, again.Parse(encoded, 100))
				require.Equal(t, call.Blocks.Messages(), again.Blocks.Messages())
			}
		}
		var bundle Bundle
		for i, err := 0, bundle.Parse(data); err == nil && i < len(bundle.Sends); i++ {
			var resent Bundle
			encoded := AppendSend(nil, &bundle.Sends[i])
			require.LessOrEqual(t, len(encoded), MaxSendSize(&bundle.Sends[i]))
			require.NoError(t, resent.Parse(encoded))
			require.Equal(t, bundle.Sends[i].Batch.Messages(), resent.Sends[0].Batch.Messages())
		}
		receipts, same := make([]driver.Receipt, 2), make([]driver.Receipt, 2)
		for _, runs := range []bool{false, true} {
			if ReadOutcome(&packed.Reader{Rest: string(data)}, receipts) != nil {
				break
			}
			require.NoError(t, ReadOutcome(&packed.Reader{Rest: string(AppendOutcome(nil, receipts, nil, runs))}, same))
			require.Equal(t, receipts, same)
		}
	})
}

func TestTheSignatureIsRocketMQs(t *testing.T) {
	f := Frame{Fields: Fields{"b": "2", "a": "1"}, Body: []byte("body")}
	f.Sign("key", "secret")
	// printf key12body | openssl dgst -sha1 -hmac secret -binary | base64
	require.Equal(t, "RO+2E9a0n4A4OVx5POCCEy+V7cw=", f.Fields[fieldSignature])
	require.True(t, f.SignedWith("secret"))
	f.Fields["SecurityToken"] = "which Go's client does not sign"
	require.True(t, f.SignedWith("secret"))
	f.Fields["a"] = "9"
	require.False(t, f.SignedWith("secret"))
}
