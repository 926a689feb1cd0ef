package hub

import (
	"slices"

	"github.com/balsa/balsa/internal/mqtt/message"
)

// maxQueuedBytes is where a member's queue takes no more.
const maxQueuedBytes = 1 << 20

// Subscription is a filter with its options.
type Subscription struct {
	Filter                     string
	QoS                        byte
	NoLocal, RetainAsPublished bool
	// ID is 0 if there is none.
	ID uint32
	// Starts keeps it from what was published before it, in the partitions where its member had not got so far.
	Starts Places
}

type subscription struct {
	Subscription
	member *Member
	// index is its place among those with the same filter.
	index int
}

// Delivery is a message for one member.
type Delivery struct {
	Message         *message.Message
	QoS             byte
	Retain          bool
	SubscriptionIDs []uint32
}

// Member is a session for as long as its connection lasts. Its fields need the hub's mu.
type Member struct {
	hub      *Hub
	clientID string
	wake     func()

	subscriptions map[string]*subscription
	// queue begins at first.
	queue        []Delivery
	first, bytes int
	// stalled says that the queue has been full, and is not yet half empty.
	stalled bool
}

// NewMember returns one without subscriptions. Wake is called when its queue is no longer empty, and must neither wait nor use the hub.
func (h *Hub) NewMember(clientID string, wake func()) *Member {
	return &Member{hub: h, clientID: clientID, wake: wake}
}

// Resume gives a new member what a session had. It will not get the messages of QoS 0 from before the ends.
func (m *Member) Resume(subscriptions []Subscription, cursors, ends Places) {
	h := m.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	m.join(ends)
	for _, s := range subscriptions {
		for partition, start := range s.Starts { // an unclean election may have cut the log
			s.Starts[partition] = min(start, ends[partition])
		}
		m.put(s)
	}
	for partition, f := range h.feeds {
		if next := min(cursors[partition], ends[partition]); next != f.head || next != ends[partition] {
			f.behind[m] = &lag{next: next, absentUntil: ends[partition]}
			f.catchUp.Ring()
		}
	}
}

func (m *Member) join(ends Places) {
	h := m.hub
	h.followImage()
	if h.members[m] {
		return
	}
	h.members[m], m.subscriptions = true, map[string]*subscription{}
	for partition, f := range h.feeds {
		if f.parked {
			f.head, f.parked = ends[partition], false
			f.unparked.Ring()
		}
	}
}

// Subscribe adds a subscription that begins at the ends, or else changes the options of the one with its filter.
func (m *Member) Subscribe(s Subscription, ends Places) {
	m.hub.mu.Lock()
	defer m.hub.mu.Unlock()
	if old := m.subscriptions[s.Filter]; old != nil {
		s.Starts = old.Starts
		old.Subscription = s
		return
	}
	m.join(ends)
	for partition, cursor := range m.cursors() {
		if cursor < ends[partition] {
			s.Starts = ends
		}
	}
	m.put(s)
}

func (m *Member) put(options Subscription) {
	h := m.hub
	same, _ := h.filters.Get(options.Filter)
	s := &subscription{options, m, len(same)}
	h.filters.Put(s.Filter, append(same, s))
	m.subscriptions[s.Filter] = s
	h.subscriptions++
}

// Subscription finds one by its filter.
func (m *Member) Subscription(filter string) (_ Subscription, found bool) {
	m.hub.mu.Lock()
	defer m.hub.mu.Unlock()
	if s := m.subscriptions[filter]; s != nil {
		return s.Subscription, true
	}
	return Subscription{}, false
}

// Unsubscribe reports whether there was such a subscription. What is in the queue stays.
func (m *Member) Unsubscribe(filter string) bool {
	m.hub.mu.Lock()
	defer m.hub.mu.Unlock()
	s := m.subscriptions[filter]
	if s != nil {
		m.remove(s)
	}
	return s != nil
}

