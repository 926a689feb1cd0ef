package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/handler"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/security/acl"
)

var fetchAPI = api{
	key: kmsg.Fetch, minVersion: 4, maxVersion: 18, answer: typed(fetch),
	layout: structureWith(
		map[int64]field{0: nullableStringField, 1: tagSince(15, structure(int32Field, int64Field))}, // cluster id, replica
		versions(0, 14, int32Field),                   // replica id
		int32Field, int32Field, int32Field, int8Field, // the most to wait, the least and most bytes, isolation
		since(7, int32Field), since(7, int32Field), // session and its epoch
		array(structure(versions(0, 12, stringField), since(13, uuidField), array(structureWith(
			map[int64]field{0: tagSince(17, uuidField), 1: tagSince(18, int64Field)}, // a follower's directory and high watermark
			int32Field, since(9, int32Field), int64Field, // partition, leader epoch, offset
			since(12, int32Field), since(5, int64Field), int32Field, // last epoch, log start, most bytes
		)))),
		since(7, array(structure(versions(0, 12, stringField), since(13, uuidField), array(int32Field)))), // to forget
		since(11, stringField), // rack
	),
}

// The isolation levels.
const (
	readUncommitted = 0
	readCommitted   = 1
)

func checkIsolation(level int8) error {
	if level != readUncommitted && level != readCommitted {
		return refusal(kerr.InvalidRequest, "there is no isolation level %d", level)
	}
	return nil
}

var (
	errNoFollower    = refusal(kerr.NotLeaderForPartition, "balsa's brokers do not replicate with Fetch")
	errNoBrokerRight = refusal(kerr.TopicAuthorizationFailed, "the caller may not fetch as a broker")
)

// fetched is what one look at a partition has found.
type fetched struct {
	*fetchEntry
	target
	// unknown is set if the partition cannot even be looked at.
	unknown error
	read    records.Read
	err     error
}

func fetch(ctx context.Context, c *call, request *kmsg.FetchRequest, response *kmsg.FetchResponse) error {
	session, refused := c.sessions.begin(request)
	if refused != nil {
		response.ErrorCode = refused.Code
		return nil
	}
	defer c.sessions.end(session)
	if err := c.claim.growAtMostAll(ctx, itemBytes*int64(len(session.entries))); err != nil {
		return err
	}
	img, all, unserved := c.service.Image(), make([]fetched, len(session.entries)), checkIsolation(request.IsolationLevel)
	if fromBroker(request) {
		unserved = errNoFollower
	}
	for i, entry := range session.entries {
		all[i].fetchEntry = entry
		if all[i].target, all[i].unknown = c.locate(img, c.access, acl.Read, entry.topic, entry.index); all[i].unknown == nil {
			all[i].unknown = unserved
		}
		if fromBroker(request) && !c.access.May(acl.ClusterAction, acl.Cluster) {
			all[i].target, all[i].unknown = target{}, errNoBrokerRight
		}
	}
	if !c.readAll(request, all) && request.MaxWaitMillis > 0 {
		c.awaitRecords(ctx, request, all)
	}
	if session.kept() {
		response.SessionID = session.id
	}
	c.answerFetch(request, session, all, response)
	return nil
}

func fromBroker(request *kmsg.FetchRequest) bool {
	return request.Version <= 14 && request.ReplicaID >= 0 || request.Version >= 15 && request.ReplicaState.ID >= 0
}

// readAll looks at each partition, and reports whether the result is worth an answer at once.
func (c *call) readAll(request *kmsg.FetchRequest, all []fetched) (enough bool) {
	most, found := int(min(request.MaxBytes, handler.FetchLimit(c.service, c.node, c.caller))), 0
	for i := range all {
		f := &all[i]
		if f.err = f.unknown; f.err == nil {
			f.read, f.err = f.Read(records.ReadRequest{
				Partition: f.id, Offset: f.offset, LeaderEpoch: f.leaderEpoch, LastEpoch: f.lastEpoch,
				MaxBytes: min(int(f.maxBytes), most-found), AtLeastOne: found == 0,
				FromFollower: request.Version >= 11, Rack: request.Rack, OnlyStable: request.IsolationLevel == readCommitted,
			})
		}
		if f.read.Batches != nil {
			found += f.read.Batches.Len()
		}
		enough = enough || f.err != nil || f.read.More || f.read.Diverged != nil || f.read.Preferred != image.NoLeader
	}
	return enough || len(all) == 0 || found >= int(min(request.MinBytes, c.node.MaxFetchBytes))
}

