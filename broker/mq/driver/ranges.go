package driver

import (
	"slices"
	"sort"
)

// A Range is the offsets from From up to, but not including, To.
type Range struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Ranges is a set of offsets, as ascending ranges that do not touch. A group's
// progress in a queue is such a set: one range from zero, and one for each run
// of messages that finished before an earlier one did.
type Ranges []Range

// Add puts r in the set.
func (s *Ranges) Add(r Range) {
	if r.From >= r.To {
		return
	}
	set := *s
	// The ranges from first up to end touch r. Additions come near the back.
	end := len(set)
	if end > 0 && set[end-1].From > r.To {
		end = sort.Search(end, func(i int) bool { return set[i].From > r.To })
	}
	first := end
	for first > 0 && set[first-1].To >= r.From {
		first--
	}
	if first < end {
		r = Range{min(r.From, set[first].From), max(r.To, set[end-1].To)}
	}
	switch gone := end - first - 1; {
	case gone == 0:
		set[first] = r
	case gone > 0 && first < len(set)-end: // filling the gaps from the front must not move all the rest each time
		copy(set[gone:], set[:first])
		set[end-1], *s = r, set[gone:]
	default:
		*s = slices.Replace(set, first, end, r)
	}
}

// Merge puts all of other in the set.
func (s *Ranges) Merge(other Ranges) {
	if len(other) == 0 {
		return
	}
	own := *s
	merged := make(Ranges, 0, len(own)+len(other))
	for _, r := range other {
		for ; len(own) > 0 && own[0].From < r.From; own = own[1:] {
			merged.Add(own[0])
		}
		merged.Add(r)
	}
	for _, r := range own {
		merged.Add(r)
	}
	*s = merged
}

// Without returns the offsets of the set that are not in other.
func (s Ranges) Without(other Ranges) (rest Ranges) {
	for _, r := range s {
		for gap := other.Gap(r.From, r.To); gap.From < r.To; gap = other.Gap(gap.To, r.To) {
			rest.Add(gap)
		}
	}
	return rest
}

// Within returns the offsets of the set that are in other too.
func (s Ranges) Within(other Ranges) Ranges { return s.Without(s.Without(other)) }

// Gap returns the first run of offsets at or after from that is not in the set
// and lies before limit. It is empty, and starts at limit, if there is none.
func (s Ranges) Gap(from, limit int64) Range {
	i := s.search(from)
	if i < len(s) && s[i].From <= from {
		from = s[i].To
		i++
	}
	from = min(from, limit)
	if i < len(s) {
		limit = min(limit, s[i].From)
	}
	return Range{from, limit}
}

// Contains reports whether offset is in the set.
func (s Ranges) Contains(offset int64) bool {
	i := s.search(offset)
	return i < len(s) && s[i].From <= offset
}

// Count is the number of offsets in the set.
func (s Ranges) Count() (n int64) {
	for _, r := range s {
		n += r.To - r.From
	}
	return n
}

// Missing counts the offsets within bounds that are not in the set. For a
// group's progress and a queue's bounds, that is the group's lag.
func (s Ranges) Missing(bounds Range) int64 {
	missing := bounds.To - bounds.From
	for _, r := range s {
		missing -= max(0, min(r.To, bounds.To)-max(r.From, bounds.From))
	}
	return missing
}

// search returns the index of the first range that ends after offset.
func (s Ranges) search(offset int64) int {
	return sort.Search(len(s), func(i int) bool { return s[i].To > offset })
}