func (m *Member) remove(s *subscription) {
	h := m.hub
	same, _ := h.filters.Get(s.Filter)
	if last := len(same) - 1; last == 0 {
		h.filters.Delete(s.Filter)
	} else {
		same[s.index], same[last].index = same[last], s.index
		h.filters.Put(s.Filter, slices.Delete(same, last, last+1))
	}
	h.subscriptions--
	if delete(m.subscriptions, s.Filter); len(m.subscriptions) == 0 {
		delete(h.members, m)
		for _, f := range h.feeds {
			delete(f.behind, m)
		}
	}
}

// Leave ends all subscriptions.
func (m *Member) Leave() {
	m.hub.mu.Lock()
	defer m.hub.mu.Unlock()
	for _, s := range m.subscriptions {
		m.remove(s)
	}
}

// add returns false if there is no room. A message that another filter has just matched is not queued again.
func (m *Member) add(what *message.Message, s *subscription) bool {
	if waiting := len(m.queue) - m.first; waiting == 0 || m.queue[len(m.queue)-1].Message != what {
		if waiting >= m.hub.config.MaxQueued || m.bytes >= maxQueuedBytes {
			m.stalled = true
			return false
		}
		if len(m.queue) == cap(m.queue) && m.first >= waiting {
			m.queue, m.first = slices.Delete(m.queue, 0, m.first), 0
		}
		m.queue, m.bytes = append(m.queue, Delivery{Message: what}), m.bytes+what.Size
		if waiting == 0 {
			m.wake()
		}
	}
	d := &m.queue[len(m.queue)-1]
	if d.QoS, d.Retain = max(d.QoS, min(what.QoS, s.QoS)), d.Retain || what.Retain && s.RetainAsPublished; s.ID != 0 {
		d.SubscriptionIDs = append(d.SubscriptionIDs, s.ID)
	}
	return true
}

// Take passes on what waits, for as long as accept takes it. That must neither wait nor use the hub.
func (m *Member) Take(accept func(*Delivery) bool) {
	h := m.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	for ; m.first < len(m.queue) && accept(&m.queue[m.first]); m.first++ {
		m.bytes -= m.queue[m.first].Message.Size
		m.queue[m.first] = Delivery{}
	}
	if m.stalled && len(m.queue)-m.first <= h.config.MaxQueued/2 && m.bytes <= maxQueuedBytes/2 {
		m.stalled = false
		for _, f := range h.feeds {
			if f.behind[m] != nil {
				f.catchUp.Ring()
			}
		}
	}
}

// Trim frees an empty queue.
func (m *Member) Trim() {
	m.hub.mu.Lock()
	defer m.hub.mu.Unlock()
	if m.first == len(m.queue) {
		m.queue, m.first = nil, 0
	}
}

// State returns what Resume takes.
func (m *Member) State() (subscriptions []Subscription, cursors Places) {
	m.hub.mu.Lock()
	defer m.hub.mu.Unlock()
	cursors = m.cursors()
	for _, s := range m.subscriptions {
		passed := true
		for partition, start := range s.Starts {
			passed = passed && cursors[partition] >= start
		}
		if passed {
			s.Starts = nil
		}
		subscriptions = append(subscriptions, s.Subscription)
	}
	return subscriptions, cursors
}

// cursors says from where on the member has yet to take the messages.
func (m *Member) cursors() Places {
	if !m.hub.members[m] {
		return nil
	}
	cursors := make(Places, len(m.hub.feeds))
	for partition, f := range m.hub.feeds {
		if cursors[partition] = f.head; f.behind[m] != nil {
			cursors[partition] = f.behind[m].next
		}
	}
	for _, d := range m.queue[m.first:] {
		if cursor, exists := cursors[d.Message.Partition]; exists {
			cursors[d.Message.Partition] = min(cursor, d.Message.Offset)
		}
	}
	return cursors
}
