package native

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/handler"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/topicname"
	"github.com/balsa/balsa/proto/apipb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// maxNameBytes is what Kafka's protocol, and the coordinator's records, can hold.
const maxNameBytes = 1<<15 - 1

// FindCoordinator implements [apipb.GroupServiceServer].
func (s *Server) FindCoordinator(ctx context.Context, request *apipb.FindCoordinatorRequest) (*apipb.FindCoordinatorResponse, error) {
	found, err := s.coordinator(ctx, s.config.Caller(ctx), request.Group)
	return &apipb.FindCoordinatorResponse{Refusal: refusalOf(err), Coordinator: found}, nil
}

func (s *Server) coordinator(ctx context.Context, caller protocol.Caller, group string) (*apipb.BrokerAddress, error) {
	service := s.config.Service
	if err := service.Access(caller).Check(acl.Describe, acl.Group(group)); err != nil {
		return nil, err
	}
	why := "the group's partition has no leader that this listener can name"
	if service.Image().Topics().ByName(topicname.Offsets) == nil {
		ctx, cancel := context.WithTimeout(ctx, maxWait)
		defer cancel()
		reply, err := service.CreateOwnTopic(ctx, caller, topicname.Offsets)
		for _, result := range reply.GetCreateTopics().GetResults() {
			if result.Error != nil {
				err = result.Error
			}
		}
		if err != nil {
			why = topicname.Offsets + " cannot be created: " + err.Error()
		}
	}
	img := service.Image()
	if b, found := img.Cluster().Broker(coordination.Leader(group, img.Topics().ByName(topicname.Offsets))); found {
		if address := addressOf(b, caller); address != nil {
			return address, nil
		}
	}
	return nil, refuse(kerr.CoordinatorNotAvailable, "%s", why)
}

// asMember runs a member's request, and returns its refusal or nil.
func (s *Server) asMember(ctx context.Context, member *apipb.GroupMember, work func(context.Context, protocol.Caller, coordination.Groups) error) *apipb.Refusal {
	if member.GetGroup() == "" || len(member.Group) > maxNameBytes || len(member.Id) > maxNameBytes {
		return refusalOf(refuse(kerr.InvalidGroupID, "a group needs a name, and neither that nor a member's id may have more than %d bytes", maxNameBytes))
	}
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	caller := s.config.Caller(ctx)
	groups, _ := s.config.Service.Groups(caller)
	return refusalOf(work(ctx, caller, groups))
}

// Heartbeat implements [apipb.GroupServiceServer].
func (s *Server) Heartbeat(ctx context.Context, request *apipb.HeartbeatRequest) (*apipb.HeartbeatResponse, error) {
	response := new(apipb.HeartbeatResponse)
	response.Refusal = s.asMember(ctx, request.Member, func(ctx context.Context, caller protocol.Caller, groups coordination.Groups) error {
		// A request that leaves nothing out is always answered with the whole assignment.
		full := &kmsg.ConsumerGroupHeartbeatRequest{
			Version: 1, Group: request.Member.Group, MemberID: request.Member.Id, MemberEpoch: request.Member.Epoch,
			RebalanceTimeoutMillis: request.RebalanceTimeoutMs, SubscribedTopicNames: append([]string{}, request.Topics...),
			Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
		}
		for _, owned := range request.Owned {
			full.Topics = append(full.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: metadatapb.UUIDFrom(owned.TopicId), Partitions: owned.Partitions})
		}
		answer, err := groups.ConsumerHeartbeat(ctx, handler.GroupClient(caller), full)
		if err != nil {
			return err
		}
		if response.Epoch, response.IntervalMs = answer.MemberEpoch, answer.HeartbeatIntervalMillis; answer.Assignment != nil {
			for _, topic := range answer.Assignment.Topics {
				response.Assigned = append(response.Assigned, &apipb.TopicPartitions{TopicId: topic.TopicID[:], Partitions: topic.Partitions})
			}
		}
		return nil
	})
	return response, nil
}

func memberOf(m *apipb.GroupMember) coordination.Member {
	return coordination.Member{ID: m.Id, Generation: m.Epoch}
}

// CommitOffsets implements [apipb.GroupServiceServer].
func (s *Server) CommitOffsets(ctx context.Context, request *apipb.CommitOffsetsRequest) (*apipb.CommitOffsetsResponse, error) {
	return &apipb.CommitOffsetsResponse{Refusal: s.asMember(ctx, request.Member, func(ctx context.Context, caller protocol.Caller, groups coordination.Groups) error {
		commit := coordination.Commit{Group: request.Member.Group, Member: memberOf(request.Member), KnowsEpochs: true}
		for _, o := range request.Offsets {
			topic, id, err := s.locate(caller, acl.Read, o.Partition)
			if err != nil {
				return err
			}
			commit.Offsets = append(commit.Offsets, coordination.Offset{
				Partition: coordination.Partition{Topic: topic.Name(), Index: id.Index}, TopicID: id.Topic, Offset: o.Offset, LeaderEpoch: o.LeaderEpoch,
			})
		}
		if err := groups.Commit(ctx, commit); err != nil {
			return err
		}
		return firstRefusal(commit.Offsets)
	})}, nil
}

func firstRefusal(offsets []coordination.Offset) error {
	for _, o := range offsets {
		if o.Code != 0 {
			code := kerr.TypedErrorForCode(o.Code)
			return refuse(code, "partition %d of %s: %s", o.Index, o.Topic, code.Description)
		}
	}
	return nil
}

// GetOffsets implements [apipb.GroupServiceServer].
func (s *Server) GetOffsets(ctx context.Context, request *apipb.GetOffsetsRequest) (*apipb.GetOffsetsResponse, error) {
	response := new(apipb.GetOffsetsResponse)
	response.Refusal = s.asMember(ctx, request.Member, func(ctx context.Context, caller protocol.Caller, groups coordination.Groups) error {
		query := coordination.OffsetQuery{Group: request.Member.Group, Member: new(memberOf(request.Member)), OnlyStable: true}
		for _, key := range request.Partitions {
			topic, id, err := s.locate(caller, acl.Describe, key)
			if err != nil {
				return err
			}
			query.Partitions = append(query.Partitions, coordination.Partition{Topic: topic.Name(), Index: id.Index})
		}
		offsets, err := groups.Offsets(ctx, query)
		if err != nil {
			return err
		}
		for i, o := range offsets {
			response.Offsets = append(response.Offsets, &apipb.GroupOffset{Partition: request.Partitions[i], Offset: o.Offset, LeaderEpoch: o.LeaderEpoch})
		}
		return firstRefusal(offsets)
	})
	return response, nil
}
