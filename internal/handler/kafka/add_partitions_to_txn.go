package kafka

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/security/acl"
)

var addPartitionsToTxnAPI = api{
	key: kmsg.AddPartitionsToTxn, minVersion: 0, maxVersion: 5, answer: typed(addPartitionsToTxn),
	layout: structure(
		versions(0, 3, stringField), versions(0, 3, int64Field), versions(0, 3, int16Field), versions(0, 3, namedPartitionsLayout),
		since(4, array(structure(stringField, int64Field, int16Field, boolField, namedPartitionsLayout))),
	),
}

var namedPartitionsLayout = array(structure(stringField, array(int32Field)))

type enlistedTopic = kmsg.AddPartitionsToTxnResponseTransactionTopic

// addPartitionsToTxn answers producers, and in the later versions whoever speaks as Kafka's brokers do.
func addPartitionsToTxn(ctx context.Context, c *call, request *kmsg.AddPartitionsToTxnRequest, response *kmsg.AddPartitionsToTxnResponse) error {
	if request.Version >= 4 {
		if response.ErrorCode = codeOf(c.access.Check(acl.ClusterAction, acl.Cluster)); response.ErrorCode != 0 {
			return nil
		}
		c.access = acl.Access{} // that right covers the rest
	}
	for _, asked := range request.Transactions {
		response.Transactions = append(response.Transactions,
			kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: asked.TransactionalID, Topics: c.enlist(ctx, request.Version, asked)})
	}
	if request.Version >= 4 {
		return nil
	}
	asked := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: request.TransactionalID, ProducerID: request.ProducerID, ProducerEpoch: request.ProducerEpoch}
	for _, topic := range request.Topics {
		asked.Topics = append(asked.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(topic))
	}
	for _, topic := range c.enlist(ctx, request.Version, asked) {
		converted := kmsg.AddPartitionsToTxnResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			converted.Partitions = append(converted.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition(p))
		}
		response.Topics = append(response.Topics, converted)
	}
	return nil
}

// enlist adds all the partitions or none.
func (c *call) enlist(ctx context.Context, version int16, asked kmsg.AddPartitionsToTxnRequestTransaction) (topics []enlistedTopic) {
	img, failure := c.service.Image(), int16(0)
	forbidden := c.access.Check(acl.Write, acl.TransactionalID(asked.TransactionalID))
	var partitions []coordination.Partition
	var places []*int16
	for _, topic := range asked.Topics {
		results := make([]kmsg.AddPartitionsToTxnResponseTransactionTopicPartition, len(topic.Partitions))
		for i, index := range topic.Partitions {
			_, err := findPartition(img, c.access, acl.Write, named(topic.Topic), index)
			if err = cmp.Or(forbidden, err); err != nil {
				failure = kerr.OperationNotAttempted.Code
			}
			results[i].Partition, results[i].ErrorCode = index, codeOf(err)
			partitions, places = append(partitions, coordination.Partition{Topic: topic.Topic, Index: index}), append(places, &results[i].ErrorCode)
		}
		topics = append(topics, enlistedTopic{Topic: topic.Topic, Partitions: results})
	}
	var enlisted []bool
	if failure == 0 {
		failure = fencedCode(c.withTransactionalID(asked.TransactionalID, func(transactions coordination.Transactions) (err error) {
			producer := coordination.Producer{TransactionalID: asked.TransactionalID, ID: asked.ProducerID, Epoch: asked.ProducerEpoch}
			enlisted, err = transactions.Enlist(ctx, producer, partitions, !asked.VerifyOnly)
			return err
		}), version < 2)
	}
	for i, code := range places {
		if *code = cmp.Or(*code, failure); failure == 0 && !enlisted[i] {
			*code = kerr.TransactionAbortable.Code
		}
	}
	return topics
}
