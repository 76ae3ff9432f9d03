package pop

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/fxmq/fxmq/broker/internal/service"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/broker/mq/wake"
)

const (
	// tick is how often a member looks whether it is still needed, and asks again for leases that it lacks.
	tick = time.Second
	// Unused is how long a member outlasts its last poll, since a client does not say that it has
	// unsubscribed. Clients repeat their subscriptions every five minutes.
	Unused = 11 * time.Minute
	// drainTimeout is how long a recalled lease waits for the messages that are out under it.
	drainTimeout = 30 * time.Second
)

// Why a member ends, other than with the service.
var (
	errDismissed = errors.New("the client has said goodbye")
	errVanished  = errors.New("the client has gone silent, or no longer polls the topic")
	// errEnded has a call start a new member.
	errEnded = errors.New("the member has ended")
)

// A member acts for one subscription, in a session of its own that no connection's end closes.
type member struct {
	*Consumers
	key    driver.MemberKey
	client *client
	caller service.Caller
	quota  *service.Account
	// uncount gives back its place among the requests of the connection that began it.
	uncount func()

	// life ends with [member.Close], and ctx also with the service. Some time later, ended is closed.
	life, ctx context.Context
	end       context.CancelCauseFunc
	ended     chan struct{}

	proposals chan proposal
	// due has run look at the leases again, and rearranged tells the polls that it has changed them.
	due        chan struct{}
	rearranged wake.Signal
	// polling is held by the poll that claims.
	polling wake.Slots

	// These are run's own. Before notBefore the member takes no lease, and gives none back.
	view      driver.View
	notBefore time.Time
	waiting   bool

	// terms are zero until it has joined.
	terms      driver.Member
	used       time.Time
	shares     []*share
	deliveries map[*delivery]struct{}
	lastPoll   string
	pace       pace
	// unstored is the next commit, of whose messages so many are unhurried. committing is set while a goroutine makes commits.
	unstored   map[*share]*progress
	unhurried  int
	committing bool
}

// A proposal asks a member to join, or to join again on other terms.
type proposal struct {
	terms  driver.Member
	result chan error
}

func (cs *Consumers) newMember(c service.Caller, key driver.MemberKey) (_ *member, err error) {
	if cs.ctx.Err() != nil {
		return nil, mq.ErrClosed
	}
	m := &member{
		Consumers: cs, key: key, quota: cs.hidden.NewAccount(), ended: make(chan struct{}), proposals: make(chan proposal),
		due: make(chan struct{}, 1), polling: make(wake.Slots, 1), deliveries: map[*delivery]struct{}{},
	}
	if m.uncount, err = c.Admit(0); err != nil {
		return nil, err
	}
	m.life, m.end = context.WithCancelCause(context.Background())
	session, err := cs.service.Open(m)
	if err != nil {
		m.uncount()
		return nil, err
	}
	session.Describe(c.Client())
	m.caller, m.ctx = c.In(session), session.Context()
	return m, nil
}

// Context implements [service.Connection].
func (m *member) Context() context.Context { return m.life }

// Close implements [service.Connection].
func (m *member) Close(cause error) { m.end(cause) }

