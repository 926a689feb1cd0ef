package group

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/broker/internal/coordinator/machine"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/spec"
	"github.com/balsa/balsa/proto/metadatapb"
)

// never is the expiry of an offset that has none of its own.
const never = -1

// offset is a committed offset, or one that a transaction would commit.
type offset struct {
	// topicID is zero for one with an expiry of its own, whose format has no room for it.
	topicID                metadatapb.UUID
	offset                 int64
	leaderEpoch            int32
	metadata               string
	committedMs, expiresMs int64
	// order tells which of two records came later.
	order int64
}

// Commit stores offsets outside a transaction.
func (m *Machine) Commit(commit coordination.Commit) error {
	decided, err := m.DecideCommit(commit)
	m.Write(decided...)
	for _, record := range decided {
		err = m.Replay(record, batch.NoProducer)
	}
	return err
}

// DecideCommit returns the records of a commit, and sets the codes of the offsets that it leaves out. The log may yet
// refuse those of a transaction, so they count only once they are replayed.
func (m *Machine) DecideCommit(commit coordination.Commit) (decided []machine.Record, err error) {
	mayCommit, err := m.checkCommitter(commit)
	if err != nil {
		return nil, err
	}
	bytes := 0
	for i := range commit.Offsets {
		o := &commit.Offsets[i]
		t := m.Image.Topics().ByName(o.Topic)
		switch {
		case t == nil || o.Index < 0 || o.Index >= t.PartitionCount() || o.TopicID != metadatapb.UUID{} && o.TopicID != t.ID():
			o.Code = kerr.UnknownTopicOrPartition.Code
			continue
		case len(o.Metadata) > min(m.config.MaxMetadataBytes, machine.MaxNameBytes):
			o.Code = kerr.OffsetMetadataTooLarge.Code
			continue
		case mayCommit != nil && !mayCommit(records.Partition{Topic: t.ID(), Index: o.Index}):
			return nil, refuse(kerr.StaleMemberEpoch, "partition %d of %s was not the member's at epoch %d, or is no longer", o.Index, o.Topic, commit.Member.Generation)
		}
		stored := offset{topicID: t.ID(), offset: o.Offset, leaderEpoch: o.LeaderEpoch, metadata: o.Metadata, committedMs: m.Now.UnixMilli(), expiresMs: never}
		if commit.Retention != nil {
			stored.expiresMs = max(stored.committedMs+commit.Retention.Milliseconds(), 0)
		}
		record := offsetRecord(commit.Group, o.Partition, stored)
		if bytes += len(record.Key) + len(record.Value); bytes > maxGroupBytes {
			return nil, refuse(kerr.InvalidCommitOffsetSize, "the offsets take more than %d MiB; commit fewer at a time", maxGroupBytes>>20)
		}
		decided = append(decided, record)
	}
	return decided, nil
}

// checkCommitter returns a test of each partition if the committer may have only some.
func (m *Machine) checkCommitter(commit coordination.Commit) (func(records.Partition) bool, error) {
	g, who := m.groups[commit.Group], commit.Member
	anonymous := who.Generation < 0 && who.ID == "" && who.InstanceID == nil
	switch {
	case g == nil && who.Generation >= 0:
		return nil, notFound(commit.Group)
	case g == nil:
		return nil, m.mayCreate(commit.Group)
	case who.Generation < 0 && g.empty(), anonymous && commit.Producer != nil: // such a producer is fenced by its own epoch
		return nil, nil
	case g.consumer != nil:
		return g.consumer.checkCommitter(commit)
	}
	member, err := g.classic.current(who)
	switch {
	case err != nil || commit.Producer != nil:
	case g.classic.state == completing:
		err = errRebalancing
	default:
		m.keepAlive(g, member)
	}
	return nil, err
}

