package template

import (
	"sync"

	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

// While the broker is busy with earlier sends, later ones gather in an open batch
// for each queue. A batch is sealed, and goes to the broker, when it is full or
// the Conn is about to write. So no send waits for the sake of a batch.

// maxOpenMemory bounds what sends to many queues take while they gather.
const maxOpenMemory = 16 << 20

// hurryAfter sends have gathered, their sender has the Conn hurry. Making them takes about as long as a quick flush.
const hurryAfter = 320

// fewOpenBatches could all be full, and still leave room for others.
const fewOpenBatches = 64

// An openBatch takes further sends.
type openBatch struct {
	*batch
	request   driver.SendRequest
	gathering driver.Gathering
	// slot is its place in its topic, and listed its index among all.
	slot   **openBatch
	listed int
}

var spareOpenBatches = sync.Pool{New: func() any { return new(openBatch) }}

// openBatches are those of all topics.
type openBatches struct {
	all []*openBatch
	// memory is what their bytes take, used or not.
	memory int
	// gathered counts the sends that have come since the Conn called sealLater, or was hurried.
	gathered int
	// asked is set while the Conn is yet to call sealLater.
	asked     bool
	sealLater func()
}

// makeWay seals what a call must neither join nor overtake, and reports whether the call is to wait in a batch.
func (p *pipeline) makeWay(c *call) (waits bool) {
	t, r := c.topic, &c.request
	if len(t.open) != c.queues || t.open[c.nth] != nil && t.open[c.nth].request.Queue != r.Queue { // so its keys have moved
		p.sealAll()
		t.open = make([]*openBatch, c.queues)
	}
	waits = p.messages > 0 && r.Delay.IsZero() && r.Checker == "" && len(r.Batch.Bytes) <= driver.BatchBytes/2 && r.Batch.Count < driver.BatchMessages
	switch open := t.open[c.nth]; {
	case open == nil:
		if p.open.memory > maxOpenMemory {
			p.sealAll()
		}
	case !waits || open.request.Pinned != r.Pinned || !open.gathering.Admits(c.part(), p.conn):
		p.seal(open)
	}
	return waits
}

func (c *call) part() driver.Part {
	return driver.Part{Batch: c.request.Batch, Tag: c.model().Tag, OrderKey: c.model().OrderKey}
}

// gather adds a call, for which way has been made, to its queue's open batch.
func (p *pipeline) gather(f *flight, c *call) {
	slot := &c.topic.open[c.nth]
	if open := *slot; open != nil {
		open.add(f)
	} else {
		open = spareOpenBatches.Get().(*openBatch)
		open.request.TopicQueue, open.request.Pinned = c.request.TopicQueue, c.request.Pinned
		open.batch, open.slot, open.listed = p.newBatch(c.destination(), f), slot, len(p.open.all)
		*slot, p.open.all = open, append(p.open.all, open)
		p.open.memory += cap(open.request.Batch.Bytes)
	}
	open := *slot
	open.gathering.Add(c.part())
	if p.open.gathered++; p.window.fills(p.messages+1) || p.open.gathered >= hurryAfter {
		p.open.gathered, c.hurries = 0, true
	}
	before := cap(open.request.Batch.Bytes)
	open.request.Batch.Append(c.request.Batch)
	if p.open.memory += cap(open.request.Batch.Bytes) - before; !p.open.asked {
		p.open.asked = true
		p.conn.Soon(p.open.sealLater)
	}
}

func (p *pipeline) seal(open *openBatch) {
	all := p.open.all
	last := all[len(all)-1]
	all[open.listed], last.listed = last, open.listed
	*open.slot, p.open.all = nil, all[:len(all)-1]
	if p.transmit(open.batch, &open.request) != nil {
		p.transmitEach(open)
		open.recycle()
	}
	spare := open.request.Batch.Bytes
	if p.open.memory -= cap(spare); len(all) > fewOpenBatches && len(spare) < cap(spare)/8 {
		spare = nil // it would crowd out others
	}
	*open = openBatch{request: driver.SendRequest{Batch: driver.Batch{Bytes: spare[:0]}}}
	spareOpenBatches.Put(open)
}

// transmitEach follows the Conn's refusal of a batch, which may be for the sake of just one of its sends.
func (p *pipeline) transmitEach(open *openBatch) {
	request, rest := open.request, open.request.Batch.Bytes
	for i := range open.flights {
		f := &open.flights[i]
		request.Batch, rest = driver.Batch{Count: f.messages(), Bytes: rest[:f.size]}, rest[f.size:]
		b, err := p.newBatch(open.destination, f), mq.ErrOutOfOrder
		if !p.isBlocked(open.Topic, f) {
			err = p.transmit(b, &request)
		}
		if err != nil {
			p.conclude(b, nil, mq.Refused(err))
			b.recycleIfEmpty()
		}
	}
}

func (p *pipeline) sealAll() {
	for len(p.open.all) > 0 {
		p.seal(p.open.all[0])
	}
}

func (p *pipeline) sealWhenAsked() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open.asked, p.open.gathered = false, 0
	p.sealAll()
	p.admitNext()
	p.checkDrained()
}
