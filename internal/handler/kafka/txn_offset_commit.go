package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/coordination"
)

var txnOffsetCommitAPI = api{
	key: kmsg.TxnOffsetCommit, minVersion: 0, maxVersion: 6, answer: typed(txnOffsetCommit),
	layout: structure(
		stringField, stringField, int64Field, int16Field, // transactional id, group, producer id and epoch
		since(3, int32Field), since(3, stringField), since(3, nullableStringField), // generation, member, instance
		array(structure(versions(0, 5, stringField), since(6, uuidField),
			array(structure(int32Field, int64Field, since(2, int32Field), nullableStringField)))),
	),
}

func txnOffsetCommit(ctx context.Context, c *call, request *kmsg.TxnOffsetCommitRequest, response *kmsg.TxnOffsetCommitResponse) error {
	k := c.newCommitment(coordination.Commit{
		Group:  request.Group,
		Member: coordination.Member{ID: request.MemberID, InstanceID: request.InstanceID, Generation: request.Generation},
		Producer: &coordination.Producer{
			TransactionalID: request.TransactionalID, ID: request.ProducerID, Epoch: request.ProducerEpoch, Bumps: request.Version >= 5,
		},
	})
	for _, topic := range request.Topics {
		results := make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(topic.Partitions))
		for i, p := range topic.Partitions {
			results[i].Partition = p.Partition
			k.add(topicRef{topic.Topic, topic.TopicID, request.Version >= 6}, p.Partition, p.Offset, p.LeaderEpoch, p.Metadata, &results[i].ErrorCode)
		}
		if len(results) > 0 {
			response.Topics = append(response.Topics, kmsg.TxnOffsetCommitResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: results})
		}
	}
	c.commit(ctx, k, func(err error) int16 {
		switch code := codeOf(err); {
		case request.Version < 6 && (code == kerr.GroupIDNotFound.Code || code == kerr.StaleMemberEpoch.Code):
			return kerr.IllegalGeneration.Code
		case request.Version < 2 && code == kerr.CoordinatorLoadInProgress.Code:
			return kerr.CoordinatorNotAvailable.Code
		}
		return spell(err, request.Version < 4, kerr.TransactionAbortable, kerr.InvalidTxnState)
	})
	return nil
}
