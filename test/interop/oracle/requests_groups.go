package oracle

import (
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// This file has short ways to write requests about [theGroup], which reads the orders. Each is in the forms of both
// the old and the new versions.

const instance = "instance"

func findCoordinator(kind int8, keys ...string) *kmsg.FindCoordinatorRequest {
	return &kmsg.FindCoordinatorRequest{CoordinatorType: kind, CoordinatorKey: keys[0], CoordinatorKeys: keys}
}

func speaking(name string, topics ...string) kmsg.JoinGroupRequestProtocol {
	return kmsg.JoinGroupRequestProtocol{Name: name, Metadata: (&kmsg.ConsumerMemberMetadata{Topics: topics}).AppendTo(nil)}
}

// join speaks "range" unless it is told otherwise.
func join(member string, protocols ...kmsg.JoinGroupRequestProtocol) *kmsg.JoinGroupRequest {
	if protocols == nil {
		protocols = append(protocols, speaking("range", orders))
	}
	return &kmsg.JoinGroupRequest{
		Group: theGroup, SessionTimeoutMillis: 5 * minute, RebalanceTimeoutMillis: 5 * minute, MemberID: member,
		ProtocolType: "consumer", Protocols: protocols,
	}
}

func joinAs(instance, member string) *kmsg.JoinGroupRequest {
	return changed(join(member), func(r *kmsg.JoinGroupRequest) { r.InstanceID = &instance })
}

func given(member string, partitions ...int32) kmsg.SyncGroupRequestGroupAssignment {
	assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: orders, Partitions: partitions}}}
	return kmsg.SyncGroupRequestGroupAssignment{MemberID: member, MemberAssignment: assignment.AppendTo(nil)}
}

func syncGroup(member string, generation int32, assignments ...kmsg.SyncGroupRequestGroupAssignment) *kmsg.SyncGroupRequest {
	return &kmsg.SyncGroupRequest{
		Group: theGroup, Generation: generation, MemberID: member, ProtocolType: new("consumer"), Protocol: new("range"), GroupAssignment: assignments,
	}
}

func heartbeat(member string, generation int32) *kmsg.HeartbeatRequest {
	return &kmsg.HeartbeatRequest{Group: theGroup, Generation: generation, MemberID: member}
}

func heartbeatAs(instance, member string, generation int32) kmsg.Request {
	return changed(heartbeat(member, generation), func(r *kmsg.HeartbeatRequest) { r.InstanceID = &instance })
}

func leave(members ...string) *kmsg.LeaveGroupRequest {
	request := &kmsg.LeaveGroupRequest{Group: theGroup, MemberID: members[0]}
	for _, member := range members {
		request.Members = append(request.Members, kmsg.LeaveGroupRequestMember{MemberID: member})
	}
	return request
}

func leaveAs(instance, member string) kmsg.Request {
	return changed(leave(member), func(r *kmsg.LeaveGroupRequest) { r.Members[0].InstanceID = &instance })
}

// subscribe joins with the consumer protocol.
func subscribe(member string, topics ...string) *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{
		Group: theGroup, MemberID: member, RebalanceTimeoutMillis: 5 * minute, SubscribedTopicNames: topics,
		ServerAssignor: new("range"), Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
}

// beat is a heartbeat of the consumer protocol that has no news.
func beat(member string, epoch int32) *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{Group: theGroup, MemberID: member, MemberEpoch: epoch, RebalanceTimeoutMillis: -1}
}

func owning(member string, epoch int32, partitions ...int32) *kmsg.ConsumerGroupHeartbeatRequest {
	request := beat(member, epoch)
	request.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{{TopicID: idOf(orders), Partitions: partitions}}
	return request
}

func static(request *kmsg.ConsumerGroupHeartbeatRequest) kmsg.Request {
	request.InstanceID = new(instance)
	return request
}

func describeGroups(groups ...string) kmsg.Request {
	return &kmsg.DescribeGroupsRequest{Groups: groups}
}

func describeConsumers(groups ...string) kmsg.Request {
	return &kmsg.ConsumerGroupDescribeRequest{Groups: groups}
}

func deleteGroups(groups ...string) kmsg.Request { return &kmsg.DeleteGroupsRequest{Groups: groups} }

// commitOffset commits an offset that tells the generation.
func commitOffset(member string, generation int32, partitions ...int32) *kmsg.OffsetCommitRequest {
	topic := kmsg.OffsetCommitRequestTopic{Topic: orders, TopicID: idOf(orders)}
	for _, p := range partitions {
		topic.Partitions = append(topic.Partitions,
			kmsg.OffsetCommitRequestTopicPartition{Partition: p, Offset: 10 + int64(generation), LeaderEpoch: 7, Metadata: new("a note")})
	}
	return &kmsg.OffsetCommitRequest{
		Group: theGroup, Generation: generation, MemberID: member, RetentionTimeMillis: -1, Topics: []kmsg.OffsetCommitRequestTopic{topic},
	}
}

// fetchOffsets asks for some partitions, or for all.
func fetchOffsets(partitions ...int32) *kmsg.OffsetFetchRequest {
	request := &kmsg.OffsetFetchRequest{Group: theGroup, Groups: []kmsg.OffsetFetchRequestGroup{{Group: theGroup, MemberEpoch: -1}}}
	if partitions != nil {
		request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: orders, Partitions: partitions}}
		request.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: orders, TopicID: idOf(orders), Partitions: partitions}}
	}
	return request
}

func fetchOffsetsAs(member string, epoch int32) kmsg.Request {
	return changed(fetchOffsets(0), func(r *kmsg.OffsetFetchRequest) { r.Groups[0].MemberID, r.Groups[0].MemberEpoch = &member, epoch })
}

func stable(request *kmsg.OffsetFetchRequest) kmsg.Request {
	request.RequireStable = true
	return request
}

func deleteOffset(topic string, partition int32) kmsg.Request {
	return &kmsg.OffsetDeleteRequest{Group: theGroup, Topics: []kmsg.OffsetDeleteRequestTopic{
		{Topic: topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: partition}}},
	}}
}

// sentElsewhere gives a request the group or the transactional id that another broker coordinates.
func sentElsewhere(request kmsg.Request) kmsg.Request {
	fields := reflect.ValueOf(request).Elem()
	if id := fields.FieldByName("Group"); id.IsValid() && request.Key() != kmsg.AddOffsetsToTxn.Int16() {
		id.SetString(elsewhere)
	} else {
		fields.FieldByName("TransactionalID").SetString(elsewhere)
	}
	return nothing.with(request)
}
