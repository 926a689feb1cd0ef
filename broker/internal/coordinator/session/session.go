// Package session is the state machine of one partition of the sessions' topic. It knows who holds each session, when that ends, and
// when its will is due. What a session subscribes to, and how far it has got, are bytes to it.
package session

import (
	"bytes"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/broker/internal/coordinator/machine"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/pb/sessionpb"
)

// maxBytes bounds the sessions of one partition. Past it there are no new ones, and none grows.
const maxBytes = 256 << 20

// usualProgressBytes is what a session's progress may have even then, so that those which are there go on working.
const usualProgressBytes = 16 << 10

var (
	errOver = machine.Refuse(kerr.FencedInstanceID, "the session is no longer this connection's")
	errFull = machine.Refuse(kerr.PolicyViolation, "the session's coordinator has %d sessions or %d MiB, and takes no more", machine.MaxIDs, maxBytes>>20)
)

// Machine implements [machine.Machine].
type Machine struct {
	machine.Core
	sessions map[string]*session
	bytes    int
	due      []Will
}

type session struct {
	head *sessionpb.Head
	// parts are as they are stored.
	parts    [partCount][]byte
	revision uint64
	// firing says that the will has been given to the driver.
	firing bool
}

// Will is one that is due. Its driver calls Fired once it is done with.
type Will struct {
	*sessionpb.Will
	ID, Principal string
}

// New returns a machine without sessions.
func New() *Machine { return &Machine{sessions: map[string]*session{}} }

func (s *session) held() bool { return s.head.ReleasedAt == 0 }

// after returns the time that comes some seconds after the connection's end.
func (s *session) after(seconds uint32) time.Time {
	return time.UnixMilli(s.head.ReleasedAt).Add(time.Duration(seconds) * time.Second)
}

// alive reports whether a connection's broker is.
func (m *Machine) alive(head *sessionpb.Head) bool {
	b, found := m.Image.Cluster().Broker(head.GetBroker())
	return found && !b.Fenced && b.Epoch == head.GetBrokerEpoch()
}

// Claim refuses with CONCURRENT_TRANSACTIONS for as long as a will must go first.
func (m *Machine) Claim(request *nodepb.ClaimSessionRequest) (*nodepb.ClaimSessionResponse, error) {
	id, head := request.GetId(), request.GetHead()
	if !m.alive(head) {
		return nil, machine.Refuse(kerr.CoordinatorNotAvailable, "the coordinator takes broker %d for fenced", head.GetBroker())
	}
	s := m.review(id)
	switch {
	case s == nil:
	case s.head.Lease == head.Lease && s.held():
		return s.claimed(), nil
	case s.head.Lease == head.Lease:
		return nil, errOver
	case s.head.Principal != head.Principal && !request.GetOverrule():
		return nil, machine.Refuse(kerr.GroupAuthorizationFailed, "the client id is another user's")
	case s.held() && s.head.Lease != request.GetEvicted():
		return &nodepb.ClaimSessionResponse{Holder: &sessionpb.Head{Lease: s.head.Lease, Broker: s.head.Broker}}, nil
	case s.held() || request.GetClean() && s.head.ExpirySeconds > 0:
		if request.GetClean() {
			s.head.ExpirySeconds = 0
		}
		m.release(id, s)
		s = m.review(id)
	}
	switch {
	case s != nil && s.firing:
		return nil, machine.Refuse(kerr.ConcurrentTransactions, "the will of the connection before has yet to be stored")
	case s == nil && len(m.sessions) >= machine.MaxIDs, m.bytes >= maxBytes && (s == nil || head.Will != nil):
		return nil, errFull
	}
	next := &sessionpb.Head{
		Lease: head.Lease, Broker: head.Broker, BrokerEpoch: head.BrokerEpoch, Principal: head.Principal,
		ExpirySeconds: head.ExpirySeconds, Will: head.Will, Resumed: s != nil,
	}
	if s == nil {
		s = new(session)
		m.sessions[id] = s
	}
	next.Superseded = s.head.GetWill()
	s.head, s.revision = next, 0
	m.Forget(id)
	m.writeHead(id, s)
	return s.claimed(), nil
}