func (c *consumerGroup) checkCommitter(commit coordination.Commit) (func(records.Partition) bool, error) {
	who := commit.Member
	member, err := c.find(coordination.Member{ID: who.ID})
	switch {
	case err != nil:
		return nil, err
	case !member.classic() && !commit.KnowsEpochs && commit.Producer == nil:
		return nil, refuse(kerr.UnsupportedVersion, "a member of the consumer protocol needs version 9 of OffsetCommit")
	case member.classic() || who.Generation >= member.epoch || member.epoch == awayEpoch:
		return nil, member.checkEpoch(who.Generation)
	}
	// Its epoch may have moved on while the commit was on its way, which matters only if the partition has.
	return func(p records.Partition) bool {
		since, has := member.assigned[p]
		if !has {
			since, has = member.revoking[p]
		}
		return has && since <= who.Generation
	}, nil
}

func (member *consumerMember) checkEpoch(epoch int32) error {
	switch {
	case epoch == member.epoch:
		return nil
	case member.classic():
		return illegalGeneration(epoch, member.epoch)
	}
	return refuse(kerr.StaleMemberEpoch, "the member's epoch is %d, not %d", member.epoch, epoch)
}

func (m *Machine) putOffset(g *group, p coordination.Partition, o offset, producerID int64) {
	m.offsetRecords++
	if o.order = m.offsetRecords; producerID == batch.NoProducer {
		g.offsets[p] = o
		return
	}
	if g.pending == nil {
		g.pending = map[int64]map[coordination.Partition]offset{}
	}
	if g.pending[producerID] == nil {
		g.pending[producerID] = map[coordination.Partition]offset{}
	}
	if m.committing[producerID] == nil {
		m.committing[producerID] = map[*group]bool{}
	}
	g.pending[producerID][p], m.committing[producerID][g] = o, true
}

// dropOffset takes the pending offsets too, as compaction would.
func (g *group) dropOffset(p coordination.Partition) {
	delete(g.offsets, p)
	for producerID, pending := range g.pending {
		if delete(pending, p); len(pending) == 0 {
			delete(g.pending, producerID)
		}
	}
}

// EndTransaction implements [machine.Machine]. A pending offset wins only over one that was written before it, since
// that is what compaction would leave.
func (m *Machine) EndTransaction(producerID int64, commit bool) {
	for g := range m.committing[producerID] {
		for p, o := range g.pending[producerID] {
			if commit && o.order > g.offsets[p].order {
				g.offsets[p] = o
			}
		}
		delete(g.pending, producerID)
	}
	delete(m.committing, producerID)
}

func (g *group) isPending(p coordination.Partition) bool {
	for _, pending := range g.pending {
		if _, found := pending[p]; found {
			return true
		}
	}
	return false
}

// topicOf returns the id of an offset's topic, or false if that is gone.
func (m *Machine) topicOf(p coordination.Partition, o offset) (metadatapb.UUID, bool) {
	t := m.Image.Topics().ByName(p.Topic)
	if t == nil {
		return metadatapb.UUID{}, false
	}
	return t.ID(), o.topicID == t.ID() || o.topicID == metadatapb.UUID{}
}

// Offsets returns those that are asked for, or all in order.
func (m *Machine) Offsets(query coordination.OffsetQuery) ([]coordination.Offset, error) {
	g := m.groups[query.Group]
	if g == nil {
		g = &group{}
	}
	if who := query.Member; who != nil && g.consumer != nil {
		member, err := g.consumer.find(*who)
		if err == nil {
			err = member.checkEpoch(who.Generation)
		}
		if err != nil {
			return nil, err
		}
	}
	if query.All {
		query.Partitions = slices.SortedFunc(maps.Keys(g.offsets), coordination.Partition.Compare)
	}
	found := make([]coordination.Offset, 0, len(query.Partitions))
	for _, p := range query.Partitions {
		o, committed := g.offsets[p]
		id, exists := m.topicOf(p, o)
		result := coordination.Offset{Partition: p, TopicID: id, Offset: -1, LeaderEpoch: -1}
		switch {
		case query.All && !exists:
			continue
		case query.OnlyStable && g.isPending(p):
			result.Code = kerr.UnstableOffsetCommit.Code
		case committed && exists:
			result.Offset, result.LeaderEpoch, result.Metadata = o.offset, o.leaderEpoch, o.metadata
		}
		found = append(found, result)
	}
	return found, nil
}

