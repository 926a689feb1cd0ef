package group

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/broker/internal/coordinator/machine"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/configdef"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/records"
)

// The epochs with which a member says that it joins, leaves, or leaves and will be back as the same instance.
const (
	joinEpoch  = 0
	leaveEpoch = -1
	awayEpoch  = -2
)

// firstEpoch is a group's before it has a member.
const firstEpoch = 1

// consumerGroup is a group of the consumer protocol. Each change is stored.
type consumerGroup struct {
	consumerHead
	// stored is the head as it was last written.
	stored consumerHead
	// changed has the ids of the members whose records are out of date.
	changed map[string]bool

	members   map[string]*consumerMember
	instances map[string]*consumerMember
	// holders has who may be reading each partition.
	holders map[records.Partition]*consumerMember
	subscriptions
	// support is that of the classic members, of which there are so many.
	support  support
	classics int
	bytes    int
}

type consumerHead struct {
	// epoch grows with each change to the members, to their subscriptions or to the topics.
	epoch, targetEpoch int32
	topicsHash         uint64
	emptySinceMs       int64
}

// holding has partitions, each with the member's epoch when it was given it.
type holding map[records.Partition]int32

type consumerMember struct {
	profile
	epoch, previousEpoch int32
	// It is told that it has assigned, and has yet to confirm that it has given up revoking.
	assigned, revoking holding
	// waiting is set if some of its target is held by others.
	waiting bool
	// target is in order.
	target []records.Partition

	// expires ends its session. By deadline it must have revoked, or if it is classic, joined or synced.
	expires, deadline time.Time
}

// profile is what a member says of itself.
type profile struct {
	id               string
	instance, rack   *string
	client           coordination.Client
	rebalanceTimeout time.Duration
	// topics is in order.
	topics          []string
	regex, assignor string
	// protocols and session are set for a member of the classic protocol.
	protocols []protocol
	session   time.Duration
}

func newConsumerGroup() *consumerGroup {
	return &consumerGroup{
		consumerHead: consumerHead{epoch: firstEpoch, targetEpoch: firstEpoch}, changed: map[string]bool{},
		members: map[string]*consumerMember{}, instances: map[string]*consumerMember{}, holders: map[records.Partition]*consumerMember{},
		subscriptions: newSubscriptions(), support: support{},
	}
}

func (p *profile) classic() bool { return len(p.protocols) > 0 }

func (p *profile) bytes() int {
	bytes := memberBytes + len(p.id) + len(textOf(p.instance)) + len(textOf(p.rack)) + len(p.client.ID) + len(p.client.Principal) +
		len(p.regex) + protocolBytes(p.protocols)
	for _, name := range p.topics {
		bytes += 16 + len(name)
	}
	return bytes
}

// subscribesAs reports whether two profiles are the same to an assignment.
func (p *profile) subscribesAs(other *profile) bool {
	return slices.Equal(p.topics, other.topics) && p.regex == other.regex && p.assignor == other.assignor &&
		(p.regex == "" || p.client.Principal == other.client.Principal)
}

func (p *profile) equal(other *profile) bool {
	same := func(a, b *string) bool { return (a == nil) == (b == nil) && textOf(a) == textOf(b) }
	return p.subscribesAs(other) && p.id == other.id && same(p.instance, other.instance) && same(p.rack, other.rack) &&
		p.client == other.client && p.rebalanceTimeout == other.rebalanceTimeout && p.session == other.session &&
		sameProtocols(p.protocols, other.protocols)
}

// count enters a member's profile into the group's tallies, or with -1 takes it out.
func (c *consumerGroup) count(member *consumerMember, n int) {
	if n > 0 {
		c.members[member.id] = member
	} else {
		delete(c.members, member.id)
	}
	if member.instance != nil && n > 0 {
		c.instances[*member.instance] = member
	} else if member.instance != nil && c.instances[*member.instance] == member {
		delete(c.instances, *member.instance)
	}
	if c.support.add(member.protocols, n); member.classic() {
		c.classics += n
	}
	c.subscribe(&member.profile, n)
	c.bytes += n * member.bytes()
	c.changed[member.id] = true
}

func (c *consumerGroup) add(member *consumerMember) {
	c.count(member, 1)
	c.hold(member, member.assigned, member.revoking)
}

func (c *consumerGroup) remove(member *consumerMember) {
	c.hold(member, nil, nil)
	c.count(member, -1)
}

// hold replaces what a member holds.
func (c *consumerGroup) hold(member *consumerMember, assigned, revoking holding) {
	for _, held := range []holding{member.assigned, member.revoking} {
		for p := range held {
			if c.holders[p] == member {
				delete(c.holders, p)
			}
		}
	}
	member.assigned, member.revoking = assigned, revoking
	for _, held := range []holding{assigned, revoking} {
		for p := range held {
			c.holders[p] = member
		}
	}
	c.changed[member.id] = true
}

