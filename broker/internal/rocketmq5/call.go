package rocketmq5

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/fxmq/fxmq/broker/internal/rocketmq5/h2"
	"github.com/fxmq/fxmq/broker/internal/rocketmq5/rpc"
	"github.com/fxmq/fxmq/broker/internal/rocketmq5/schema"
	"github.com/fxmq/fxmq/broker/internal/service"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// Path comes before each method's name.
const Path = "/apache.rocketmq.v2.MessagingService/"

// The kinds of request: one with messages, and any other.
var (
	withMessages = rpc.Limit{Bytes: driver.MaxBodySize + ordinary.Bytes, Send: true}
	ordinary     = rpc.Limit{Bytes: 256 << 10}
)

var (
	// errPending is how a method says that [call.replyLater] will follow. It must not use its call any more.
	errPending  = errors.New("the call is answered later")
	errPanicked = fmt.Errorf("%w: the call has panicked", rpc.ErrBroken)
)

// A call is a gRPC call, with who has made it. Its context also ends when the service begins to close.
type call struct {
	rpc.Call
	metadata
	conn   *conn
	server *Server
	caller service.Caller
	// working is set if it counts as the session's work.
	working bool
	// These give back its place in the quota, and the memory of its request and of inflated bodies.
	uncount, releaseRequest, releaseInflated func()
}

// metadata is what a call's header says in RocketMQ's own fields.
type metadata struct {
	clientID, language, date, authorization string
}

// A method answers a call, or returns why not. That is then told as a [schema.Failure].
// It starts on the goroutine that reads the connection, and must detach before it waits without the call's context.
type method func(*call) error

var methods = map[string]method{
	"QueryRoute":                      unary((*call).queryRoute),
	"QueryAssignment":                 unary((*call).queryAssignment),
	"Telemetry":                       (*call).telemetry,
	"Heartbeat":                       unary((*call).heartbeat),
	"NotifyClientTermination":         unary((*call).terminate),
	"SendMessage":                     withRequest(withMessages, (*call).send),
	"RecallMessage":                   unary((*call).recall),
	"EndTransaction":                  unary((*call).endTransaction),
	"ReceiveMessage":                  withRequest(ordinary, (*call).receive),
	"AckMessage":                      withRequest(ordinary, (*call).acknowledge),
	"ChangeInvisibleDuration":         unary((*call).changeInvisibility),
	"ForwardMessageToDeadLetterQueue": unary((*call).forwardToDeadLetters),
	"SyncLiteSubscription":            func(*call) error { return errLite },
}

// A request is a pointer to a message.
type request[M any] interface {
	*M
	proto.Message
}

// withRequest reads a call's one request, and has whatever follows thrown away.
func withRequest[M any, Request request[M]](limit rpc.Limit, answer func(*call, Request) error) method {
	return func(c *call) (err error) {
		r := Request(new(M))
		c.releaseRequest, err = c.Read(r, limit)
		switch c.CloseRead(); {
		case errors.Is(err, io.EOF):
			return fmt.Errorf("%w call: it has no request", mq.ErrInvalid)
		case err != nil:
			return err
		}
		return answer(c, r)
	}
}

// unary is for a method that returns its response, and may wait for it in any way.
func unary[M any, Request request[M], Response proto.Message](answer func(*call, Request) (Response, error)) method {
	return withRequest(ordinary, func(c *call, r Request) error {
		c.Detach()
		response, err := answer(c, r)
		if err != nil {
			return err
		}
		return c.reply(response)
	})
}

// reply frees the request first, since the client may be slow to read.
func (c *call) reply(response proto.Message) error {
	release(&c.releaseRequest, &c.releaseInflated)
	return c.Write(response)
}

// replyLater ends a pending call with what respond returns. It does not wait.
func (c *call) replyLater(respond func() proto.Message) {
	c.Resume(func() { c.run(func(c *call) error { return c.reply(respond()) }) })
}

// release calls those of the functions that are set, and clears them.
func release(holds ...*func()) {
	for _, hold := range holds {
		if *hold != nil {
			(*hold)()
			*hold = nil
		}
	}
}

// client returns the id by which the client's calls belong together.
func (c *call) client() (string, error) {
	if c.clientID == "" {
		return "", coded{schema.Code_CLIENT_ID_REQUIRED, errors.New("the call has no header x-mq-client-id")}
	}
	return c.clientID, nil
}

// open returns the handler of a new stream.
func (c *conn) open(stream *h2.Stream, header []h2.Field) func() {
	opened := &call{Call: rpc.NewCall(stream, header, c.memory), conn: c, server: c.server}
	for _, f := range header {
		switch f.Name {
		case "x-mq-client-id":
			opened.clientID = f.Value
		case "x-mq-language":
			opened.language = f.Value
		case "x-mq-date-time":
			opened.date = f.Value
		case "authorization":
			opened.authorization = f.Value
		}
	}
	return opened.serve
}

func (c *call) serve() {
	if !c.Begin() {
		return
	}
	name, ours := strings.CutPrefix(c.Path, Path)
	answer := methods[name]
	if !ours || answer == nil {
		c.End(rpc.Unimplemented, fmt.Sprintf("fxmq does not serve %.100q", c.Path))
		return
	}
	c.run(func(c *call) error {
		if err := c.admit(); err != nil {
			return err
		}
		return answer(c)
	})
}

func (c *call) admit() (err error) {
	session := c.conn.session
	if c.working = session.Begin(); !c.working {
		return mq.ErrClosed
	}
	if c.uncount, err = session.Admit(0); err != nil {
		return err
	}
	user, err := c.conn.authenticate(c.Context(), &c.metadata)
	if err != nil {
		return err
	}
	c.conn.describe(c.language)
	c.caller = session.As(user)
	return nil
}

// run ends the call after a step, unless that leaves it pending.
func (c *call) run(step method) {
	err := errPanicked
	defer func() {
		if !errors.Is(err, errPending) {
			c.finish(err)
		}
	}()
	err = step(c)
}

func (c *call) finish(err error) {
	release(&c.releaseRequest, &c.releaseInflated, &c.uncount)
	if c.working {
		c.conn.session.End()
	}
	if err != nil && !errors.Is(err, rpc.ErrBroken) && !c.conn.session.Stopping() {
		c.CloseRead() // or else a refused request would take the connection's window until it is answered
		err = c.Write(&schema.Failure{Status: statusOf(err)})
	}
	if err != nil {
		c.End(rpc.Unavailable, "the call was cut short")
	} else {
		c.End(rpc.OK, "")
	}
}
