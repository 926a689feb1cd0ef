package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/security/acl"
)

var alterReassignmentsAPI = api{
	key: kmsg.AlterPartitionAssignments, minVersion: 0, maxVersion: 1, answer: typed(alterReassignments),
	layout: structure(
		int32Field, since(1, boolField), // timeout, whether the replication factor may change
		array(structure(stringField, array(structure(int32Field, nullableArray(int32Field))))),
	),
}

var listReassignmentsAPI = api{
	key: kmsg.ListPartitionReassignments, minVersion: 0, maxVersion: 0, answer: typed(listReassignments),
	layout: structure(int32Field, nullableArray(structure(stringField, array(int32Field)))),
}

func alterReassignments(
	ctx context.Context, c *call, request *kmsg.AlterPartitionAssignmentsRequest, response *kmsg.AlterPartitionAssignmentsResponse,
) error {
	response.AllowReplicationFactorChange = request.Version == 0 || request.AllowReplicationFactorChange
	reassign := &nodepb.ReassignRequest{KeepReplicationFactor: !response.AllowReplicationFactorChange}
	for _, topic := range request.Topics {
		for _, p := range topic.Partitions {
			reassign.Reassignments = append(reassign.Reassignments,
				&nodepb.Reassignment{Topic: topic.Topic, Partition: p.Partition, Replicas: p.Replicas, Cancel: p.Replicas == nil})
		}
	}
	reply, failure := c.submit(ctx, request.TimeoutMillis, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_Reassign{Reassign: reassign}})
	response.ErrorCode, response.ErrorMessage = errorFields(failure)
	results := perItem(len(reassign.Reassignments), reply.GetReassign().GetResults(), failure,
		func(err *nodepb.Error) *nodepb.PartitionResult { return &nodepb.PartitionResult{Error: err} })
	for _, topic := range request.Topics {
		answered := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			result := kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: p.Partition}
			result.ErrorCode, result.ErrorMessage = errorFields(results[0].GetError())
			answered.Partitions, results = append(answered.Partitions, result), results[1:]
		}
		response.Topics = append(response.Topics, answered)
	}
	return nil
}

// listReassignments leaves out the partitions that are not being moved, or do not exist.
func listReassignments(
	ctx context.Context, c *call, request *kmsg.ListPartitionReassignmentsRequest, response *kmsg.ListPartitionReassignmentsResponse,
) error {
	if response.ErrorCode, response.ErrorMessage = errorFields(c.access.Refusal(acl.Describe, acl.Cluster)); response.ErrorCode != 0 {
		return nil
	}
	var found []kmsg.ListPartitionReassignmentsResponseTopicPartition
	note := func(index int32, p image.Partition) {
		if p.Adding.Len()+p.Removing.Len() > 0 {
			found = append(found, kmsg.ListPartitionReassignmentsResponseTopicPartition{
				Partition: index, Replicas: p.Replicas.Slice(), AddingReplicas: p.Adding.Slice(), RemovingReplicas: p.Removing.Slice(),
			})
		}
	}
	endTopic := func(name string) error {
		if len(found) > 0 {
			response.Topics = append(response.Topics, kmsg.ListPartitionReassignmentsResponseTopic{Topic: name, Partitions: found})
		}
		defer func() { found = nil }()
		return c.claim.growAtMostAll(ctx, partitionBytes*int64(len(found)))
	}

	topics := c.service.Image().Topics()
	if request.Topics == nil {
		for topic := range topics.All() {
			for index, p := range topic.Partitions() {
				note(index, p)
			}
			if err := endTopic(topic.Name()); err != nil {
				return err
			}
		}
	}
	for _, asked := range request.Topics {
		if topic := topics.ByName(asked.Topic); topic != nil {
			for _, index := range asked.Partitions {
				p, _ := topic.Partition(index)
				note(index, p)
			}
		}
		if err := endTopic(asked.Topic); err != nil {
			return err
		}
	}
	return nil
}
