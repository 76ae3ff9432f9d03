package template

// An orderedKey is blocked from its first asynchronous send that fails until
// that send's callback. The failures behind it do not prolong this, so that
// callbacks can send their messages again, in order.
type orderedKey struct {
	topic, key string
}

// A block is one such time. A flight has it if it blocks the key, or was doomed while the key was blocked.
type block struct {
	orderedKey
	// spared is set if the flight that blocked the key was stored after all.
	spared bool
}

// isBlocked reports whether f must be refused, lest it overtake a send that has failed.
func (p *pipeline) isBlocked(topic string, f *flight) bool {
	return len(p.blocks) > 0 && f.waiter == nil && p.blocks[orderedKey{topic, f.orderKey}] != nil
}

// blockKey has f block its key, unless another flight does.
func (p *pipeline) blockKey(topic string, f *flight) {
	if f.orderKey == "" {
		return
	}
	key := orderedKey{topic, f.orderKey}
	if f.block = p.blocks[key]; f.block == nil {
		f.block, f.blocksKey = &block{orderedKey: key}, true
		p.blocks[key] = f.block
	}
}

func (p *pipeline) unblock(b *block) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.blocks, b.orderedKey)
}

// doomFlights follows a failure, which leaves a gap before the flights that are
// under way. The broker will refuse them but not the next send, so their keys
// cannot stay open until it answers.
func (p *pipeline) doomFlights() {
	for b, f := range p.unanswered {
		if f.waiter == nil && !f.over && f.block == nil {
			p.blockKey(b.Topic, f)
		}
	}
}

// settleKey blocks or opens a key as an asynchronous flight ends. If the flight then blocks its key, its callback opens that.
// Not every broker refuses doomed flights, and where the first was spared, the rest stand for themselves.
func (p *pipeline) settleKey(topic string, f *flight, err error) {
	switch {
	case err == nil && f.blocksKey:
		f.blocksKey, f.block.spared = false, true
		delete(p.blocks, f.block.orderedKey)
	case err != nil && (f.block == nil || f.block.spared):
		p.blockKey(topic, f)
	}
}
