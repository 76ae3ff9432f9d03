package wire

// openCalls are the requests that wait for a reply, each in the slot that its opaque gives it.
type openCalls struct {
	slots []openCall // a power of two of them, at most half of which are taken
	count int
	last  int32
}

type openCall struct {
	opaque int32
	caller Caller
}

func (c *openCalls) slot(opaque int32) *openCall { return &c.slots[int(opaque)&(len(c.slots)-1)] }

// add returns an opaque that no open call has, and keeps the caller, if there is one.
func (c *openCalls) add(caller Caller) (opaque int32) {
	if 2*c.count >= len(c.slots) {
		c.grow()
	}
	for c.last++; c.slot(c.last).caller != nil; { // a long poll can wait for days
		c.last++
	}
	if caller != nil {
		*c.slot(c.last), c.count = openCall{c.last, caller}, c.count+1
	}
	return c.last
}

func (c *openCalls) grow() {
	old := c.slots
	c.slots = make([]openCall, max(8, 2*len(old)))
	for _, call := range old {
		if call.caller != nil {
			*c.slot(call.opaque) = call
		}
	}
}

// find returns nil unless the call is open.
func (c *openCalls) find(opaque int32) Caller {
	if c.count == 0 || c.slot(opaque).opaque != opaque {
		return nil
	}
	return c.slot(opaque).caller
}

// remove returns what find did.
func (c *openCalls) remove(opaque int32) Caller {
	caller := c.find(opaque)
	if caller != nil {
		*c.slot(opaque), c.count = openCall{}, c.count-1
	}
	return caller
}
