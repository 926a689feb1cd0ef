// Package group is the group coordinator's state machine: the groups and the offsets of one partition of the
// offsets topic. See package machine for how it is driven.
//
// A group speaks one of two protocols. In the classic one (classic*.go) all members stop, join and are given their
// parts by one of them. In the consumer protocol (consumer*.go) the coordinator computes a target, and each member
// moves towards it with its own heartbeats. While a group changes over it has members of both (migrate.go, mixed.go).
package group

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/broker/internal/coordinator/machine"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/security/acl"
)

const (
	// maxGroupBytes bounds, each by itself, what a group's members say of themselves, their assignments, and one
	// commit. So whatever is written together fits a batch.
	maxGroupBytes = 32 << 20
	// memberBytes is what a member, or the promise of an id, counts for beside what it says.
	memberBytes = 256
	// maxClientIDBytes is how much of a client's id is kept.
	maxClientIDBytes = 1024
	// consumerType is the protocol type of consumers, as opposed to Connect's workers and the like.
	consumerType = "consumer"
)

var refuse = machine.Refuse

// Config sets up a machine.
type Config struct {
	config.Groups
	// Policy says which topics a member's regular expression may find.
	Policy acl.Policy
	// NewID returns text that it has never returned.
	NewID  func() string
	Logger *slog.Logger
}

// Machine implements [machine.Machine].
type Machine struct {
	machine.Core
	config Config
	groups map[string]*group
	// committing has, by producer, the groups with offsets in its open transaction.
	committing map[int64]map[*group]bool
	// offsetRecords counts them, to tell which of two came later.
	offsetRecords int64
}

type group struct {
	id string
	// consumer is nil for a classic group. Otherwise classic is blank.
	classic  *classicGroup
	consumer *consumerGroup
	offsets  map[coordination.Partition]offset
	// pending has, by producer, the offsets of open transactions.
	pending map[int64]map[coordination.Partition]offset
}

// New returns a machine that has no groups.
func New(config Config) *Machine {
	return &Machine{config: config, groups: map[string]*group{}, committing: map[int64]map[*group]bool{}}
}

func (g *group) size() int {
	if g.consumer != nil {
		return len(g.consumer.members)
	}
	return len(g.classic.members)
}

// empty reports whether it has no members, and no rebalance is running out.
func (g *group) empty() bool { return g.size() == 0 && g.classic.state == empty }

// ensure finds a group or adds it.
func (m *Machine) ensure(id string) *group {
	g := m.groups[id]
	if g == nil {
		g = &group{id: id, classic: newClassicGroup(), offsets: map[coordination.Partition]offset{}}
		m.groups[id] = g
	}
	return g
}

// mayCreate says why there cannot be a group of some id, or returns nil.
func (m *Machine) mayCreate(id string) error {
	switch {
	case len(id) > machine.MaxNameBytes:
		return refuse(kerr.InvalidGroupID, "a group's id may have %d bytes", machine.MaxNameBytes)
	case m.groups[id] == nil && len(m.groups) >= machine.MaxIDs:
		return refuse(kerr.PolicyViolation, "the group's partition of the offsets topic has %d groups already", machine.MaxIDs)
	}
	return nil
}

func notFound(id string) error {
	return refuse(kerr.GroupIDNotFound, "there is no group %.200q", id)
}

// Loaded implements [machine.Machine]. Every member gets a whole session to find its new coordinator.
func (m *Machine) Loaded() {
	for _, g := range m.sortedGroups() {
		switch c := g.classic; {
		case g.consumer != nil:
			g.classic = newClassicGroup()
			m.resumeConsumers(g)
		case c.protocolType == "" && len(g.offsets)+len(g.pending) == 0:
			delete(m.groups, g.id)
		default:
			for _, member := range c.members {
				m.keepAlive(g, member)
			}
			if len(c.members) > m.config.ClassicMaxSize {
				m.beginRebalance(g, "it is larger than group.max.size")
			}
		}
	}
	m.DropDeletedTopics()
	m.Chore = m.Now.Add(m.config.RetentionInterval)
}

// Tick implements [machine.Machine].
func (m *Machine) Tick() {
	for id := range m.Due() {
		if g := m.groups[id]; g.consumer != nil {
			m.tickConsumers(g)
		} else {
			m.tickClassic(g)
		}
	}
	if m.Passed(m.Chore) {
		m.expireOffsets()
		m.Chore = m.Now.Add(m.config.RetentionInterval)
	}
}

func (m *Machine) sortedGroups() []*group {
	return slices.SortedFunc(maps.Values(m.groups), func(a, b *group) int { return strings.Compare(a.id, b.id) })
}

// after returns a deadline, by which the group is woken.
func (m *Machine) after(g *group, d time.Duration) time.Time {
	deadline := m.Now.Add(d)
	m.WakeBy(g.id, deadline)
	return deadline
}

// Delete removes a group that has no members, and its offsets.
func (m *Machine) Delete(id string) error {
	switch g := m.groups[id]; {
	case g == nil:
		return notFound(id)
	case !g.empty():
		return refuse(kerr.NonEmptyGroup, "group %.200q has %d member(s)", id, g.size())
	default:
		m.delete(g)
		return nil
	}
}

func (m *Machine) delete(g *group) {
	m.deleteOffsets(g, func(coordination.Partition, offset) bool { return true })
	if g.consumer != nil {
		m.Write(machine.Record{Key: consumerKey(g.id)})
	} else {
		m.Write(machine.Record{Key: classicKey(g.id)})
	}
	m.Forget(g.id)
	delete(m.groups, g.id)
}

// clip shortens text without cutting a character.
func clip(text string, bytes int) string {
	return strings.ToValidUTF8(text[:min(len(text), bytes)], "")
}

func clipClient(client coordination.Client) coordination.Client {
	return coordination.Client{ID: clip(client.ID, maxClientIDBytes), Host: client.Host, Principal: client.Principal}
}

func textOf(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}
