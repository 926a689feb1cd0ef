package controller

import (
	"fmt"
	"sync"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// sessions is what one term has heard from the brokers. A session ends when its broker has been
// silent for the timeout, or is found to be gone. It is safe for concurrent use.
type sessions struct {
	timeout time.Duration
	watches *watches

	mu sync.Mutex
	// began counts as a heartbeat from every broker: the last controller's times are lost.
	began   time.Time
	brokers map[int32]*session
}

type session struct {
	epoch     int64
	heard     time.Time
	published raftlog.Position
	// handover is where the log had moved all partitions off a broker that is shutting down. It is
	// set once: a target that followed the end of the log might never be reached.
	handover *raftlog.Position
}

func newSessions(timeout time.Duration, watches *watches) *sessions {
	return &sessions{timeout: timeout, watches: watches, began: time.Now(), brokers: map[int32]*session{}}
}

// restart gives every broker a full session, from the moment when heartbeats can reach this term.
func (s *sessions) restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.began = time.Now()
}

// of needs mu. A registration that has been replaced gets a session that is not kept.
func (s *sessions) of(broker image.Broker) *session {
	kept := s.brokers[broker.ID]
	if kept != nil && kept.epoch == broker.Epoch {
		return kept
	}
	fresh := &session{epoch: broker.Epoch}
	if kept == nil || kept.epoch < broker.Epoch {
		s.brokers[broker.ID] = fresh
	}
	return fresh
}

// renew notes a heartbeat, which also proves wrong any verdict that the broker is gone.
func (s *sessions) renew(broker image.Broker, published *metadatapb.Position) {
	s.watches.overrule(broker)
	s.mu.Lock()
	defer s.mu.Unlock()
	session := s.of(broker)
	session.heard = time.Now()
	if at := raftlog.PositionFrom(published); session.published.Before(at) {
		session.published = at
	}
}

// end says when a broker's session ends unless it is renewed, and why, if that is not silence.
func (s *sessions) end(broker image.Broker) (at time.Time, verdict string) {
	if verdict := s.watches.verdict(broker); verdict != "" {
		return time.Now(), verdict
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	heard := s.of(broker).heard
	if heard.IsZero() {
		heard = s.began
	}
	return heard.Add(s.timeout), ""
}

// lapsed says why a broker must be fenced, or returns "".
func (s *sessions) lapsed(broker image.Broker) string {
	if broker.Fenced {
		return ""
	}
	at, verdict := s.end(broker)
	if verdict != "" || time.Now().Before(at) {
		return verdict
	}
	return fmt.Sprintf("no heartbeat for %s", s.timeout)
}

// alive reports whether a broker has a session. A fenced one has none.
func (s *sessions) alive(broker image.Broker) bool { return !broker.Fenced && s.lapsed(broker) == "" }

// nextLapse returns the earliest end of a session, if there is any session.
func (s *sessions) nextLapse(img *image.MetadataImage) (next time.Time, found bool) {
	for broker := range watched(img) {
		if broker.Fenced {
			continue
		}
		if at, _ := s.end(broker); !found || at.Before(next) {
			next, found = at, true
		}
	}
	return next, found
}

// settled notes that at this position no inactive broker leads a partition any more.
func (s *sessions) settled(img *image.MetadataImage, at raftlog.Position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for broker := range img.Cluster().Brokers() {
		if broker.ShuttingDown && s.of(broker).handover == nil {
			s.of(broker).handover = &at
		}
	}
}

// handedOver reports whether a broker is shutting down, and every active broker has published the
// leaders that replace it.
func (s *sessions) handedOver(img *image.MetadataImage, broker image.Broker) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	handover := s.of(broker).handover
	if handover == nil {
		return false
	}
	for other := range img.Cluster().Brokers() {
		if other.Active() && s.of(other).published.Before(*handover) {
			return false
		}
	}
	return true
}
