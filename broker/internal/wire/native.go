package wire

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"time"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/packed"
)

// An fxmq server shows what it is with [FieldNative] on a route. Its own client
// then uses these two request codes, which RocketMQ does not have. They carry
// what RocketMQ's requests cannot: numbered sends, lease epochs, finished ranges
// and the text of a failure.
const (
	// CodeCall has a [Call] as its body, and as its reply's.
	CodeCall = 29_000
	// CodeSendNumbered has a [Bundle] of sends; its reply has their outcomes.
	CodeSendNumbered = 29_001
	// Partial is the code of a reply that another follows. Only a call with Parts gets any, and at most MaxParts.
	Partial  = 29_002
	MaxParts = 64

	// FieldNative holds [NativeVersion].
	FieldNative   = "fxmq"
	NativeVersion = "1"
)

// Each end of a native link sends an [OpPing] at PingInterval, and closes the
// link after NativeIdle without a frame. A client trusts its leases for Trust
// after that, and a server keeps them for longer than both.
const (
	PingInterval = 2 * time.Second
	NativeIdle   = 6 * time.Second
	Trust        = 3 * time.Second
)

// An Op is one of [mq.Conn]'s methods, or one of the few others below.
type Op string

// The ops. Those from OpPing on are one-way.
const (
	// OpHello has, as its ID, a secret that a client uses on each of its links. It ends the earlier one.
	OpHello Op = "hello"
	// OpResume is OpJoin for a member that must still be one, and so still has its leases.
	OpResume Op = "resume"

	OpRoute          Op = "route"
	OpSendOnce       Op = "send-once"
	OpCanSend        Op = "can-send"
	OpIdentify       Op = "identify"
	OpCancel         Op = "cancel"
	OpEndTransaction Op = "end-transaction"
	OpNextCheck      Op = "next-check"
	OpPull           Op = "pull"
	OpBounds         Op = "bounds"
	OpOffsetAt       Op = "offset-at"
	OpJoin           Op = "join"
	OpLeave          Op = "leave"
	OpWatch          Op = "watch"
	OpLock           Op = "lock"
	OpUnlock         Op = "unlock"
	OpClaimMessages  Op = "claim-messages"
	OpCommit         Op = "commit"
	OpProgress       Op = "progress"
	OpSendBack       Op = "send-back"
	OpReply          Op = "reply"
	OpFind           Op = "find"
	OpTrace          Op = "trace"
	OpTransfer       Op = "transfer"

	OpPing Op = "ping"
	// OpAbandon ends the call whose opaque is in Offset.
	OpAbandon Op = "abandon"
	// OpClaim and OpRelease say that the client is, or is not, working on a transaction.
	OpClaim       Op = "claim"
	OpRelease     Op = "release"
	OpAwaitReply  Op = "await-reply"
	OpForgetReply Op = "forget-reply"
	// OpReplied goes from the server to the client.
	OpReplied Op = "replied"
)

