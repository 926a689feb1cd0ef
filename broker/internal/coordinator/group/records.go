package group

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/broker/internal/coordinator/machine"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/pb/grouppb"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/proto/metadatapb"
)

// A key begins with its type, and a value with its version. Offsets and classic groups are stored as Kafka stores
// them, for the tools that read the topic. Those skip the types that they do not know.
const (
	offsetType   = 1
	classicType  = 2
	consumerKind = 0x4000
	memberKind   = 0x4001

	expiringOffsetVersion = 1
	offsetVersion         = 4
	classicVersion        = 3
	ownVersion            = 0
)

var errUnknownFormat = errors.New("this release does not know its format; run the release that wrote it, or a later one")

func groupKey(kind int16, id string) []byte {
	return kbin.AppendString(kbin.AppendInt16(nil, kind), id)
}

func classicKey(id string) []byte  { return groupKey(classicType, id) }
func consumerKey(id string) []byte { return groupKey(consumerKind, id) }

func offsetKey(id string, p coordination.Partition) []byte {
	return kbin.AppendInt32(kbin.AppendString(groupKey(offsetType, id), p.Topic), p.Index)
}

func offsetRecord(id string, p coordination.Partition, o offset) machine.Record {
	value := kmsg.OffsetCommitValue{
		Version: offsetVersion, Offset: o.offset, LeaderEpoch: o.leaderEpoch, Metadata: o.metadata, CommitTimestamp: o.committedMs, TopicID: o.topicID,
	}
	if o.expiresMs != never {
		value.Version, value.ExpireTimestamp = expiringOffsetVersion, o.expiresMs
	}
	return machine.Record{Key: offsetKey(id, p), Value: value.AppendTo(nil)}
}

func classicRecord(g *group) machine.Record {
	c := g.classic
	value := kmsg.GroupMetadataValue{Version: classicVersion, ProtocolType: c.protocolType, Generation: c.generation, CurrentStateTimestamp: c.sinceMs}
	if len(c.members) > 0 {
		value.Protocol, value.Leader = &c.protocol, &c.leader
	}
	for _, member := range c.sorted() {
		value.Members = append(value.Members, kmsg.GroupMetadataValueMember{
			MemberID: member.id, InstanceID: member.instance, ClientID: member.client.ID, ClientHost: member.client.Host,
			RebalanceTimeoutMillis: int32(member.rebalanceTimeout.Milliseconds()), SessionTimeoutMillis: int32(member.session.Milliseconds()),
			Subscription: member.metadata(c.protocol), Assignment: member.assignment,
		})
	}
	return machine.Record{Key: classicKey(g.id), Value: value.AppendTo(nil)}
}

func ownValue(message proto.Message) []byte {
	value, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend(kbin.AppendInt16(nil, ownVersion), message)
	if err != nil {
		panic(err) // all text is made valid when it comes in
	}
	return value
}

func consumerRecord(g *group) machine.Record {
	c := g.consumer
	return machine.Record{Key: consumerKey(g.id), Value: ownValue(&grouppb.Group{
		Epoch: c.epoch, TargetEpoch: c.targetEpoch, TopicsHash: c.topicsHash, EmptySince: c.emptySinceMs,
	})}
}

// memberRecord returns a tombstone for nil.
func memberRecord(groupID, id string, member *consumerMember) machine.Record {
	record := machine.Record{Key: kbin.AppendString(groupKey(memberKind, groupID), id)}
	if member == nil {
		return record
	}
	value := &grouppb.Member{
		InstanceId: member.instance, Rack: member.rack, ClientId: member.client.ID, ClientHost: member.client.Host, Principal: member.client.Principal,
		RebalanceTimeoutMs: int32(member.rebalanceTimeout.Milliseconds()), Topics: member.topics, Regex: member.regex, Assignor: member.assignor,
		Epoch: member.epoch, PreviousEpoch: member.previousEpoch, Waiting: member.waiting,
		Assigned: storePartitions(member.assigned.sorted(), member.assigned), Revoking: storePartitions(member.revoking.sorted(), member.revoking),
		Target: storePartitions(member.target, nil),
	}
	if member.classic() {
		value.Classic = &grouppb.Classic{SessionTimeoutMs: int32(member.session.Milliseconds())}
		for _, p := range member.protocols {
			value.Classic.Protocols = append(value.Classic.Protocols, &grouppb.Protocol{Name: p.Name, Metadata: p.Metadata})
		}
	}
	record.Value = ownValue(value)
	return record
}

func storePartitions(partitions []records.Partition, epochs holding) (stored []*grouppb.Partitions) {
	for id, indexes := range byTopic(partitions) {
		entry := &grouppb.Partitions{TopicId: id[:], Indexes: indexes}
		for _, index := range indexes {
			if epoch, held := epochs[records.Partition{Topic: id, Index: index}]; held {
				entry.Epochs = append(entry.Epochs, epoch)
			}
		}
		stored = append(stored, entry)
	}
	return stored
}

func readPartitions(stored []*grouppb.Partitions) holding {
	held := holding{}
	for _, entry := range stored {
		for i, index := range entry.GetIndexes() {
			p := records.Partition{Topic: metadatapb.UUIDFrom(entry.GetTopicId()), Index: index}
			if held[p] = 0; i < len(entry.GetEpochs()) {
				held[p] = entry.GetEpochs()[i]
			}
		}
	}
	return held
}

