package listener

// The deliveries of a turn share allocations. These limits bound the messages that an app keeps alive by keeping one context.
const (
	slabDeliveries = 16
	slabBytes      = 32 << 10
)

// A deliverySlab is the unused part of such an allocation. The zero one is empty.
type deliverySlab struct {
	unused []delivery
	// room is how many more bytes its deliveries' messages may have.
	room int
}

// take returns a zero delivery for a message of some size, which at most so many others follow.
func (s *deliverySlab) take(size, following int) *delivery {
	if len(s.unused) == 0 || size > s.room {
		s.unused, s.room = make([]delivery, max(1, min(1+following, slabDeliveries, slabBytes/max(1, size)))), slabBytes
	}
	d := &s.unused[0]
	s.unused, s.room = s.unused[1:], s.room-size
	return d
}
