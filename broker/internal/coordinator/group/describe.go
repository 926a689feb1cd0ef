package group

import (
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/records"
)

// List returns every group, by id.
func (m *Machine) List() (listed []kmsg.ListGroupsResponseGroup) {
	for _, g := range m.sortedGroups() {
		entry := kmsg.ListGroupsResponseGroup{Group: g.id, ProtocolType: g.classic.protocolType, GroupState: string(g.classic.state), GroupType: "classic"}
		if g.consumer != nil {
			entry.ProtocolType, entry.GroupState, entry.GroupType = consumerType, g.consumer.state(), consumerType
		}
		listed = append(listed, entry)
	}
	return listed
}

// Size returns how many members a group has.
func (m *Machine) Size(id string) int {
	if g := m.groups[id]; g != nil {
		return g.size()
	}
	return 0
}

// DescribeClassic shows the members' metadata only in a stable group, and their last assignments always.
func (m *Machine) DescribeClassic(id string) (kmsg.DescribeGroupsResponseGroup, error) {
	described, g := kmsg.NewDescribeGroupsResponseGroup(), m.groups[id]
	if g == nil {
		return described, notFound(id)
	} else if g.consumer != nil {
		return described, refuse(kerr.GroupIDNotFound, "group %.200q uses the consumer protocol", id)
	}
	c := g.classic
	if described.Group, described.State, described.ProtocolType = id, string(c.state), c.protocolType; c.state == stable {
		described.Protocol = c.protocol
	}
	for _, member := range c.sorted() {
		entry := kmsg.DescribeGroupsResponseGroupMember{
			MemberID: member.id, InstanceID: member.instance, ClientID: member.client.ID, ClientHost: member.client.Host,
			MemberAssignment: member.assignment,
		}
		if c.state == stable {
			entry.ProtocolMetadata = member.metadata(c.protocol)
		}
		described.Members = append(described.Members, entry)
	}
	return described, nil
}

// DescribeConsumer describes a group of the consumer protocol.
func (m *Machine) DescribeConsumer(id string) (kmsg.ConsumerGroupDescribeResponseGroup, error) {
	described, g := kmsg.NewConsumerGroupDescribeResponseGroup(), m.groups[id]
	if g == nil {
		return described, notFound(id)
	} else if g.consumer == nil {
		return described, notConsumerGroup(id)
	}
	c := g.consumer
	described.Group, described.State, described.Epoch, described.AssignmentEpoch, described.AssignorName = id, c.state(), c.epoch, c.targetEpoch, m.assignor(c)
	for _, member := range c.sorted() {
		held := holding{} // it reads what it is giving up until it says otherwise
		maps.Copy(held, member.assigned)
		maps.Copy(held, member.revoking)
		entry := kmsg.ConsumerGroupDescribeResponseGroupMember{
			MemberID: member.id, InstanceID: member.instance, RackID: member.rack, MemberEpoch: member.epoch,
			ClientID: member.client.ID, ClientHost: member.client.Host, SubscribedTopics: member.topics, SubscribedTopicRegex: new(member.regex),
			Assignment: m.describeAssignment(held.sorted()), TargetAssignment: m.describeAssignment(member.target),
		}
		if !member.classic() {
			entry.MemberType = 1
		}
		described.Members = append(described.Members, entry)
	}
	return described, nil
}

func (m *Machine) describeAssignment(partitions []records.Partition) (assignment kmsg.Assignment) {
	for id, indexes := range byTopic(partitions) {
		if t := m.Image.Topics().ByID(id); t != nil {
			assignment.TopicPartitions = append(assignment.TopicPartitions, kmsg.AssignmentTopicPartition{TopicID: id, Topic: t.Name(), Partitions: indexes})
		}
	}
	return assignment
}
