package coordinator

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/broker/internal/coordinator/group"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/topicname"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/publisher"
)

// GroupCoordinator owns the partitions of the offsets topic that its broker leads.
type GroupCoordinator struct {
	*shards[*group.Machine]
	all *Coordinators
}

var (
	_ publisher.Coordinator = (*GroupCoordinator)(nil)
	_ coordination.Groups   = (*GroupCoordinator)(nil)
)

func newGroupCoordinator(all *Coordinators) *GroupCoordinator {
	settings := all.config.Node.Groups
	return &GroupCoordinator{all: all, shards: newShards(all.config, "group", topicname.Offsets, settings.CommitTimeout, func() *group.Machine {
		return group.New(group.Config{
			Groups: settings, Policy: all.config.Node.Security.Policy, NewID: func() string { return metadatapb.NewUUID().String() }, Logger: all.config.Logger,
		})
	})}
}

// park waits for an answer that a later step may give. That can take minutes, so begin must drop whatever of the
// request holds on to its frame.
func park[T any](ctx context.Context, c *GroupCoordinator, id string, begin func(*group.Machine, func(*T)) error) (*T, error) {
	s, err := c.shardFor(ctx, id, writes)
	if err != nil {
		return nil, err
	}
	answers := make(chan *T, 1)
	if err := s.step(func(m *group.Machine) error { return begin(m, func(answer *T) { answers <- answer }) }); err != nil {
		return nil, cmp.Or(s.settle(ctx), err)
	}
	select {
	case answer := <-answers:
		return answer, s.settle(ctx)
	case <-s.life.Done():
	case <-ctx.Done():
	}
	return nil, errNotCoordinator
}

// Join implements [coordination.Groups].
func (c *GroupCoordinator) Join(ctx context.Context, client coordination.Client, request *kmsg.JoinGroupRequest) (*kmsg.JoinGroupResponse, error) {
	return park(ctx, c, request.Group, func(m *group.Machine, reply func(*kmsg.JoinGroupResponse)) error {
		defer func() { request.Protocols, request.UnknownTags = nil, kmsg.Tags{} }()
		return m.Join(client, request, reply)
	})
}

// Sync implements [coordination.Groups].
func (c *GroupCoordinator) Sync(ctx context.Context, request *kmsg.SyncGroupRequest) (*kmsg.SyncGroupResponse, error) {
	return park(ctx, c, request.Group, func(m *group.Machine, reply func(*kmsg.SyncGroupResponse)) error {
		defer func() { request.GroupAssignment, request.UnknownTags = nil, kmsg.Tags{} }()
		return m.Sync(request, reply)
	})
}

// Heartbeat implements [coordination.Groups]. A member that is alive stays so while the log is stuck.
func (c *GroupCoordinator) Heartbeat(ctx context.Context, id string, member coordination.Member) error {
	s, err := c.shardOf(ctx, id)
	if err != nil {
		return err
	}
	if err = s.step(func(m *group.Machine) error { return m.Heartbeat(id, member) }); err != nil {
		return cmp.Or(s.settle(ctx), err)
	}
	return nil
}

// Leave implements [coordination.Groups].
func (c *GroupCoordinator) Leave(ctx context.Context, id string, members []coordination.Member) ([]int16, error) {
	return ask(ctx, c.shards, id, writes, func(m *group.Machine) ([]int16, error) {
		codes := make([]int16, len(members))
		for i, err := range m.Leave(id, members) {
			if err != nil {
				codes[i] = codeOf(err).Code
			}
		}
		return codes, nil
	})
}

// ConsumerHeartbeat implements [coordination.Groups].
func (c *GroupCoordinator) ConsumerHeartbeat(
	ctx context.Context, client coordination.Client, request *kmsg.ConsumerGroupHeartbeatRequest,
) (*kmsg.ConsumerGroupHeartbeatResponse, error) {
	return ask(ctx, c.shards, request.Group, request.MemberEpoch <= 0, func(m *group.Machine) (*kmsg.ConsumerGroupHeartbeatResponse, error) {
		return m.ConsumerHeartbeat(client, request)
	})
}

