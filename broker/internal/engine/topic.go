package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/fxmq/fxmq/broker/internal/ledger"
	"github.com/fxmq/fxmq/broker/internal/propose"
	"github.com/fxmq/fxmq/broker/internal/recent"
	"github.com/fxmq/fxmq/broker/internal/record"
	"github.com/fxmq/fxmq/broker/internal/state"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// defaultQueues is the number of queues in a topic that is not configured.
const defaultQueues = 4

// topics creates and grows them, and lists their queues.
type topics struct {
	ledger *ledger.Ledger
	writer *propose.Writer
	logger *slog.Logger
	// configured has the numbers of queues that the options give.
	configured map[string]int
	knownOnly  bool
	routes     recent.Table[route]
}

// A route is what a send must know of its topic, without the state's lock.
type route struct {
	queues   []mq.Queue
	settings record.TopicSettings
}

// Route implements [driver.Sender].
func (t *topics) Route(ctx context.Context, topic string) ([]mq.Queue, error) {
	queues, err := t.ExistingRoute(topic)
	if !errors.Is(err, mq.ErrNotFound) {
		return queues, err
	}
	if err := cmp.Or(driver.CheckReadableTopic(topic), t.AdmitFirstUse(topic)); err != nil {
		return nil, err
	}
	err = t.decide(ctx, topic, func(v *ledger.View) (*record.Control, error) {
		if v.Topics[topic] != nil {
			return nil, nil
		}
		return planGrowth(v, &record.GrowTopic{Name: topic, Queues: t.FirstQueues(topic)})
	})
	if err != nil {
		return nil, err
	}
	return t.ExistingRoute(topic)
}

func planGrowth(v *ledger.View, c *record.GrowTopic) (*record.Control, error) {
	return &record.Control{Topic: c}, v.AdmitGrowth(c)
}

// FirstQueues is the number of queues that a topic gets on its first use.
func (t *topics) FirstQueues(topic string) int {
	if driver.IsDeadLetterTopic(topic) {
		return 1
	}
	return cmp.Or(t.configured[topic], defaultQueues)
}

// ExistingRoute lists an existing topic's queues.
func (t *topics) ExistingRoute(topic string) ([]mq.Queue, error) {
	r, err := t.routeOf(topic)
	if err != nil {
		return nil, err
	}
	return r.queues, nil
}

func (t *topics) routeOf(topic string) (r *route, err error) {
	if known := t.routes.Get(topic); known != nil {
		return known, nil
	}
	err = t.ledger.View(func(v *ledger.View) error {
		found, err := v.FindTopic(topic)
		if err == nil {
			r = &route{queueList(len(found.Queues)), found.Settings}
			t.routes.Put(topic, *r)
		}
		return err
	})
	return r, err
}

func queueList(n int) []mq.Queue {
	queues := make([]mq.Queue, n)
	for i := range queues {
		queues[i] = mq.Queue{Broker: record.BrokerName, ID: i}
	}
	return queues
}

// QueueCounts returns the number of queues of the named topics that exist, or of all.
func (t *topics) QueueCounts(names ...string) (counts map[string]int, err error) {
	counts = map[string]int{}
	err = t.ledger.View(func(v *ledger.View) error {
		if len(names) == 0 {
			names = slices.Collect(maps.Keys(v.Topics))
		}
		for _, name := range names {
			if found := v.Topics[name]; found != nil {
				counts[name] = len(found.Queues)
			}
		}
		return nil
	})
	return counts, err
}

// configureTopics gives the configured topics at least their number of queues.
func (t *topics) configureTopics(ctx context.Context) (err error) {
	for _, name := range slices.Sorted(maps.Keys(t.configured)) {
		var failure error
		if least := t.configured[name]; least > 0 {
			failure = t.Size(ctx, name, least, func(int) error { return nil })
		} else {
			_, failure = t.Route(ctx, name)
		}
		err = errors.Join(err, failure)
	}
	return err
}

// SetQueues creates a topic with this many queues, or grows it to that.
func (t *topics) SetQueues(ctx context.Context, name string, queues int) error {
	return t.Size(ctx, name, queues, func(have int) error {
		if have > queues {
			return fmt.Errorf("%w size for topic %q: it has %d queues, and cannot shrink to %d", mq.ErrInvalid, name, have, queues)
		}
		return nil
	})
}

// Size is SetQueues for a caller that has its own say on a topic that exists with so many queues.
func (t *topics) Size(ctx context.Context, name string, queues int, allow func(have int) error) error {
	if err := t.checkSize(name, queues); err != nil {
		return err
	}
	return t.decide(ctx, name, func(v *ledger.View) (*record.Control, error) {
		if old := v.Topics[name]; old != nil {
			if err := allow(len(old.Queues)); err != nil || len(old.Queues) >= queues {
				return nil, err
			}
			if v.Format < record.OrderFormat {
				c, err := planGrowth(v, &record.GrowTopic{Name: name, Queues: queues, CheckedAt: mq.Handle(v.Applied.Position)})
				return c, cmp.Or(checkReorder(v, name), err)
			}
		}
		return planGrowth(v, &record.GrowTopic{Name: name, Queues: queues})
	})
}

// checkSize also refuses a size below the configured one.
func (t *topics) checkSize(name string, queues int) error {
	switch configured := t.configured[name]; {
	case queues < 1:
		return fmt.Errorf("%w size for topic %.200q: it needs a queue", mq.ErrInvalid, name)
	case queues > state.MaxQueues:
		return fmt.Errorf("topic %.200q: %w: a broker has at most %d queues", name, mq.ErrLimit, state.MaxQueues)
	case queues < configured:
		return fmt.Errorf("%w size for topic %q: the configuration gives it at least %d queues; change it there", mq.ErrInvalid, name, configured)
	}
	return driver.CheckTopic(name)
}

// checkReorder fails if a topic has ordered messages still to deliver. With more queues their
// keys would move, and before [record.OrderFormat] later messages could overtake them.
func checkReorder(v *ledger.View, name string) error {
	t, floors, queues := v.Topics[name], v.Floors(), ledger.QueueSet{}
	serials, waits := map[state.Serial]bool{}, false
	for _, q := range t.Queues {
		serials[q.Serial], waits = true, waits || max(q.Min, floors[q]) < q.OrderedUntil
	}
	for _, tx := range v.Transactions {
		waits = waits || serials[tx.Ordered]
	}
	queues.Add(t.Queues...)
	err := v.EachTimer(func(timer ledger.Timer) bool {
		waits = waits || timer.Ordered() && queues.MayHave(timer)
		return !waits
	})
	if waits {
		return state.WouldReorder(name, t)
	}
	return err
}
