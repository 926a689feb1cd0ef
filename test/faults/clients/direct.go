package clients

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/test/faults/history"
)

// writeDirectly talks to one broker only, and writes wherever that believes it leads. So it goes on writing to a
// deposed leader, which other clients soon leave. It sends nothing twice, and so has definite failures.
func (w *worker) writeDirectly(id int32) {
	name := w.fresh()
	client := w.dial(name, kgo.SeedBrokers(w.Brokers[id]))
	defer client.Close()
	broker := client.SeedBrokers()[0]
	for w.pause(40 * time.Millisecond) {
		began := w.Recorder.Now()
		topic, err := w.describe(broker, plain)
		for _, p := range topic.Partitions {
			if p.Leader == id && err == nil {
				send := &history.Send{Producer: name, Partition: history.Partition{Topic: plain, Index: p.Partition}}
				if err = w.sendOnce(broker, topic.TopicID, send); err != nil {
					name = w.fresh() // an unanswered send may yet overtake the next
				}
			}
		}
		w.report(began, err)
	}
}

func (w *worker) describe(broker *kgo.Broker, topic string) (kmsg.MetadataResponseTopic, error) {
	response, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}).RequestWith(w.life, broker)
	if err != nil {
		return kmsg.MetadataResponseTopic{}, err
	}
	return response.Topics[0], kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

func (w *worker) sendOnce(broker *kgo.Broker, topicID [16]byte, send *history.Send) error {
	w.begin(send)
	now := time.Now().UnixMilli()
	builder := batch.NewBuilder(batch.Header{FirstTimestamp: now, ProducerID: -1, ProducerEpoch: -1, BaseSequence: batch.NoSequence})
	builder.Add(batch.Record{Timestamp: now, Value: encode(send.Value)})
	records, err := builder.Finish(batch.Compression{})
	if err != nil {
		return err
	}
	request := &kmsg.ProduceRequest{Acks: -1, Topics: []kmsg.ProduceRequestTopic{{
		Topic: send.Partition.Topic, TopicID: topicID, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: send.Partition.Index, Records: records}},
	}}}
	var answer kmsg.ProduceResponseTopicPartition
	response, err := request.RequestWith(w.life, broker)
	if err == nil {
		answer = response.Topics[0].Partitions[0]
		err = kerr.ErrorForCode(answer.ErrorCode)
	}
	switch {
	case err == nil:
		w.end(send, history.Done, answer.BaseOffset, nil)
	case errors.Is(err, kerr.NotEnoughReplicas), errors.Is(err, kerr.UnknownTopicID), errors.Is(err, kerr.InvalidTimestamp):
		w.end(send, history.Failed, 0, err)
	default: // even a broker that no longer leads may have appended first
		w.end(send, history.Unknown, 0, err)
	}
	return err
}