// Commit implements [coordination.Groups].
func (c *GroupCoordinator) Commit(ctx context.Context, commit coordination.Commit) error {
	s, err := c.shardFor(ctx, commit.Group, writes)
	if err != nil {
		return err
	} else if commit.Producer == nil {
		return s.do(ctx, func(m *group.Machine) error { return m.Commit(commit) })
	}

	h := batch.Header{Attributes: batch.Transactional, ProducerID: commit.Producer.ID, ProducerEpoch: commit.Producer.Epoch, BaseSequence: batch.NoSequence}
	guard, opens, err := c.config.Replicas.Guard(s.id, h)
	if opens {
		err = c.all.Transactions.Verify(ctx, *commit.Producer, []coordination.Partition{{Topic: c.topic, Index: s.id.Index}}, []*records.Guard{&guard})[0]
	}
	if err != nil {
		return writeFailure(err)
	}
	return s.do(ctx, func(m *group.Machine) error {
		decided, err := m.DecideCommit(commit)
		if len(decided) == 0 {
			return err
		}
		if err := s.appendRecords(h, decided, guard); err != nil {
			return writeFailure(err)
		}
		for _, record := range decided {
			err = cmp.Or(err, m.Replay(record, h.ProducerID))
		}
		return err
	})
}

// appendMarker ends a transaction in a partition of the offsets topic.
func (c *GroupCoordinator) appendMarker(ctx context.Context, partition int32, marker batch.Batch, guard records.Guard) (waitFunc, error) {
	s, err := c.shardAt(ctx, partition)
	if err == nil {
		err = s.step(func(m *group.Machine) error {
			if err := s.append(marker, guard); err != nil {
				return err
			}
			return replay(m, marker)
		})
	}
	if codeOf(err) == kerr.NotCoordinator {
		err = refuse(kerr.NotLeaderForPartition, "%v", err)
	}
	return s.settle, err
}

// Offsets implements [coordination.Groups].
func (c *GroupCoordinator) Offsets(ctx context.Context, query coordination.OffsetQuery) ([]coordination.Offset, error) {
	return ask(ctx, c.shards, query.Group, reads, func(m *group.Machine) ([]coordination.Offset, error) { return m.Offsets(query) })
}

// DeleteOffsets implements [coordination.Groups].
func (c *GroupCoordinator) DeleteOffsets(ctx context.Context, id string, partitions []coordination.Partition) ([]int16, error) {
	return ask(ctx, c.shards, id, writes, func(m *group.Machine) ([]int16, error) { return m.DeleteOffsets(id, partitions) })
}

// List implements [coordination.Groups].
func (c *GroupCoordinator) List(ctx context.Context) ([]kmsg.ListGroupsResponseGroup, error) {
	listed, err := collect(ctx, c.shards, (*group.Machine).List)
	slices.SortFunc(listed, func(a, b kmsg.ListGroupsResponseGroup) int { return cmp.Compare(a.Group, b.Group) })
	return listed, err
}

// DescribeClassic implements [coordination.Groups].
func (c *GroupCoordinator) DescribeClassic(ctx context.Context, id string) (kmsg.DescribeGroupsResponseGroup, error) {
	return ask(ctx, c.shards, id, reads, func(m *group.Machine) (kmsg.DescribeGroupsResponseGroup, error) { return m.DescribeClassic(id) })
}

// DescribeConsumer implements [coordination.Groups].
func (c *GroupCoordinator) DescribeConsumer(ctx context.Context, id string) (kmsg.ConsumerGroupDescribeResponseGroup, error) {
	return ask(ctx, c.shards, id, reads, func(m *group.Machine) (kmsg.ConsumerGroupDescribeResponseGroup, error) { return m.DescribeConsumer(id) })
}

// Delete implements [coordination.Groups].
func (c *GroupCoordinator) Delete(ctx context.Context, id string) error {
	_, err := ask(ctx, c.shards, id, writes, func(m *group.Machine) (struct{}, error) { return struct{}{}, m.Delete(id) })
	return err
}

// dropDeletedTopics skips the shards that are loading, or have ended: a load ends with the same clean-up.
func (c *GroupCoordinator) dropDeletedTopics() {
	for _, s := range c.loadedShards() {
		_ = s.step(func(m *group.Machine) error { m.DropDeletedTopics(); return nil })
	}
}
