package native_test

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/fxmq/fxmq/broker/mq/wake"
	"github.com/fxmq/fxmq/listener"
)

// This file is the plain model of what a group owes while it is deployed. The deploy's lock guards all of it.

// A tracked message is what the model knows of one.
type tracked struct {
	topic, tag, key string
	sentAt          time.Time
	// It takes so long, fails at first, or is rejected at first.
	takes         time.Duration
	flaky, poison bool
	delayed       bool
	// queued is set if it was in its queue once it had been sent.
	queued bool
}

// An audience gets each message once: the clustering group, or one broadcasting instance.
type audience struct {
	// name is a broadcasting instance's, if it has one.
	name         string
	broadcasting bool
	// since has when a broadcasting instance first listened to each topic.
	since map[string]time.Time
	// deliveries has one for each message.
	deliveries []*delivery
	keys       map[[2]string]*keyState
}

// A delivery is how one message stands with one audience.
type delivery struct {
	calls, handled int
	// unwanted is set if there has been a moment at which it could be passed over, and excused if that was before it was handled.
	unwanted, excused bool
	// retried is set if it has failed in a concurrent listener, and so gone to the retry queue.
	retried bool
}

// A keyState has the member that works on a key, and the key's last message that was handled.
type keyState struct {
	busy   *member
	latest int
}

// A member is an instance's listener of one topic.
type member struct {
	listener.Of[int]
	*instance
	topic string
	// reads is set while it may pass messages over, and counts while its selector must be served.
	reads, counts bool
}

func (d *deploy) ordered() bool { return !slices.Contains(d.modes, "concurrent") }

func (d *deploy) newAudience(name string, broadcasting bool) *audience {
	d.mu.Lock()
	defer d.mu.Unlock()
	a := &audience{name: name, broadcasting: broadcasting, since: map[string]time.Time{}, keys: map[[2]string]*keyState{}}
	for range d.messages {
		a.deliveries = append(a.deliveries, &delivery{excused: broadcasting})
	}
	d.audiences = append(d.audiences, a)
	return a
}

// track adds a message that is about to be sent, and returns its number.
func (d *deploy) track(m *tracked) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.messages = append(d.messages, m)
	for _, a := range d.audiences {
		a.deliveries = append(a.deliveries, &delivery{excused: a.broadcasting && a.since[m.topic].IsZero()})
	}
	d.excuse(len(d.messages) - 1)
	return len(d.messages) - 1
}

// excuse follows each new message, and from the first each change to the members. A message may be
// passed over while some member reads its topic and none selects it. While none reads the topic, it must wait.
func (d *deploy) excuse(from int) {
	for _, a := range d.audiences {
		read, selected := map[string]bool{}, map[string]string{}
		for _, l := range d.members {
			if l.audience == a && l.counts {
				selected[l.topic] += l.tags
			}
			read[l.topic] = read[l.topic] || l.audience == a && l.reads
		}
		for n := from; n < len(d.messages); n++ {
			if m, got := d.messages[n], a.deliveries[n]; read[m.topic] && !strings.Contains(selected[m.topic], m.tag) {
				got.unwanted, got.excused = true, got.excused || got.handled == 0
			}
		}
	}
}

// alter changes the members.
func (d *deploy) alter(change func(*member)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, l := range d.members {
		change(l)
	}
	d.members = slices.DeleteFunc(d.members, func(l *member) bool { return !l.reads && !l.counts })
	d.excuse(0)
}

// checkArrival is for a message's first call. Later ones may be retries, which any member takes, or have been resent via another topic.
func (l *member) checkArrival(n int, m *tracked) {
	if m.topic != l.topic || !strings.Contains(l.tags, m.tag) {
		l.deploy.T.Errorf("message %d to %s:%s went to a member with %s:%s", n, m.topic, m.tag, l.topic, l.tags)
	}
	if m.queued && m.sentAt.Before(l.audience.since[m.topic]) {
		l.deploy.T.Errorf("message %d is older than the broadcasting instance that got it", n)
	}
}

func (l *member) OnMessage(_ context.Context, n int) error {
	d, a := l.deploy, l.audience
	d.mu.Lock()
	defer d.mu.Unlock()
	m, got := d.messages[n], a.deliveries[n]
	if got.calls++; got.calls == 1 {
		l.checkArrival(n, m)
	}
	if l.alive.Err() != nil { // until its connection has closed, this failure can still become a retry
		return io.EOF
	}
	key := a.keys[[2]string{m.topic, m.key}]
	if key == nil {
		key = new(keyState)
		a.keys[[2]string{m.topic, m.key}] = key
	}
	// A resent dead letter comes through the retry queue, beside its key.
	if inTurn := d.ordered() && (!m.poison || got.handled == 0); inTurn {
		if key.busy != nil && key.busy.alive.Err() == nil {
			d.T.Errorf("message %d overlaps another of key %s", n, m.key)
		}
		key.busy = l
		defer func() {
			if key.busy == l {
				key.busy = nil
			}
		}()
	}
	first := got.calls == 1
	d.mu.Unlock()
	survived := wake.After(l.alive, m.takes)
	d.mu.Lock()
	if !survived || m.flaky && first {
		got.retried = got.retried || l.mode == "concurrent"
		return io.EOF
	}
	if got.handled++; got.handled == 1 && d.ordered() && !m.delayed && !got.excused {
		if n < key.latest {
			d.T.Errorf("message %d came after %d, which has the same key", n, key.latest)
		}
		key.latest = n
	}
	if m.poison && got.handled == 1 {
		return listener.Reject(io.EOF)
	}
	return nil
}

// checkDeliveries is for an audience that has nothing left to do. It is told which messages are its dead letters.
func (d *deploy) checkDeliveries(a *audience, dead map[int]bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for n, m := range d.messages {
		got := a.deliveries[n]
		switch {
		case got.handled == 0 && !got.excused:
			d.T.Errorf("message %d to %s:%s was passed over by audience %q", n, m.topic, m.tag, a.name)
		case got.handled == 0 && got.retried && d.graceful:
			d.T.Errorf("the retry of message %d is stranded in audience %q", n, a.name)
		case got.handled > 1 && !m.poison && d.graceful:
			d.T.Errorf("message %d was repeated in audience %q", n, a.name)
		case got.handled == 1 && m.poison && !dead[n] && (d.graceful || !got.unwanted):
			d.T.Errorf("message %d was rejected by audience %q, never came again, and is no dead letter", n, a.name)
		}
	}
}