func (s *session) claimed() *nodepb.ClaimSessionResponse {
	return &nodepb.ClaimSessionResponse{Resumed: s.head.Resumed, Subscriptions: s.parts[subscriptionsPart], Progress: s.parts[progressPart]}
}

// Store still takes the last state of a connection whose broker was fenced, unless there has been another since.
func (m *Machine) Store(request *nodepb.StoreSessionRequest) error {
	id := request.GetId()
	s := m.review(id)
	switch {
	case s == nil || s.head.Lease != request.GetLease() || !s.held() && !request.GetRelease():
		return errOver
	case request.GetRevision() <= s.revision:
		return nil
	case m.bytes >= maxBytes && !request.GetRelease() &&
		(len(request.Subscriptions) > len(s.parts[subscriptionsPart]) || len(request.Progress) > max(len(s.parts[progressPart]), usualProgressBytes)):
		return errFull
	}
	s.revision = request.GetRevision()
	for part, value := range [...][]byte{subscriptionsPart: request.Subscriptions, progressPart: request.Progress} {
		if value != nil && !bytes.Equal(value, s.parts[part]) {
			m.write(id, s, byte(part), value)
		}
	}
	if request.GetRelease() && s.held() {
		if s.head.ExpirySeconds = request.GetExpirySeconds(); request.GetUnaccepted() {
			s.head.Will = s.head.Superseded
		} else if request.GetCancelWill() {
			s.head.Will = nil
		}
		m.release(id, s)
		m.review(id)
	}
	return nil
}

// release must be followed by review.
func (m *Machine) release(id string, s *session) {
	if s.held() {
		s.head.ReleasedAt, s.head.Superseded = m.Now.UnixMilli(), nil
	}
	m.writeHead(id, s)
}

// review does what is due to a session, and returns it if it is still there.
func (m *Machine) review(id string) *session {
	s := m.sessions[id]
	if s != nil && s.held() && !m.alive(s.head) {
		m.release(id, s)
	}
	if s == nil || s.held() || s.firing {
		return s
	}
	seconds := s.head.ExpirySeconds
	if s.head.Will != nil {
		seconds = min(seconds, s.head.Will.DelaySeconds)
	}
	switch at := s.after(seconds); {
	case seconds == math.MaxUint32:
	case seconds > 0 && !m.Passed(at):
		m.WakeBy(id, at)
	case s.head.Will != nil:
		s.firing, m.due = true, append(m.due, Will{s.head.Will, id, s.head.Principal})
	default:
		m.remove(id, s)
		return nil
	}
	return s
}

// TakeWills returns those that have become due.
func (m *Machine) TakeWills() (due []Will) {
	due, m.due = m.due, nil
	return due
}

// Fired follows the writing of a will.
func (m *Machine) Fired(id string) {
	s := m.sessions[id]
	s.head.Will, s.firing = nil, false
	m.writeHead(id, s)
	m.review(id)
	m.Cut()
}

// ReleaseOrphans ends the connections of brokers that are gone.
func (m *Machine) ReleaseOrphans() {
	for id := range m.sessions {
		m.review(id)
		m.Cut()
	}
}

// Loaded implements [machine.Machine].
func (m *Machine) Loaded() {
	for id, s := range m.sessions {
		if s.head == nil { // no step leaves a session so, but a damaged log may
			m.remove(id, s)
		}
	}
	m.ReleaseOrphans()
}

// Tick implements [machine.Machine].
func (m *Machine) Tick() {
	for id := range m.Due() {
		m.review(id)
	}
}

// EndTransaction implements [machine.Machine]. The topic has no transactions.
func (*Machine) EndTransaction(int64, bool) {}
