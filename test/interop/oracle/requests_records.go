package oracle

import "github.com/twmb/franz-go/pkg/kmsg"

// This file has short ways to write requests about records. Those that name a topic do so in the ways of both
// the old and the new versions.

// produce waits for all replicas.
func produce(topic string, index int32, batch []byte) *kmsg.ProduceRequest {
	return produceAll(-1, writing(topic, index, batch))
}

func produceAll(acks int16, topics ...kmsg.ProduceRequestTopic) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Acks: acks, TimeoutMillis: timeoutMillis, Topics: topics}
}

func writing(topic string, index int32, batch []byte) kmsg.ProduceRequestTopic {
	return kmsg.ProduceRequestTopic{
		Topic: topic, TopicID: idOf(topic), Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: index, Records: batch}},
	}
}

// fetch does not wait, and wants no session.
func fetch(topics ...kmsg.FetchRequestTopic) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.MinBytes, request.MaxBytes, request.Topics = 1, 16<<20, topics
	return request
}

func reading(topic string, index int32, offset int64) kmsg.FetchRequestTopic {
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = index, offset, 4<<20
	return kmsg.FetchRequestTopic{Topic: topic, TopicID: idOf(topic), Partitions: []kmsg.FetchRequestTopicPartition{p}}
}

func atMost(bytes int, topic kmsg.FetchRequestTopic) kmsg.FetchRequestTopic {
	topic.Partitions[0].PartitionMaxBytes = int32(bytes)
	return topic
}

// inEpochs gives the leader epoch that the reader takes for current, and that of the last record which it has.
func inEpochs(current, last int32, topic kmsg.FetchRequestTopic) kmsg.FetchRequestTopic {
	topic.Partitions[0].CurrentLeaderEpoch, topic.Partitions[0].LastFetchedEpoch = current, last
	return topic
}

// changed returns a request once a function has been at it.
func changed[R kmsg.Request](request R, change func(R)) R {
	change(request)
	return request
}

// theSession stands in a request for the id of the last session that was opened.
const theSession = 0x5e551011

func inSession(id, epoch int32, topics ...kmsg.FetchRequestTopic) *kmsg.FetchRequest {
	request := fetch(topics...)
	request.SessionID, request.SessionEpoch = id, epoch
	return request
}

func forgetting(request *kmsg.FetchRequest, topic string, partitions ...int32) *kmsg.FetchRequest {
	request.ForgottenTopics = append(request.ForgottenTopics,
		kmsg.FetchRequestForgottenTopic{Topic: topic, TopicID: idOf(topic), Partitions: partitions})
	return request
}

// The places that ListOffsets knows by name.
const (
	latest       = -1
	earliest     = -2
	maxTimestamp = -3
)

func listOffsets(topic string, index int32, timestamp int64) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{ReplicaID: -1, TimeoutMillis: timeoutMillis, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: index, CurrentLeaderEpoch: -1, Timestamp: timestamp}},
	}}}
}

func epochEnd(topic string, index, current, epoch int32) kmsg.Request {
	return &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic: topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{Partition: index, CurrentLeaderEpoch: current, LeaderEpoch: epoch}},
	}}}
}

func deleteRecords(topic string, index int32, offset int64) *kmsg.DeleteRecordsRequest {
	return &kmsg.DeleteRecordsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: index, Offset: offset}},
	}}}
}

func initProducerID(id int64, epoch int16) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{TransactionTimeoutMillis: timeoutMillis, ProducerID: id, ProducerEpoch: epoch}
}

func describeProducers(topic string, partitions ...int32) kmsg.Request {
	return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: topic, Partitions: partitions}}}
}

func describeLogDirs(topic string, partitions ...int32) kmsg.Request {
	return &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: topic, Partitions: partitions}}}
}
