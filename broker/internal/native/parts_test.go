package native_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fxmq/fxmq/broker/internal/wire"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// A partedPull waits on the first queue, and takes parts.
type partedPull struct {
	parts, last journal
	ended       chan error
}

func (r *rig) pullInParts(ctx context.Context, c *client, messages, bytes int) *partedPull {
	p := &partedPull{ended: make(chan error, 1)}
	next := int64(0)
	note := func(j *journal, result driver.PullResult) {
		for _, m := range result.Blocks.Messages() {
			j.add(string(m.Body))
		}
		if next += int64(result.Blocks.Count()); next != result.Next {
			r.T.Errorf("the answers have %d messages, and reach offset %d", next, result.Next)
		}
	}
	go func() {
		result, err := c.Pull(ctx, driver.PullRequest{
			TopicQueue: mq.TopicQueue{Topic: "orders"}, Wait: true, MaxMessages: messages, MaxBytes: bytes,
			Part: func(part driver.PullResult) { note(&p.parts, part) },
		})
		if err == nil {
			note(&p.last, result)
		}
		p.ended <- err
	}()
	synctest.Wait()
	return p
}

// trickle sends one message at a time to the first queue.
func (r *rig) trickle(bodies ...string) {
	for _, body := range bodies {
		r.send(0, body)
		time.Sleep(time.Second)
	}
}

func TestAPullInPartsEndsAtItsFirstLimit(t *testing.T) {
	var numbers []string
	for i := range wire.MaxParts + 1 {
		numbers = append(numbers, strconv.Itoa(i))
	}
	kibibyte := strings.Repeat("x", 1<<10)
	for name, c := range map[string]struct {
		messages, bytes int
		bodies          []string
	}{
		"of messages":      {3, 1 << 20, numbers[:3]},
		"of bytes":         {100, 3 << 10, []string{kibibyte, kibibyte, kibibyte}},
		"of parts":         {100, 1 << 20, numbers},
		"of a part's size": {100, 1 << 20, []string{"small", strings.Repeat("x", wire.SmallFrame)}},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				p, last := r.pullInParts(r.Context(), r.connect(), c.messages, c.bytes), len(c.bodies)-1
				r.trickle(c.bodies[:last]...)
				r.Equal(c.bodies[:last], p.parts.got())
				r.Empty(p.ended)

				r.trickle(c.bodies[last], "too late")
				r.NoError(<-p.ended)
				r.Equal(c.bodies[:last], p.parts.got())
				r.Equal(c.bodies[last:], p.last.got())
			})
		})
	}
}

func TestAPullGoesOnAfterItsLastPartOnTheNextLink(t *testing.T) {
	withRig(t, func(r *rig) {
		c := r.connect()
		p := r.pullInParts(r.Context(), c, 4, 1<<20)
		r.trickle("a", "b")
		c.cut(time.Second / 2)
		r.trickle("c", "d", "too late")
		r.NoError(<-p.ended)
		r.Equal([]string{"a", "b", "c"}, p.parts.got())
		r.Equal([]string{"d"}, p.last.got())
	})
}

func TestAPullThatHasEndedGetsNoFurtherPart(t *testing.T) {
	withRig(t, func(r *rig) {
		c := r.connect()
		ctx, cancel := context.WithCancel(r.Context())
		p := r.pullInParts(ctx, c, 100, 1<<20)
		r.trickle("a")
		c.before(wire.OpAbandon, func() { r.send(0, "crossing"); time.Sleep(time.Millisecond) })
		cancel()
		r.ErrorIs(<-p.ended, context.Canceled)
		r.trickle("b", "c")
		r.Equal([]string{"a"}, p.parts.got())
		r.Equal(1, c.links)
	})
}

func TestAListenerThatKeepsUpMakesNoRequestForEachMessage(t *testing.T) {
	withRig(t, func(r *rig) {
		c := r.connect()
		heard := r.listen(c, new(recorder), "clustering")
		r.trickle("a", "b")
		c.before(wire.OpPull, func() { r.T.Error("it has pulled again") })
		r.trickle("c", "d", "e")
		c.calm()
		r.Equal([]string{"a", "b", "c", "d", "e"}, heard.got())
	})
}