// Replay implements [machine.Machine].
func (m *Machine) Replay(record machine.Record, producerID int64) (err error) {
	key, value := &kbin.Reader{Src: record.Key}, &kbin.Reader{Src: record.Value}
	kind, g, version := key.Int16(), m.ensure(key.String()), value.Int16()
	switch {
	case kind == offsetType && version >= 0 && version <= offsetVersion:
		err = m.replayOffset(g, coordination.Partition{Topic: key.String(), Index: key.Int32()}, record.Value, producerID)
	case kind == classicType && version >= 0 && version <= classicVersion:
		g.classic, err = readClassic(record.Value)
	case kind == consumerKind && record.Value == nil:
		g.consumer = nil
	case kind == consumerKind && version == ownVersion:
		err = g.replayHead(value.Src)
	case kind == memberKind && version == ownVersion:
		err = g.replayMember(key.String(), record.Value == nil, value.Src)
	default:
		err = errUnknownFormat
	}
	if err == nil {
		err = key.Complete()
	}
	if err != nil {
		return fmt.Errorf("a record of type %d and version %d: %w", kind, version, err)
	}
	return nil
}

func (m *Machine) replayOffset(g *group, p coordination.Partition, stored []byte, producerID int64) error {
	if stored == nil {
		g.dropOffset(p)
		return nil
	}
	var value kmsg.OffsetCommitValue
	if err := value.ReadFrom(stored); err != nil {
		return err
	}
	o := offset{
		topicID: value.TopicID, offset: value.Offset, leaderEpoch: value.LeaderEpoch, metadata: value.Metadata,
		committedMs: value.CommitTimestamp, expiresMs: never,
	}
	if value.Version == expiringOffsetVersion {
		o.leaderEpoch, o.expiresMs = records.NoEpoch, value.ExpireTimestamp
	}
	m.putOffset(g, p, o, producerID)
	return nil
}

func readClassic(stored []byte) (*classicGroup, error) {
	c := newClassicGroup()
	if stored == nil {
		return c, nil
	}
	var value kmsg.GroupMetadataValue
	if err := value.ReadFrom(stored); err != nil {
		return c, err
	}
	c.protocolType, c.generation, c.sinceMs = value.ProtocolType, value.Generation, value.CurrentStateTimestamp
	c.protocol, c.leader = textOf(value.Protocol), textOf(value.Leader)
	for _, member := range value.Members {
		c.state = stable
		c.add(&classicMember{
			id: member.MemberID, instance: member.InstanceID, client: coordination.Client{ID: member.ClientID, Host: member.ClientHost},
			session: machine.Millis(member.SessionTimeoutMillis), rebalanceTimeout: machine.Millis(member.RebalanceTimeoutMillis),
			protocols: distinct([]protocol{{Name: c.protocol, Metadata: member.Subscription}}), assignment: slices.Clone(member.Assignment),
		})
	}
	return c, nil
}

func (g *group) replayHead(stored []byte) error {
	var value grouppb.Group
	if err := proto.Unmarshal(stored, &value); err != nil {
		return err
	}
	if g.consumer == nil {
		g.consumer = newConsumerGroup()
	}
	g.consumer.consumerHead = consumerHead{value.GetEpoch(), value.GetTargetEpoch(), value.GetTopicsHash(), value.GetEmptySince()}
	g.consumer.stored = g.consumer.consumerHead
	return nil
}

// replayMember may come before the group's head, of which compaction keeps only the last. It may also see two
// members with one instance id or partition, of which the one that came first is yet to change.
func (g *group) replayMember(id string, gone bool, stored []byte) error {
	if g.consumer == nil && gone {
		return nil
	} else if g.consumer == nil {
		g.consumer = newConsumerGroup()
	}
	c := g.consumer
	if old := c.members[id]; old != nil {
		c.remove(old)
	}
	if delete(c.changed, id); gone {
		return nil
	}
	var value grouppb.Member
	if err := proto.Unmarshal(stored, &value); err != nil {
		return err
	}
	member := &consumerMember{
		profile: profile{
			id: id, instance: value.InstanceId, rack: value.Rack,
			client:           coordination.Client{ID: value.GetClientId(), Host: value.GetClientHost(), Principal: value.GetPrincipal()},
			rebalanceTimeout: machine.Millis(value.GetRebalanceTimeoutMs()), topics: value.GetTopics(), regex: value.GetRegex(),
			assignor: value.GetAssignor(), session: machine.Millis(value.GetClassic().GetSessionTimeoutMs()),
		},
		epoch: value.GetEpoch(), previousEpoch: value.GetPreviousEpoch(), waiting: value.GetWaiting(),
		assigned: readPartitions(value.GetAssigned()), revoking: readPartitions(value.GetRevoking()), target: readPartitions(value.GetTarget()).sorted(),
	}
	for _, p := range value.GetClassic().GetProtocols() {
		member.protocols = append(member.protocols, protocol{Name: p.GetName(), Metadata: p.GetMetadata()})
	}
	c.add(member)
	return nil
}