// subscribed returns a test for the topics that the group's members may be reading.
func (g *group) subscribed() func(topic string) bool {
	if g.consumer != nil {
		return g.consumer.covers
	}
	topics, known := g.classic.subscriptions()
	return func(topic string) bool { return !known || topics[topic] }
}

// DeleteOffsets returns a code for each partition.
func (m *Machine) DeleteOffsets(id string, partitions []coordination.Partition) ([]int16, error) {
	g := m.groups[id]
	if g == nil {
		return nil, notFound(id)
	} else if g.consumer == nil && !g.empty() && g.classic.protocolType != consumerType {
		return nil, refuse(kerr.NonEmptyGroup, "group %.200q has members, and they are no consumers", id)
	}
	codes, subscribed, doomed := make([]int16, len(partitions)), g.subscribed(), map[coordination.Partition]bool{}
	for i, p := range partitions {
		if doomed[p] = !subscribed(p.Topic); !doomed[p] {
			codes[i] = kerr.GroupSubscribedToTopic.Code
		}
	}
	m.deleteOffsets(g, func(p coordination.Partition, _ offset) bool { return doomed[p] })
	return codes, nil
}

// deleteOffsets deletes the offsets of each partition whose latest is doomed, be that pending or not.
func (m *Machine) deleteOffsets(g *group, doomed func(coordination.Partition, offset) bool) {
	latest := g.offsets
	if len(g.pending) > 0 {
		latest = maps.Clone(g.offsets)
	}
	for _, pending := range g.pending {
		for p, o := range pending {
			if o.order > latest[p].order {
				latest[p] = o
			}
		}
	}
	var partitions []coordination.Partition
	for p, o := range latest {
		if doomed(p, o) {
			partitions = append(partitions, p)
		}
	}
	slices.SortFunc(partitions, coordination.Partition.Compare)
	for _, p := range partitions {
		g.dropOffset(p)
		m.Write(machine.Record{Key: offsetKey(g.id, p)})
		m.Cut()
	}
}

// DropDeletedTopics deletes the offsets of topics that are gone, even if another has taken the name.
func (m *Machine) DropDeletedTopics() {
	for _, g := range m.sortedGroups() {
		m.deleteOffsets(g, func(p coordination.Partition, o offset) bool {
			_, exists := m.topicOf(p, o)
			return !exists
		})
	}
}

// expireOffsets deletes the offsets that no member has needed, and nobody has changed, for the time of retention. A
// group that is left with nothing goes too.
func (m *Machine) expireOffsets() {
	now, retention := m.Now.UnixMilli(), m.config.RetentionMinutes*time.Minute.Milliseconds()
	for _, g := range m.sortedGroups() {
		subscribed, idleSince := g.subscribed(), int64(0)
		switch {
		case spec.OwnsGroup(m.Image, g.id): // which has no members, and would begin again from the start
			continue
		case g.consumer != nil && g.empty():
			idleSince = g.consumer.emptySinceMs
		case g.empty():
			idleSince = g.classic.sinceMs
		case g.consumer == nil && g.classic.state != stable:
			continue
		}
		m.deleteOffsets(g, func(p coordination.Partition, o offset) bool {
			expires := o.expiresMs
			if expires == never {
				expires = max(o.committedMs, idleSince) + retention
			}
			return expires <= now && !subscribed(p.Topic) && !g.isPending(p)
		})
		if g.empty() && len(g.offsets)+len(g.pending)+len(g.classic.promised) == 0 {
			m.delete(g)
			m.Cut()
		}
	}
}
