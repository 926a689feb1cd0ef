package broker

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/security/acl"
)

// guardedGroups is the group coordinator as one caller may use it.
type guardedGroups struct {
	inner  coordination.Groups
	access acl.Access
}

// allowed does some work unless a check has failed.
func allowed[T any](refusal error, work func() (T, error)) (result T, _ error) {
	if refusal != nil {
		return result, refusal
	}
	return work()
}

// checkTopics wants a right to the topic of every item.
func checkTopics[T any](access acl.Access, op acl.Operation, items []T, topicOf func(T) string) error {
	for i, item := range items {
		if i == 0 || topicOf(item) != topicOf(items[i-1]) {
			if err := access.Check(op, acl.Topic(topicOf(item))); err != nil {
				return err
			}
		}
	}
	return nil
}

func topicOf(p coordination.Partition) string { return p.Topic }

func (g guardedGroups) check(op acl.Operation, group string) error {
	return g.access.Check(op, acl.Group(group))
}

func (g guardedGroups) Join(ctx context.Context, client coordination.Client, request *kmsg.JoinGroupRequest) (*kmsg.JoinGroupResponse, error) {
	return allowed(g.check(acl.Read, request.Group), func() (*kmsg.JoinGroupResponse, error) { return g.inner.Join(ctx, client, request) })
}

func (g guardedGroups) Sync(ctx context.Context, request *kmsg.SyncGroupRequest) (*kmsg.SyncGroupResponse, error) {
	return allowed(g.check(acl.Read, request.Group), func() (*kmsg.SyncGroupResponse, error) { return g.inner.Sync(ctx, request) })
}

func (g guardedGroups) Heartbeat(ctx context.Context, group string, member coordination.Member) error {
	if err := g.check(acl.Read, group); err != nil {
		return err
	}
	return g.inner.Heartbeat(ctx, group, member)
}

func (g guardedGroups) Leave(ctx context.Context, group string, members []coordination.Member) ([]int16, error) {
	return allowed(g.check(acl.Read, group), func() ([]int16, error) { return g.inner.Leave(ctx, group, members) })
}

func (g guardedGroups) ConsumerHeartbeat(
	ctx context.Context, client coordination.Client, request *kmsg.ConsumerGroupHeartbeatRequest,
) (*kmsg.ConsumerGroupHeartbeatResponse, error) {
	err := g.check(acl.Read, request.Group)
	if err == nil {
		err = checkTopics(g.access, acl.Describe, request.SubscribedTopicNames, func(name string) string { return name })
	}
	return allowed(err, func() (*kmsg.ConsumerGroupHeartbeatResponse, error) {
		return g.inner.ConsumerHeartbeat(ctx, client, request)
	})
}

func (g guardedGroups) Commit(ctx context.Context, commit coordination.Commit) error {
	err := g.check(acl.Read, commit.Group)
	if err == nil && commit.Producer != nil {
		err = g.access.Check(acl.Write, acl.TransactionalID(commit.Producer.TransactionalID))
	}
	if err == nil {
		err = checkTopics(g.access, acl.Read, commit.Offsets, func(o coordination.Offset) string { return o.Topic })
	}
	if err != nil {
		return err
	}
	return g.inner.Commit(ctx, commit)
}

func (g guardedGroups) Offsets(ctx context.Context, query coordination.OffsetQuery) ([]coordination.Offset, error) {
	err := g.check(acl.Describe, query.Group)
	if err == nil {
		err = checkTopics(g.access, acl.Describe, query.Partitions, topicOf)
	}
	offsets, err := allowed(err, func() ([]coordination.Offset, error) { return g.inner.Offsets(ctx, query) })
	if query.All {
		offsets = slices.DeleteFunc(offsets, func(o coordination.Offset) bool { return !g.access.May(acl.Describe, acl.Topic(o.Topic)) })
	}
	return offsets, err
}

func (g guardedGroups) DeleteOffsets(ctx context.Context, group string, partitions []coordination.Partition) ([]int16, error) {
	err := g.check(acl.Delete, group)
	if err == nil {
		err = checkTopics(g.access, acl.Read, partitions, topicOf)
	}
	return allowed(err, func() ([]int16, error) { return g.inner.DeleteOffsets(ctx, group, partitions) })
}

func (g guardedGroups) List(ctx context.Context) ([]kmsg.ListGroupsResponseGroup, error) {
	groups, err := g.inner.List(ctx)
	if !g.access.May(acl.Describe, acl.Cluster) {
		groups = slices.DeleteFunc(groups, func(l kmsg.ListGroupsResponseGroup) bool { return !g.access.May(acl.Describe, acl.Group(l.Group)) })
	}
	return groups, err
}

func (g guardedGroups) DescribeClassic(ctx context.Context, group string) (kmsg.DescribeGroupsResponseGroup, error) {
	return allowed(g.check(acl.Describe, group), func() (kmsg.DescribeGroupsResponseGroup, error) { return g.inner.DescribeClassic(ctx, group) })
}

func (g guardedGroups) DescribeConsumer(ctx context.Context, group string) (none kmsg.ConsumerGroupDescribeResponseGroup, _ error) {
	described, err := allowed(g.check(acl.Describe, group), func() (kmsg.ConsumerGroupDescribeResponseGroup, error) {
		return g.inner.DescribeConsumer(ctx, group)
	})
	for _, member := range described.Members {
		for _, topic := range slices.Concat(member.Assignment.TopicPartitions, member.TargetAssignment.TopicPartitions) {
			if !g.access.May(acl.Describe, acl.Topic(topic.Topic)) {
				return none, nodepb.Errorf(kerr.TopicAuthorizationFailed.Code, "the group reads a topic that the caller may not describe")
			}
		}
	}
	return described, err
}

func (g guardedGroups) Delete(ctx context.Context, group string) error {
	if err := g.check(acl.Delete, group); err != nil {
		return err
	}
	return g.inner.Delete(ctx, group)
}