// awaitRecords reads again whenever there is news, until there is enough or the time is up. No partition is
// unknown, or there would have been enough.
func (c *call) awaitRecords(ctx context.Context, request *kmsg.FetchRequest, all []fetched) {
	// However large the request was, all that it holds while it waits is what it takes to name each partition once.
	request.Topics, request.ForgottenTopics, request.UnknownTags, request.ReplicaState.UnknownTags = nil, nil, kmsg.Tags{}, kmsg.Tags{}
	c.claim.shrinkTo(allowanceBytes + itemBytes*int64(len(all)))

	defer c.waiting()()
	ids, news := make([]records.Partition, len(all)), notify.NewBell()
	for i := range all {
		ids[i] = all[i].id
	}
	defer all[0].Watch(ids, news)()
	due := time.NewTimer(min(time.Duration(request.MaxWaitMillis)*time.Millisecond, maxTimeout))
	defer due.Stop()
	for !c.readAll(request, all) {
		select {
		case <-news:
			continue
		case <-due.C:
			c.readAll(request, all) // what was found earlier may have been deleted since
		case <-c.draining.Done():
		case <-ctx.Done():
		}
		return
	}
}

func (c *call) answerFetch(request *kmsg.FetchRequest, session *fetchSession, all []fetched, response *kmsg.FetchResponse) {
	img, leaders := c.service.Image(), hints{}
	var last topicRef
	for i := range all {
		f := &all[i]
		result := f.result(request)
		if !f.tell(result) && session.incremental {
			continue
		}
		if f.served = f.read.Batches != nil; f.served {
			result.RecordBatches = c.enclose(f.read.Batches)
		}
		if request.Version >= 16 && (result.ErrorCode == kerr.NotLeaderForPartition.Code || result.ErrorCode == kerr.FencedLeaderEpoch.Code) {
			result.CurrentLeader.LeaderID, result.CurrentLeader.LeaderEpoch = leaders.leader(img, f.id)
		}
		if len(response.Topics) == 0 || last != f.fetchEntry.topic {
			last = f.fetchEntry.topic
			response.Topics = append(response.Topics, kmsg.FetchResponseTopic{Topic: last.name, TopicID: last.id})
		}
		topic := &response.Topics[len(response.Topics)-1]
		topic.Partitions = append(topic.Partitions, result)
	}
	if fromBroker(request) { // which knows the addresses
		return
	}
	for _, b := range c.hinted(img, leaders) {
		response.Brokers = append(response.Brokers, kmsg.FetchResponseBroker{NodeID: b.id, Host: b.endpoint.Host, Port: b.endpoint.Port, Rack: b.rack})
	}
}

// result has everything but the batches.
func (f *fetched) result(request *kmsg.FetchRequest) kmsg.FetchResponseTopicPartition {
	result := kmsg.NewFetchResponseTopicPartition()
	result.Partition, result.HighWatermark, result.RecordBatches = f.index, -1, []byte{}
	if result.ErrorCode = codeOf(f.err); f.err != nil {
		if request.Version <= 5 && result.ErrorCode == kerr.KafkaStorageError.Code { // which such a client does not know
			result.ErrorCode = kerr.NotLeaderForPartition.Code
		}
		if f.id == (records.Partition{}) { // there is no such partition: Kafka has null only for other errors
			result.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
		}
		return result
	}
	result.HighWatermark, result.LastStableOffset, result.LogStartOffset = f.read.HighWatermark, f.read.StableOffset, f.read.StartOffset
	if result.PreferredReadReplica = f.read.Preferred; request.IsolationLevel == readCommitted {
		result.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
	}
	for _, aborted := range f.read.Aborted {
		result.AbortedTransactions = append(result.AbortedTransactions,
			kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: aborted.ProducerID, FirstOffset: aborted.FirstOffset})
	}
	if diverged := f.read.Diverged; diverged != nil {
		result.DivergingEpoch.Epoch, result.DivergingEpoch.EndOffset = diverged.Epoch, diverged.Offset
	}
	return result
}

// tell notes what the client is told of a partition, and reports whether that is news to it. After an error,
// whose offsets are -1, the next result is.
func (f *fetched) tell(result kmsg.FetchResponseTopicPartition) (news bool) {
	news = f.err != nil || f.read.Batches != nil || f.read.Diverged != nil || f.read.Preferred != image.NoLeader ||
		f.toldHighWatermark != result.HighWatermark || f.toldStart != result.LogStartOffset
	f.toldHighWatermark, f.toldStart = result.HighWatermark, result.LogStartOffset
	return news
}