// admit gives a member, which is nil if it is new, a profile.
func (g *group) admit(member *consumerMember, to profile) (*consumerMember, error) {
	c := g.consumer
	bytes := c.bytes + to.bytes() + len(g.id)*len(c.members) // each member's key has the id
	if member != nil {
		if bytes -= member.bytes(); member.equal(&to) {
			return member, nil
		}
	}
	if bytes > maxGroupBytes {
		return nil, errTooMuchMetadata
	}
	if to.regex != "" && c.patterns[to.regex] == nil && len(c.patterns) >= maxPatterns {
		return nil, refuse(kerr.GroupMaxSizeReached, "the group's members subscribe to %d different regular expressions already", maxPatterns)
	}
	if namesake := c.members[to.id]; namesake != nil && namesake != member {
		c.remove(namesake)
		c.epoch++
	}
	if member == nil || !member.subscribesAs(&to) {
		c.epoch++
	}
	if member == nil {
		member = &consumerMember{}
	} else {
		c.count(member, -1)
	}
	member.profile = to
	c.count(member, 1)
	return member, nil
}

// restart makes a static member's place ready for its next process.
func (c *consumerGroup) restart(member *consumerMember, epoch int32) {
	kept := holding{}
	for p := range member.assigned {
		kept[p] = 0
	}
	c.hold(member, kept, nil)
	member.epoch, member.previousEpoch, member.deadline = epoch, 0, time.Time{}
}

func (c *consumerGroup) sorted() []*consumerMember {
	return slices.SortedFunc(maps.Values(c.members), func(a, b *consumerMember) int { return cmp.Compare(a.id, b.id) })
}

func (c *consumerGroup) find(who coordination.Member) (*consumerMember, error) {
	return findMember(c.members, c.instances, who)
}

func (c *consumerGroup) state() string {
	switch {
	case len(c.members) == 0:
		return string(empty)
	case c.epoch > c.targetEpoch:
		return "Assigning"
	}
	for _, member := range c.members {
		if member.epoch != c.targetEpoch || member.waiting || len(member.revoking) > 0 {
			return "Reconciling"
		}
	}
	return string(stable)
}

// save writes what has changed.
func (m *Machine) save(g *group) {
	c := g.consumer
	for _, id := range slices.Sorted(maps.Keys(c.changed)) {
		m.Write(memberRecord(g.id, id, c.members[id]))
	}
	if clear(c.changed); c.consumerHead != c.stored {
		c.stored = c.consumerHead
		m.Write(consumerRecord(g))
	}
}

// evict removes members, and if only classic ones are left, may make the group classic.
func (m *Machine) evict(g *group, members ...*consumerMember) {
	c := g.consumer
	for _, member := range members {
		c.remove(member)
	}
	if c.epoch++; len(c.members) == 0 {
		c.emptySinceMs = m.Now.UnixMilli()
	}
	if m.mayDowngrade(c) {
		m.downgrade(g)
		m.beginRebalance(g, "its last member of the consumer protocol has left")
		return
	}
	if m.refresh(c); len(c.members) == 0 {
		c.targetEpoch = c.epoch
	}
	m.save(g)
}

// timing returns a group's own value of a setting, within the broker's bounds, or else the broker's.
func (m *Machine) timing(g *group, key string, allowed config.Allowed) time.Duration {
	own, _ := m.Image.Configs().Get(image.ConfigResource{Type: image.ResourceGroup, Name: g.id}, key)
	ms, err := strconv.ParseInt(own.Value, 10, 32)
	if err != nil {
		return allowed.Usual
	}
	return max(allowed.Min, min(machine.Millis(int32(ms)), allowed.Max))
}

func (m *Machine) renew(g *group, member *consumerMember) {
	if member.classic() {
		member.expires = m.after(g, member.session)
	} else {
		member.expires = m.after(g, m.timing(g, configdef.GroupSessionKey, m.config.ConsumerSession))
	}
}

func (m *Machine) resumeConsumers(g *group) {
	c := g.consumer
	clear(c.changed)
	for _, member := range c.members {
		if m.renew(g, member); len(member.revoking) > 0 {
			member.deadline = m.after(g, member.rebalanceTimeout)
		}
	}
}

func (m *Machine) tickConsumers(g *group) {
	var lost []*consumerMember
	for _, member := range g.consumer.sorted() {
		if m.Passed(member.expires) || m.Passed(member.deadline) {
			m.config.Logger.Info("a member has timed out", "group", g.id, "member", member.id, "rebalancing", m.Passed(member.deadline))
			lost = append(lost, member)
		} else {
			m.WakeBy(g.id, member.expires)
			m.WakeBy(g.id, member.deadline)
		}
	}
	if len(lost) > 0 {
		m.evict(g, lost...)
	}
}

// heldAgainst returns a test for the partitions that another member holds.
func (c *consumerGroup) heldAgainst(member *consumerMember) func(records.Partition) bool {
	return func(p records.Partition) bool { return c.holders[p] != nil && c.holders[p] != member }
}
