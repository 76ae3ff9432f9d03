package rocketmq5

import (
	"sync"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// A group of several sends has at most so many, and so many bytes.
const groupSends, groupBytes = 64, 256 << 10

// A gatherer collects the sends that have come together on a connection. Submitted one by one, the first
// few would get a flush of their own. Goroutines may share it.
type gatherer struct {
	mu   sync.Mutex
	open *sendGroup
}

// A sendGroup is sends of one user that share an entry of the log, and a write for their answers.
type sendGroup struct {
	sends []*pendingSend
	bytes int
}

// add has a send submitted, and then answered.
func (g *gatherer) add(p *pendingSend) {
	var bytes int
	for i := range p.requests {
		bytes += len(p.requests[i].Batch.Bytes)
	}
	var ready *sendGroup
	g.mu.Lock()
	if open := g.open; open == nil || len(open.sends) == groupSends || open.bytes+bytes > groupBytes || open.sends[0].caller != p.caller {
		ready, g.open = open, new(sendGroup)
	}
	g.open.sends, g.open.bytes = append(g.open.sends, p), g.open.bytes+bytes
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
	requests := make([]driver.SendRequest, 0, len(g.sends))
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
