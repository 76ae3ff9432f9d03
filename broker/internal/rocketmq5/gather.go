package rocketmq5

import (
	"sync"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// maxGathered is how many messages make a group that waits for no others.
const maxGathered = 64

// A gatherer collects the sends that have come together on a connection. Submitted one by one, the first
// few would get a flush of their own. Goroutines may share it.
type gatherer struct {
	mu   sync.Mutex
	open *sendGroup
}

// A sendGroup is sends of one user that share an entry of the log, and a write for their answers.
type sendGroup struct {
	sends    []*pendingSend
	messages int
}

// add has a send submitted, and then answered.
func (g *gatherer) add(p *pendingSend) {
	var ready *sendGroup
	g.mu.Lock()
	if open := g.open; open == nil || open.messages >= maxGathered || open.sends[0].caller != p.caller {
		ready, g.open = open, new(sendGroup)
	}
	g.open.sends, g.open.messages = append(g.open.sends, p), g.open.messages+len(p.requests)
	g.mu.Unlock()
	ready.submit()
	p.Gather(g.submit)
}

func (g *gatherer) submit() {
	g.mu.Lock()
	ready := g.open
	g.open = nil
	g.mu.Unlock()
	ready.submit()
}

// submit does nothing for a nil group.
func (g *sendGroup) submit() {
	if g == nil {
		return
	}
	requests := make([]driver.SendRequest, 0, g.messages)
	for _, p := range g.sends {
		requests = append(requests, p.requests...)
	}
	taken := g.sends[0].caller.Send(requests, g)
	for _, p := range g.sends {
		if shortBatches.Put(p.memory); !taken {
			p.Resume(func() { p.finish(mq.ErrClosed) })
		}
	}
}

// Sent implements [service.SendWaiter].
func (g *sendGroup) Sent(receipts [][]driver.Receipt, errs []error) {
	g.sends[0].conn.link.Together(func() {
		for _, p := range g.sends {
			n := len(p.requests)
			p.sent(receipts[:n], errs[:n])
			receipts, errs = receipts[n:], errs[n:]
		}
	})
}