func (m *member) agree(ctx context.Context, terms driver.Member) error {
	p, proposals := proposal{terms, make(chan error, 1)}, m.proposals
	if m.life.Err() != nil {
		proposals = nil
	}
	select {
	case proposals <- p:
		return <-p.result
	case <-m.ended:
		return errEnded
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// run follows the group until the member ends.
func (m *member) run() {
	defer m.depart()
	views, ticks := make(chan driver.View), time.Tick(tick)
	for {
		select {
		case p := <-m.proposals:
			first := m.terms.Client == ""
			err := m.join(p.terms, first)
			if p.result <- err; first && err != nil {
				return
			} else if first {
				seen := m.view.Version
				m.caller.Go(func() { m.watch(p.terms, seen, views) })
			}
			continue
		case m.view = <-views:
			m.logWait()
		case <-m.due:
		case <-ticks:
			m.checkUse()
		case <-m.ctx.Done():
			return
		}
		if err := m.arrange(); err != nil && m.ctx.Err() == nil {
			m.logger.Debug("cannot take or hand over queues", "group", m.key.Group, "client", m.key.Client, "error", err)
		}
	}
}

// join returns with the leases that there are to be had, so that even a poll that does not wait finds them.
func (m *member) join(terms driver.Member, first bool) (err error) {
	if terms == m.terms {
		return nil
	}
	// Its client may still be at work on what the last leader gave it. While that lease stands, nobody gets any of its queue.
	if first && terms.Order != driver.Unordered && m.caller.Resume(terms) == nil {
		m.notBefore = m.started.Add(service.Grace)
	}
	if err := m.caller.Join(m.ctx, terms); err != nil {
		return err
	}
	m.mu.Lock()
	m.terms = terms
	m.mu.Unlock()
	if m.view, err = m.caller.Watch(m.ctx, terms, 0); err != nil {
		return err
	}
	m.logWait()
	return m.arrange()
}

// logWait tells when the member begins to wait for others to leave, and when that is over.
func (m *member) logWait() {
	if m.waiting != m.view.Shared {
		return
	}
	logger := m.logger.With("group", m.key.Group, "topic", m.key.Topic, "client", m.key.Client)
	if m.waiting = !m.view.Shared; m.waiting {
		logger.Warn("a gRPC consumer gets no messages while its group has members that need whole queues", "members", m.view.Clients)
	} else {
		logger.Info("a gRPC consumer no longer waits: the members that needed whole queues have left")
	}
}

func (m *member) watch(terms driver.Member, seen uint64, views chan<- driver.View) {
	for {
		view, err := m.caller.Watch(m.ctx, terms, seen)
		if err != nil { // such as after an operator has ended the subscription; the next poll joins anew
			m.Close(err)
			return
		}
		select {
		case views <- view:
			seen = view.Version
		case <-m.ctx.Done():
			return
		}
	}
}

// checkUse ends a member that nobody needs. What a vanished client was promised for a time stays hidden until then.
func (m *member) checkUse() {
	m.mu.Lock()
	silent, unused := m.client.calls == 0 && time.Since(m.client.heard) >= Silence, time.Since(m.used) >= Unused
	var orphans []*delivery
	if silent {
		orphans = m.takeAll(func(d *delivery) bool { return d.pushed })
	}
	if (silent || unused) && len(m.deliveries) == 0 {
		m.Close(errVanished) // under the lock, so that a poll either prevents this or sees it
		orphans = nil        // its leases end
	}
	m.mu.Unlock()
	m.takeBack(orphans)
}

// arrange takes one step towards holding the leases that the view gives the member.
func (m *member) arrange() error {
	if time.Now().Before(m.notBefore) {
		return nil
	}
	wanted := map[mq.TopicQueue]bool{}
	if m.view.Shared {
		for _, queue := range slices.Concat(m.view.Queues, m.view.Retries) {
			wanted[queue] = true
		}
	}
	if err := m.unlockRecalled(wanted); err != nil {
		return err
	}
	if len(wanted) == 0 {
		return nil
	}
	leases, err := m.caller.Lock(m.ctx, m.terms, slices.Collect(maps.Keys(wanted)))
	added := make([]*share, len(leases))
	for i, lease := range leases {
		added[i] = &share{lease: lease}
		m.declare(added[i]) // the other members may get nothing until it has spoken
	}
	if len(added) > 0 {
		m.mu.Lock()
		m.shares = slices.Concat(m.shares, added)
		m.mu.Unlock()
		m.rearranged.Fire()
	}
	return err
}

// unlockRecalled gives back the leases that are to end, once nothing is out under them. It takes the rest out of wanted.
func (m *member) unlockRecalled(wanted map[mq.TopicQueue]bool) error {
	recalled := map[mq.TopicQueue]uint64{}
	for _, lease := range m.view.Recalled {
		recalled[lease.TopicQueue] = lease.Epoch
	}
	var kept []*share
	m.mu.Lock()
	// Leases from before a restart have no share here, and would keep the queues from the others.
	freed := slices.DeleteFunc(slices.Clone(m.view.Recalled), func(lease driver.Lease) bool {
		return slices.ContainsFunc(m.shares, func(s *share) bool { return s.lease.TopicQueue == lease.TopicQueue })
	})
	for _, s := range m.shares {
		queue := s.lease.TopicQueue
		if s.isOpen() && (!wanted[queue] || recalled[queue] == s.lease.Epoch) {
			s.recalled = time.Now()
		}
		if s.fenced || !s.isOpen() && (len(s.held) == 0 || time.Since(s.recalled) >= drainTimeout) {
			freed = append(freed, s.lease)
		} else {
			kept = append(kept, s)
			delete(wanted, queue)
		}
	}
	m.mu.Unlock()
	if len(freed) == 0 {
		return nil
	}
	if err := m.caller.Unlock(m.ctx, m.terms, freed); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.shares, m.view.Recalled = kept, nil
	return nil
}

// depart leaves the group, unless the service is closing: then the member stays one, and can come back.
func (m *member) depart() {
	defer close(m.ended)
	defer m.remove(m)
	defer m.uncount()
	defer m.caller.Close()
	m.Close(errEnded)
	m.caller.Drain()
	m.mu.Lock()
	left := m.takeAll(func(*delivery) bool { return true })
	m.mu.Unlock()
	if m.terms.Client == "" || m.caller.Stopping() {
		return
	}
	var err error
	if errors.Is(context.Cause(m.life), errDismissed) {
		err = cmp.Or(m.postpone(left), m.caller.Leave(m.Consumers.ctx, m.terms))
	} else {
		err = m.caller.Drop(m.Consumers.ctx, m.terms)
	}
	if err != nil && !m.caller.Stopping() {
		m.logger.Warn("a gRPC consumer's departure was not stored", "group", m.key.Group, "client", m.key.Client, "error", err)
	}
}
