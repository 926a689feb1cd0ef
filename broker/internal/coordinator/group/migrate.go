package group

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/broker/internal/coordinator/machine"
	"github.com/balsa/balsa/internal/records"
)

// latestAssignment is the last version of a classic consumer's assignment.
const latestAssignment = 3

// upgrade makes a classic group one of the consumer protocol, in which its members keep what they have. The caller
// saves it.
func (m *Machine) upgrade(g *group) error {
	old, c := g.classic, newConsumerGroup()
	refusal := func(why string) error {
		return refuse(kerr.GroupIDNotFound, "group %.200q has classic members, and cannot change to the consumer protocol: %s", g.id, why)
	}
	if len(old.members) > 0 {
		switch {
		case !m.config.Upgrade:
			return refusal("group.consumer.migration.policy forbids it")
		case old.protocolType != consumerType:
			return refusal("they are no consumers")
		case len(old.members) > m.config.ConsumerMaxSize:
			return refusal("they are more than group.consumer.max.size")
		case len(old.members)*len(g.id) > maxGroupBytes:
			return refusal("they would take too much room")
		}
		// An epoch of 0 would mean a member that is joining.
		c.epoch, c.targetEpoch = max(old.generation, firstEpoch), max(old.generation, firstEpoch)
	}
	for _, classic := range old.sorted() {
		p, subscription, readable := classic.profile()
		var assignment kmsg.ConsumerMemberAssignment
		if !readable || len(classic.assignment) > 0 && assignment.ReadFrom(classic.assignment) != nil || len(assignment.UserData) > 0 {
			return refusal("their assignor has data of its own")
		}
		member := &consumerMember{profile: p, epoch: old.generation, previousEpoch: old.generation, assigned: holding{}}
		if len(classic.assignment) == 0 { // a rebalance has been broken off, and it may still be reading what it had
			for _, t := range subscription.OwnedPartitions {
				assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic(t))
			}
		}
		for _, t := range assignment.Topics {
			for partition := range m.partitionsOf(t.Topic, t.Partitions) {
				if c.holders[partition] == nil {
					member.assigned[partition] = old.generation
				}
			}
		}
		member.target = member.assigned.sorted()
		c.add(member)
	}

	for _, classic := range old.sorted() {
		old.release(classic, kerr.RebalanceInProgress)
		m.renew(g, c.members[classic.id])
	}
	if c.emptySinceMs = old.sinceMs; old.protocolType != "" || old.sinceMs != 0 {
		m.config.Logger.Info("a group has changed to the consumer protocol", "group", g.id, "members", len(c.members))
		m.Write(machine.Record{Key: classicKey(g.id)})
	}
	g.classic, g.consumer, c.stored.epoch = newClassicGroup(), c, c.epoch
	return nil
}

// profile describes a classic consumer for a group of the consumer protocol.
func (member *classicMember) profile() (profile, kmsg.ConsumerMemberMetadata, bool) {
	subscription, readable := readSubscription(member.protocols[0].Metadata)
	return profile{
		id: member.id, instance: member.instance, rack: subscription.Rack, client: member.client, topics: subscription.Topics,
		rebalanceTimeout: member.rebalanceTimeout, protocols: member.protocols, session: member.session,
	}, subscription, readable
}

// partitionsOf returns those of a topic's that exist.
func (m *Machine) partitionsOf(name string, indexes []int32) claimed {
	found := claimed{}
	if t := m.Image.Topics().ByName(name); t != nil {
		for _, index := range indexes {
			if 0 <= index && index < t.PartitionCount() {
				found[records.Partition{Topic: t.ID(), Index: index}] = true
			}
		}
	}
	return found
}

func (m *Machine) mayDowngrade(c *consumerGroup) bool {
	return m.config.Downgrade && c.classics > 0 && c.classics == len(c.members) && c.classics <= m.config.ClassicMaxSize
}

// downgrade makes a group classic again. The caller begins a rebalance.
func (m *Machine) downgrade(g *group) {
	old, c := g.consumer, newClassicGroup()
	for id := range old.members {
		old.changed[id] = true
	}
	for _, id := range slices.Sorted(maps.Keys(old.changed)) {
		m.Write(memberRecord(g.id, id, nil))
	}
	m.Write(machine.Record{Key: consumerKey(g.id)})

	g.classic, g.consumer = c, nil
	for _, member := range old.sorted() {
		classic := &classicMember{
			id: member.id, instance: member.instance, client: member.client, session: member.session,
			rebalanceTimeout: member.rebalanceTimeout, protocols: member.protocols, assignment: m.classicAssignment(member),
		}
		c.add(classic)
		m.keepAlive(g, classic)
		// Those that were up to date can then still commit before they join.
		c.generation = max(c.generation, member.epoch)
	}
	c.protocolType, c.protocol, c.leader = consumerType, c.vote(), c.sorted()[0].id
	m.enter(g, stable)
	m.Write(classicRecord(g))
}

// classicAssignment encodes what a classic member is assigned, in the version that it has used.
func (m *Machine) classicAssignment(member *consumerMember) []byte {
	assignment := kmsg.ConsumerMemberAssignment{Version: min(int16(binary.BigEndian.Uint16(member.protocols[0].Metadata)), latestAssignment)}
	for id, indexes := range byTopic(member.assigned.sorted()) {
		if t := m.Image.Topics().ByID(id); t != nil {
			assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: t.Name(), Partitions: indexes})
		}
	}
	return assignment.AppendTo(nil)
}
