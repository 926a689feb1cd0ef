package oracle

import "github.com/twmb/franz-go/pkg/kmsg"

// This file has short ways to write the requests of [theProducer], whose transactions are in the inbox.

// initTransactions asks for a timeout that outlasts the run.
func initTransactions(id int64, epoch int16) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{TransactionalID: new(theTransaction), TransactionTimeoutMillis: 15 * minute, ProducerID: id, ProducerEpoch: epoch}
}

func addPartitions(epoch int16, partitions ...int32) *kmsg.AddPartitionsToTxnRequest {
	return &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: theTransaction, ProducerID: theProducer, ProducerEpoch: epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: inbox, Partitions: partitions}},
		Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
			TransactionalID: theTransaction, ProducerID: theProducer, ProducerEpoch: epoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: inbox, Partitions: partitions}},
		}},
	}
}

func verifyPartitions(epoch int16, partitions ...int32) kmsg.Request {
	return changed(addPartitions(epoch, partitions...), func(r *kmsg.AddPartitionsToTxnRequest) { r.Transactions[0].VerifyOnly = true })
}

func addOffsets(epoch int16) kmsg.Request {
	return &kmsg.AddOffsetsToTxnRequest{TransactionalID: theTransaction, ProducerID: theProducer, ProducerEpoch: epoch, Group: theGroup}
}

func produceIn(epoch int16, partition, sequence int32) *kmsg.ProduceRequest {
	request := produce(inbox, partition, batchOf(plain, keyed("k", 0)).flagged(transactional).by(theProducer, epoch, sequence).bytes())
	request.TransactionID = new(theTransaction)
	return request
}

func commitIn(epoch int16, member string, generation int32) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{
		TransactionalID: theTransaction, Group: theGroup, ProducerID: theProducer, ProducerEpoch: epoch, Generation: generation, MemberID: member,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: orders, TopicID: idOf(orders), Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{
			{Offset: 100 + int64(epoch), LeaderEpoch: 7, Metadata: new("a note")},
		}}},
	}
}

const commit, abort = true, false

func endTxn(epoch int16, outcome bool) kmsg.Request {
	return &kmsg.EndTxnRequest{TransactionalID: theTransaction, ProducerID: theProducer, ProducerEpoch: epoch, Commit: outcome}
}

func writeMarker(epoch int16, coordinatorEpoch int32, topic string, partition int32) *kmsg.WriteTxnMarkersRequest {
	return &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: theProducer, ProducerEpoch: epoch, CoordinatorEpoch: coordinatorEpoch,
		Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: topic, Partitions: []int32{partition}}},
	}}}
}

func describeTransactions(ids ...string) kmsg.Request {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: ids}
}

func listTransactions(states ...string) *kmsg.ListTransactionsRequest {
	return &kmsg.ListTransactionsRequest{StateFilters: states, DurationFilterMillis: -1}
}

func fetchCommitted(offset int64) kmsg.Request {
	return changed(fetch(reading(inbox, 0, offset)), func(r *kmsg.FetchRequest) { r.IsolationLevel = 1 })
}

func listCommitted(timestamp int64) kmsg.Request {
	return changed(listOffsets(inbox, 0, timestamp), func(r *kmsg.ListOffsetsRequest) { r.IsolationLevel = 1 })
}
