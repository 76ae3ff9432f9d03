package listener

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/listener/internal/dispatch"
	"github.com/fxmq/fxmq/listener/internal/membership"
)

// Config configures a [Registry]. A zero field has its default.
type Config struct {
	Payloads mq.Payloads
	// Instance is this app's lasting identity in broadcasting groups. Without
	// one, the broker forgets its progress there when it leaves.
	Instance string
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// A Registry runs listeners. Add them all, then start it; it starts only once.
type Registry struct {
	conn   mq.Conn
	config Config
	// client is one id for all topics, since stock clients know only a group's members.
	client string
	// instance is the app's name in broadcasting groups.
	instance string
	// budget is the memory that the listeners share.
	budget dispatch.Budget

	mu        sync.Mutex
	consumers []*consumer
	byName    map[string]*consumer
	// byGroup has an enabled consumer for each group, and for each group and topic.
	byGroup          map[[2]string]*consumer
	interceptors     []Interceptor
	started, stopped bool
	// early have joined ahead of the start.
	early, running []*consumer
}

// NewRegistry returns an empty registry that consumes through conn.
func NewRegistry(conn mq.Conn, config Config) *Registry {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	return &Registry{
		conn: conn, config: config, client: membership.NewClientID(), instance: cmp.Or(config.Instance, fmt.Sprintf("%016x", rand.Uint64())),
		byName: map[string]*consumer{}, byGroup: map[[2]string]*consumer{},
	}
}

// Use sets the interceptors, the outermost first. Call it before Start.
func (r *Registry) Use(interceptors ...Interceptor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.interceptors = slices.Clone(interceptors)
}

// Add registers a listener as its struct tag describes it.
func (r *Registry) Add(listener any) error {
	settings, err := Tags(listener)
	if err != nil {
		return err
	}
	return r.Subscribe(listener, settings)
}

// Subscribe registers a listener with these settings in the place of its tag.
// The error names every mistake, each with its place.
func (r *Registry) Subscribe(listener any, settings Settings) error {
	field, err := markerOf(listener)
	if err != nil {
		return err
	}
	c := &consumer{owner: fmt.Sprintf("%T", listener), invoker: invoker{conn: r.conn, payloads: r.config.Payloads}}
	var methodErr, rulesErr error
	c.handler, methodErr = reflect.Zero(field.Type).Interface().(marker).bind(listener)
	if err := c.payloads.CheckType(c.payload); err != nil {
		rulesErr = fmt.Errorf("%T: %w", listener, err)
	}
	c.spec, err = parse(settings, c.handler)
	if c.name == "" && err == nil {
		err = fmt.Errorf("%T: the listener has no name", listener)
	}
	c.logger = r.config.Logger.With("listener", c.name)

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.started {
		return fmt.Errorf("%T: the listeners have already started", listener)
	}
	if err == nil {
		err = r.checkClashes(c)
	}
	if err = errors.Join(methodErr, rulesErr, err); err != nil {
		return err
	}
	c.member = r.memberFor(c)
	c.prepare(&r.budget)
	r.consumers, r.byName[c.name] = append(r.consumers, c), c
	if c.enabled {
		r.byGroup[[2]string{c.group}], r.byGroup[[2]string{c.group, c.topic}] = c, c
	}
	return nil
}

func (r *Registry) memberFor(c *consumer) driver.Member {
	member := driver.Member{Group: mq.Group{Name: c.group}, Topic: c.topic, Client: r.client, Selector: c.selector, From: c.from}
	member.Order, member.Claims = memberOrders[c.mode], !c.broadcasting && c.allocate == nil
	if r.byGroup[[2]string{c.group, c.topic}] != nil { // a second member for the same topic
		member.Client = membership.NewClientID()
	}
	if c.broadcasting {
		member.Group.Instance, member.Transient = r.instance, r.config.Instance == ""
	}
	return member
}

// checkClashes returns the first reason that c cannot run beside the others.
func (r *Registry) checkClashes(c *consumer) error {
	clash := func(other *consumer, format string, args ...any) error {
		return fmt.Errorf("listeners %q (%s) and %q (%s) %s", other.name, other.owner, c.name, c.owner, fmt.Sprintf(format, args...))
	}
	if other := r.byName[c.name]; other != nil {
		return clash(other, "have the same name; give one the tag name")
	}
	if !c.enabled {
		return nil
	}
	const advice = "; give each a group of its own"
	if other := r.byGroup[[2]string{c.group}]; other != nil && other.broadcasting != c.broadcasting {
		return clash(other, "share group %q, but not its model"+advice, c.group)
	}
	switch other := r.byGroup[[2]string{c.group, c.topic}]; {
	case other == nil:
	case other.selector != c.selector:
		return clash(other, "share group %q on topic %q with the selectors %v and %v, so each would drop the other's messages"+advice,
			c.group, c.topic, other.selector, c.selector)
	case c.broadcasting:
		return clash(other, "broadcast in group %q on topic %q"+advice, c.group, c.topic)
	default:
		c.logger.Warn("two listeners share a group and a topic, so each message goes to only one of them", "other", other.name)
	}
	return nil
}
