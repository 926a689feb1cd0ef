package oracle

import (
	"fmt"
	"maps"
	"slices"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/test/internal/procs"
)

// The topics that join the fixture for the cases about records. So does one for each codec, by its name.
const (
	ledger  = "ledger"
	stamped = "stamped"
	inbox   = "inbox"
	strict  = "strict"
	roomy   = "roomy"
)

func recordTopics() map[string]kmsg.CreateTopicsRequestTopic {
	here := func(name string, pairs ...string) kmsg.CreateTopicsRequestTopic {
		return configured(placed(name, []int32{4}), pairs...)
	}
	topics := map[string]kmsg.CreateTopicsRequestTopic{
		ledger:  placed(ledger, []int32{4}, []int32{4}, []int32{5}),
		stamped: here(stamped, "message.timestamp.type", "LogAppendTime"),
		inbox:   placed(inbox, []int32{4}, []int32{4}),
		strict: here(strict, "max.message.bytes", "500", "max.decompressed.message.bytes", "300",
			"message.timestamp.before.max.ms", fmt.Sprint(day), "message.timestamp.after.max.ms", fmt.Sprint(day)),
		roomy: here(roomy, "max.message.bytes", "2000000", "segment.bytes", "1048576"),
	}
	for _, codec := range codecs {
		topics[codec] = here(codec, "compression.type", codec, "max.message.bytes", "2000")
	}
	return topics
}

// contents is how those topics are filled. Partition 0 of the ledger has offsets 1 to 7, and partition 1 has 0 to 2.
var contents = map[string][]kmsg.Request{
	ledger: {
		produce(ledger, 0, batchOf(plain, keyed("a", 0), keyed("b", 20), keyed("c", 10)).bytes()),
		produce(ledger, 0, batchOf(gzip, keyed("d", 100), keyed("e", 110)).by(producerA, 3, 0).bytes()),
		produce(ledger, 0, batchOf(snappy, keyed("f", 50)).by(producerB, 0, 0).bytes()),
		produce(ledger, 0, batchOf(lz4, keyed("g", 200), keyed("h", 200)).by(producerA, 3, 2).bytes()),
		deleteRecords(ledger, 0, 1),
		produce(ledger, 1, oneRecord), produce(ledger, 1, oneRecord), produce(ledger, 1, batchOf(zstd, keyed("z", 5)).bytes()),
	},
	stamped: {produce(stamped, 0, batchOf(plain, keyed("a", 0), keyed("b", 20)).bytes())},
}

// No broker gives out these ids in the course of a run.
const producerA, producerB = 1_000_001, 1_000_002

var oneRecord = batchOf(plain, keyed("k", 0)).bytes()

type partition struct {
	topic string
	index int32
}

// logs is what a replayer knows of the logs that broker 4 leads.
type logs struct {
	// topics is recordTopics while those exist.
	topics       map[string]kmsg.CreateTopicsRequestTopic
	starts, ends map[partition]int64
	// origins is where offsets are counted from, and is empty unless the case only appends.
	origins map[partition]int64
	// written has the topics whose logs are not as the fixture has them.
	written map[string]bool
}

// prepareLogs makes the logs fit for a case. A topic can only be emptied by making it anew, which takes Kafka too
// long to do after each of thousands of appends. So a case that only appends begins wherever the logs end.
func (r *replayer) prepareLogs(c Case) {
	var remove []string
	var create []kmsg.CreateTopicsRequestTopic
	if c.hasRecords != (r.logs.topics != nil) {
		remove, r.logs.topics = sorted(r.logs.topics), nil
		if c.hasRecords {
			r.logs.topics = recordTopics()
			create = slices.Collect(maps.Values(r.logs.topics))
		}
	}
	for _, name := range sorted(r.logs.written) {
		if !c.onlyAppends() && !slices.Contains(remove, name) {
			remove, create = append(remove, name), append(create, r.allTopics()[name])
		}
	}
	if len(remove)+len(create) > 0 {
		r.replace(remove, create)
	}
	if r.logs.origins = nil; c.onlyAppends() {
		r.logs.origins = maps.Clone(r.logs.ends)
	}
}

func (r *replayer) allTopics() map[string]kmsg.CreateTopicsRequestTopic {
	all := maps.Clone(fixture)
	maps.Copy(all, r.logs.topics)
	return all
}

func (r *replayer) replace(remove []string, create []kmsg.CreateTopicsRequestTopic) {
	if len(remove) > 0 {
		mustAsk[kmsg.Response](r, deleteTopics(remove...))
	}
	r.create(create)
	r.settle(broker)
	for _, topic := range create {
		for _, request := range contents[topic.Topic] {
			answer := r.send(newest(request))
			require.False(r.t, answer.closed() || answer.has(isFailure), "filling %s: %v", topic.Topic, answer)
		}
	}
	r.changesOfLogs()
	for _, name := range remove {
		delete(r.logs.written, name)
	}
	for _, topic := range create {
		delete(r.logs.written, topic.Topic)
	}
	procs.Eventually(r.t, func() error { // a broker may have yet to get its first block of ids
		return kerr.ErrorForCode(mustAsk[*kmsg.InitProducerIDResponse](r, initProducerID(-1, -1)).ErrorCode)
	})
	r.pristine = r.state()
}

// forget is for a topic that has just been made.
func (l logs) forget(topic string) {
	of := func(p partition, _ int64) bool { return p.topic == topic }
	maps.DeleteFunc(l.starts, of)
	maps.DeleteFunc(l.ends, of)
	delete(l.written, topic)
}

// changesOfLogs reads what has been committed since the last time, and notices a start that has moved.
func (r *replayer) changesOfLogs() Answer {
	request, changes := fetch(), Answer{}
	for name, topic := range r.allTopics() {
		for _, p := range topic.ReplicaAssignment {
			request.Topics = append(request.Topics, reading(name, p.Partition, r.logs.ends[partition{name, p.Partition}]))
		}
	}
	response, err := r.conns.send(Address(4), at(10, request), replyTimeout) // the last version that only a leader answers
	require.NoError(r.t, err, r.doing)
	for _, topic := range response.(*kmsg.FetchResponse).Topics {
		for _, found := range topic.Partitions {
			p := partition{topic.Topic, found.Partition}
			if found.ErrorCode == kerr.OffsetOutOfRange.Code { // it was filled and trimmed at once
				r.logs.ends[p] = mustAsk[*kmsg.ListOffsetsResponse](r, listOffsets(p.topic, p.index, earliest)).Topics[0].Partitions[0].Offset
				require.Positive(r.t, r.logs.ends[p], r.doing)
				return r.changesOfLogs()
			}
			if found.ErrorCode != 0 || found.LogStartOffset == r.logs.starts[p] && found.HighWatermark == r.logs.ends[p] {
				continue
			}
			path := fmt.Sprintf("[log %s %d]", p.topic, p.index)
			changes[path] = fmt.Sprint("from ", found.LogStartOffset, " to ", found.HighWatermark-r.logs.origins[p])
			changes.add(path, describeBatches(found.RecordBatches, r.logs.origins[p]))
			r.logs.starts[p], r.logs.ends[p], r.logs.written[p.topic] = found.LogStartOffset, found.HighWatermark, true
		}
	}
	return changes
}

// countFromOrigins makes the offsets in the response to a Produce independent of the cases before it.
func (r *replayer) countFromOrigins(response *kmsg.ProduceResponse) {
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			if p := &topic.Partitions[i]; p.BaseOffset >= 0 {
				p.BaseOffset -= r.logs.origins[partition{topic.Topic + r.names[topic.TopicID], p.Partition}]
			}
		}
	}
}
