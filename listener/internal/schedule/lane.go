package schedule

import "strings"

// A Lane is a line of messages. A queue has one, or one for each key. An ordered
// lane has one worker at a time, and a message that fails returns to its head.
type Lane struct {
	queue *Queue
	key   string
	spans ring
	// len counts the messages in spans.
	len int
	// busy is set while a worker has the lane to itself, and while it is parked.
	busy, parked bool
	// taken is set while a handler has the lane's head, whose offset is takenAt.
	taken   bool
	takenAt int64
	// failure is nil unless the head has failed.
	failure *failure

	listed bool
	next   *Lane
}

// A failure is the history of the messages at the head of an ordered lane.
type failure struct {
	messages, retries int
	lastError         string
}

func (q *Queue) onlyLane() *Lane {
	if q.only.queue == nil {
		q.only.queue = q
		q.only.spans.reset()
	}
	return &q.only
}

// lane returns the lane for an ordering key.
func (q *Queue) lane(key string) *Lane {
	l := q.lanes[key]
	if l == nil {
		if q.lanes == nil {
			q.lanes = map[string]*Lane{}
		}
		l = &Lane{queue: q, key: strings.Clone(key)}
		l.spans.reset()
		q.lanes[l.key] = l
	}
	return l
}

// forget removes a key's lane. One of many queues keeps no empty map.
func (q *Queue) forget(l *Lane, queues int) {
	if delete(q.lanes, l.key); len(q.lanes) == 0 && queues > fewQueues {
		q.lanes = nil
	}
}

func (l *Lane) pushBack(s span) {
	l.spans.pushBack(s)
	l.len += s.len()
}

func (l *Lane) pushFront(s span) {
	l.spans.pushFront(s)
	l.len += s.len()
}

// headLoaded reports whether the lane has a first message, in memory.
func (l *Lane) headLoaded() bool { return l.len > 0 && l.spans.at(0).loaded() }

// cut removes the first span, or only its first n messages if it has more.
func (l *Lane) cut(n int) span {
	head := l.spans.at(0)
	front := head.cut(n)
	if l.len -= front.len(); head.len() == 0 {
		l.spans.popFront()
	}
	return front
}

// A laneList is the lanes that have work for a worker, in turn.
type laneList struct {
	first, last *Lane
}

func (ls *laneList) pushBack(l *Lane) {
	l.queue.listed++
	if l.listed = true; ls.last == nil {
		ls.first = l
	} else {
		ls.last.next = l
	}
	ls.last = l
}

func (ls *laneList) pushFront(l *Lane) {
	l.queue.listed++
	if l.listed, l.next, ls.first = true, ls.first, l; ls.last == nil {
		ls.last = l
	}
}

func (ls *laneList) pop() *Lane {
	l := ls.first
	if ls.first = l.next; ls.first == nil {
		ls.last = nil
	}
	l.listed, l.next = false, nil
	l.queue.listed--
	return l
}
