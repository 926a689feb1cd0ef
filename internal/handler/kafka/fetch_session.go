package kafka

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/records"
)

const (
	// maxSessionEntries bounds the partitions of all sessions together.
	maxSessionEntries = 1 << 20
	// A partition counts once more for each entryBytes of its topic's name, which a client may make up.
	entryBytes = 128
	// sessionIdle is how long a session must have been unused before another may take its place.
	sessionIdle = 2 * time.Minute

	// The epochs of a request that asks for a new session, and of one that wants none.
	openingEpoch     = 0
	sessionlessEpoch = -1
)

// fetchSessions remembers which partitions each consumer reads, so that a request need name only those that
// have moved, and a response only those that have news. A client that gets no session does without.
type fetchSessions struct {
	slots int

	mu       sync.Mutex
	sessions map[int32]*fetchSession
	entries  int
}

// fetchSession belongs to one request between begin and end. Its id is 0 if it is not kept.
type fetchSession struct {
	id int32
	// entries is in the order in which they are read. Those that gave records go to the back, so that none starves.
	entries     []*fetchEntry
	index       map[fetchKey]*fetchEntry
	incremental bool
	weight      int

	// These need the cache's mu.
	epoch    int32
	byID     bool
	busy     bool
	lastUsed time.Time
	counted  int
}

type fetchKey struct {
	topic topicRef
	index int32
}

func (k fetchKey) weight() int { return 1 + len(k.topic.name)/entryBytes }

// fetchEntry is a partition as the client last asked for it, and as it was last told.
type fetchEntry struct {
	fetchKey
	offset                           int64
	leaderEpoch, lastEpoch, maxBytes int32
	toldHighWatermark, toldStart     int64
	served                           bool
}

// begin returns the partitions that a request is about.
func (c *fetchSessions) begin(request *kmsg.FetchRequest) (*fetchSession, *kerr.Error) {
	if request.Version < 7 {
		request.SessionEpoch = sessionlessEpoch
	}
	if request.SessionEpoch != openingEpoch && request.SessionEpoch != sessionlessEpoch {
		s, refused := c.resume(request)
		if refused == nil {
			s.update(request)
		}
		return s, refused
	}
	s := &fetchSession{index: map[fetchKey]*fetchEntry{}}
	s.update(request)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(c.sessions[request.SessionID])
	if request.SessionEpoch == openingEpoch && c.makeRoom(s.weight) {
		for s.id == 0 || c.sessions[s.id] != nil {
			s.id = rand.Int32()
		}
		s.epoch, s.byID, s.busy, s.counted = 1, request.Version >= 13, true, s.weight
		c.sessions[s.id], c.entries = s, c.entries+s.counted
	}
	return s, nil
}

func (c *fetchSessions) resume(request *kmsg.FetchRequest) (*fetchSession, *kerr.Error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch s := c.sessions[request.SessionID]; {
	case s == nil:
		return nil, kerr.FetchSessionIDNotFound
	case s.epoch != request.SessionEpoch || s.busy:
		return nil, kerr.InvalidFetchSessionEpoch
	case s.byID != (request.Version >= 13):
		return nil, kerr.FetchSessionTopicIDError
	default:
		s.epoch, s.busy, s.incremental = s.epoch%math.MaxInt32+1, true, true
		return s, nil
	}
}

func (s *fetchSession) update(request *kmsg.FetchRequest) {
	byID := request.Version >= 13
	for _, topic := range request.Topics {
		for _, p := range topic.Partitions {
			key := fetchKey{topicRef{topic.Topic, topic.TopicID, byID}, p.Partition}
			e := s.index[key]
			if e == nil {
				e = &fetchEntry{fetchKey: key, toldHighWatermark: -1}
				s.index[key], s.entries, s.weight = e, append(s.entries, e), s.weight+key.weight()
			}
			e.offset, e.maxBytes = p.FetchOffset, p.PartitionMaxBytes
			e.leaderEpoch, e.lastEpoch = max(p.CurrentLeaderEpoch, records.NoEpoch), max(p.LastFetchedEpoch, records.NoEpoch)
		}
	}
	if !s.incremental || len(request.ForgottenTopics) == 0 {
		return
	}
	for _, topic := range request.ForgottenTopics {
		for _, index := range topic.Partitions {
			if key := (fetchKey{topicRef{topic.Topic, topic.TopicID, byID}, index}); s.index[key] != nil {
				delete(s.index, key)
				s.weight -= key.weight()
			}
		}
	}
	s.entries = slices.DeleteFunc(s.entries, func(e *fetchEntry) bool { return s.index[e.fetchKey] == nil })
}

// kept reports whether the session goes on after the request in hand.
func (s *fetchSession) kept() bool { return s.id != 0 && (len(s.entries) > 0 || !s.incremental) }

func (c *fetchSessions) end(s *fetchSession) {
	if s.id == 0 {
		return
	}
	var served []*fetchEntry
	s.entries = slices.DeleteFunc(s.entries, func(e *fetchEntry) (moved bool) {
		if moved, e.served = e.served, false; moved {
			served = append(served, e)
		}
		return moved
	})
	s.entries = append(s.entries, served...)

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sessions[s.id] != s {
		return
	}
	c.entries += s.weight - s.counted
	s.counted, s.busy, s.lastUsed = s.weight, false, time.Now()
	if !s.kept() || c.entries > maxSessionEntries {
		c.drop(s)
	}
}

// drop needs mu. The session may be nil.
func (c *fetchSessions) drop(s *fetchSession) {
	if s != nil {
		delete(c.sessions, s.id)
		c.entries -= s.counted
	}
}

// makeRoom drops idle sessions if a new one needs their place, and reports whether it fits. It needs mu.
func (c *fetchSessions) makeRoom(entries int) bool {
	fits := func() bool { return len(c.sessions) < c.slots && c.entries+entries <= maxSessionEntries }
	for _, s := range c.sessions {
		if fits() {
			break
		}
		if !s.busy && time.Since(s.lastUsed) > sessionIdle {
			c.drop(s)
		}
	}
	return fits()
}
