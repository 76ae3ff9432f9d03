package native

import (
	"context"
	"fmt"

	"github.com/fxmq/fxmq/broker/internal/wire"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/wake"
)

var errCutOff = fmt.Errorf("%w, and may soon have a checker decide the transaction", mq.ErrUnreachable)

// A half is a transaction whose local step runs.
type half struct {
	id string
	// trusted ends when the client has been without a link for so long that the server may soon have it checked.
	trusted context.Context
}

// WhileUnchecked implements [mq.Conn].
func (c *Client) WhileUnchecked(ctx context.Context, handle mq.Handle) (context.Context, context.CancelFunc) {
	var trusted context.Context
	if c.update(func() { trusted = c.halves[handle].trusted }); trusted == nil {
		return context.WithCancel(ctx)
	}
	return wake.Either(ctx, trusted)
}

// EndTransaction implements [mq.Conn].
func (c *Client) EndTransaction(ctx context.Context, id string, handle mq.Handle, verdict mq.Verdict) (int64, error) {
	var generation uint64
	c.update(func() { generation = c.generation })
	plain, checked := verdict.Plain()
	out, err := c.call(ctx, &wire.Call{Op: wire.OpEndTransaction, ID: id, Handle: handle, Verdict: wire.Verdict(plain), Checked: checked})
	c.update(func() {
		if _, own := c.halves[handle]; own && checked { // its local step still runs
			return
		}
		// A new link may have claimed a transaction that is still open.
		if delete(c.halves, handle); c.link != nil && (err != nil || c.generation != generation) {
			c.link.Tell(&wire.Call{Op: wire.OpRelease, Handle: handle})
		}
	})
	if err != nil {
		return -1, err
	}
	return out.Offset, nil
}

// NextCheck implements [mq.Conn].
func (c *Client) NextCheck(ctx context.Context, checker string) (mq.Message, error) {
	out, err := c.call(ctx, &wire.Call{Op: wire.OpNextCheck, Name: checker})
	if err == nil && out.Blocks.Count() != 1 {
		err = fmt.Errorf("%w check", wire.ErrMalformed)
	}
	if err != nil {
		return mq.Message{}, err
	}
	return out.Blocks.Messages()[0], nil
}