// A Call holds an op's arguments or its results, in whichever fields it needs.
// It is encoded as a text with the JSON, the count of messages, and their [List].
type Call struct {
	Op Op `json:"op,omitzero"`
	// Name is a topic, a checker, a reply-to or a broker.
	Name    string        `json:"name,omitzero"`
	ID      string        `json:"id,omitzero"`
	Handle  mq.Handle     `json:"handle,omitzero"`
	Verdict Verdict       `json:"verdict,omitzero"`
	Offset  int64         `json:"offset,omitzero"`
	Seen    uint64        `json:"seen,omitzero"`
	Time    time.Time     `json:"time,omitzero"`
	Queue   mq.TopicQueue `json:"queue,omitzero"`
	Group   mq.Group      `json:"group,omitzero"`
	Bounds  mq.Range      `json:"bounds,omitzero"`
	// ReadOnly says of a route that the user may not send to it.
	ReadOnly bool `json:"readOnly,omitzero"`
	// Existing asks for a route without creating its topic.
	Existing bool `json:"existing,omitzero"`
	// MixesKeys is the broker's [driver.Sender.MixesKeys], with a route.
	MixesKeys bool `json:"mixesKeys,omitzero"`
	// FullKeys has, with a route, the [HashKey] of each ordering key whose sends the broker refuses for now.
	FullKeys []uint64 `json:"fullKeys,omitzero"`
	// Checked says that the verdict is a checker's; see [mq.Verdict.Plain].
	Checked bool `json:"checked,omitzero"`
	// Runs asks for a pull's answer in [List.Runs], and with a hello for receipts in runs.
	Runs bool `json:"runs,omitzero"`
	// Parts lets a pull that waits be answered in parts; see [driver.PullRequest.Part].
	Parts bool `json:"parts,omitzero"`

	Pull     *driver.PullRequest  `json:"pull,omitzero"`
	Member   *driver.Member       `json:"member,omitzero"`
	View     *driver.View         `json:"view,omitzero"`
	Claim    *driver.ClaimRequest `json:"claim,omitzero"`
	Claims   driver.Claims        `json:"claims,omitzero"`
	SendBack *driver.SendBack     `json:"sendBack,omitzero"`
	Reply    *driver.Reply        `json:"reply,omitzero"`
	Query    *mq.Query            `json:"query,omitzero"`

	// Sends are those of [OpSendOnce]. Its answer has how many were Stored, and the next one's Failure.
	Sends   []driver.SendRequest `json:"sends,omitzero"`
	Stored  int                  `json:"stored,omitzero"`
	Failure *Failure             `json:"failure,omitzero"`

	// Transfer is a request of package transfer, or its answer.
	Transfer json.RawMessage `json:"transfer,omitzero"`

	Route    []mq.Queue      `json:"route,omitzero"`
	Queues   []mq.TopicQueue `json:"queues,omitzero"`
	Leases   []driver.Lease  `json:"leases,omitzero"`
	Commits  []driver.Commit `json:"commits,omitzero"`
	Progress driver.Ranges   `json:"progress,omitzero"`
	Fates    Fates           `json:"fates,omitzero"`
	Blocks   driver.Blocks   `json:"-"`
}

// Pulled is the call as the answer to a pull.
func (c *Call) Pulled() driver.PullResult {
	return driver.PullResult{Blocks: c.Blocks, Next: c.Offset, Bounds: c.Bounds}
}

// HashKey stands for an ordering key, which may be long and another user's.
func HashKey(key string) uint64 {
	sum := sha256.Sum256([]byte(key))
	return binary.BigEndian.Uint64(sum[:])
}

// Append encodes the call.
func (c *Call) Append(b []byte) ([]byte, error) {
	b, err := c.AppendHead(b, c.Blocks.Count())
	list := List{Bytes: b}
	for m := range c.Blocks.Refs {
		list.Add(driver.Run{Parcel: m.Parcel()})
	}
	return list.Bytes, err
}

// AppendHead encodes the call up to its list of so many messages.
func (c *Call) AppendHead(b []byte, messages int) ([]byte, error) {
	head, err := json.Marshal(c)
	return packed.AppendNumber(packed.AppendText(b, head), uint64(messages)), err
}

// CallSize is about how much memory [Call.Parse] may take for a call without
// messages. Two bytes of JSON are enough for one more struct in a list.
func CallSize(body []byte) int { return len(body) + 32*bytes.Count(body, []byte{','}) }

// Parse decodes a call into memory of its own, with at most so many messages.
func (c *Call) Parse(body []byte, maxMessages int) error {
	in := packed.Reader{Rest: packed.View(body)}
	head, count := in.Bytes(), in.Count()
	if json.Unmarshal(head, c) != nil || count > maxMessages {
		return fmt.Errorf("%w call", ErrMalformed)
	}
	if c.Blocks = readList(&in, count); in.Failed {
		return fmt.Errorf("%w call", ErrMalformed)
	}
	return nil
}
