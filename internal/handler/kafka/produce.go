package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/records"
)

var produceAPI = api{
	key: kmsg.Produce, minVersion: 3, maxVersion: 13, claimsAll: true, answer: typed(produce),
	layout: structure(
		nullableStringField, int16Field, int32Field, // transactional id, acks, timeout
		array(structure(versions(0, 12, stringField), since(13, uuidField), array(structure(int32Field, recordsField)))),
	),
}

// The values of acks.
const (
	acksAll    = -1
	acksNone   = 0
	acksLeader = 1
)

// produced is one partition's part of a request.
type produced struct {
	id     records.Partition
	result *kmsg.ProduceResponseTopicPartition
	// wait is nil if the batch was refused.
	wait func(context.Context) error
}

// produce appends at once, in the order of the connection's requests, and leaves the waiting for later.
func produce(_ context.Context, c *call, request *kmsg.ProduceRequest, response *kmsg.ProduceResponse) error {
	img := c.service.Image()
	var all []produced
	var refused error
	for _, topic := range request.Topics {
		if len(topic.Partitions) == 0 {
			continue
		}
		results := make([]kmsg.ProduceResponseTopicPartition, len(topic.Partitions))
		response.Topics = append(response.Topics, kmsg.ProduceResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: results})
		for j, sent := range topic.Partitions {
			results[j] = kmsg.NewProduceResponseTopicPartition()
			p := produced{result: &results[j]}
			if err := c.append(img, request, topicRef{topic.Topic, topic.TopicID, request.Version >= 13}, sent, &p); err != nil {
				if p.fail(err, request.Version); refused == nil {
					refused = fmt.Errorf("with acks=0 only a closed connection can tell a producer that a batch was refused: %w", err)
				}
			}
			all = append(all, p)
		}
	}
	if request.Acks == acksNone {
		c.silent = true
		return refused
	}
	deadline := deadlineFor(request.TimeoutMillis)
	c.finish = func(ctx context.Context) {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		c.finishProduce(ctx, all, response)
	}
	return nil
}

func (c *call) append(
	img *image.MetadataImage, request *kmsg.ProduceRequest, ref topicRef, sent kmsg.ProduceRequestTopicPartition, p *produced,
) error {
	p.result.Partition, p.result.BaseOffset = sent.Partition, -1
	to, err := c.locate(img, ref, sent.Partition)
	if p.id = to.id; err != nil {
		return err
	}
	switch h, err := batch.CheckFrame(sent.Records); {
	case err != nil:
		return err
	case h.Attributes.Has(batch.Transactional) && request.TransactionID == nil:
		return refusal(kerr.TransactionalIDAuthorizationFailed, "the batch is part of a transaction, and the request names none")
	case request.Version < 7 && h.Attributes.Codec() == batch.Zstd:
		return refusal(kerr.UnsupportedCompressionType, "zstd needs version 7 of Produce")
	case request.Acks != acksAll && request.Acks != acksNone && request.Acks != acksLeader:
		return refusal(kerr.InvalidRequiredAcks, "acks is %d, and must be -1, 0 or 1", request.Acks)
	case internalTopic(to.topic.Name()):
		return refusal(kerr.InvalidTopicException, "only brokers may write to %s", to.topic.Name())
	}
	appended, err := to.Append(to.id, sent.Records, request.Acks == acksAll)
	if err == nil {
		p.result.BaseOffset, p.result.LogAppendTime, p.result.LogStartOffset = appended.BaseOffset, appended.AppendTime, appended.StartOffset
		p.wait = appended.Wait
	} else if status, unknown := to.Status(to.id); unknown == nil && tellsStart(codeOf(err)) {
		p.result.LogStartOffset = status.StartOffset
	}
	return err
}

// tellsStart reports whether a refusal is about the batch, and so comes with the start of the log. From that a
// producer tells whether its earlier batches were deleted or lost.
func tellsStart(code int16) bool {
	switch kerr.TypedErrorForCode(code) {
	case kerr.NotLeaderForPartition, kerr.KafkaStorageError, kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.CorruptMessage:
		return false
	}
	return true
}

func (p produced) fail(err error, version int16) {
	p.result.ErrorCode, p.result.ErrorMessage = errorFields(refusalFrom(err))
	if version <= 3 && p.result.ErrorCode == kerr.KafkaStorageError.Code { // which such a client does not know
		p.result.ErrorCode = kerr.NotLeaderForPartition.Code
	}
	if faulty, ok := errors.AsType[*batch.FaultsError](err); ok {
		for _, fault := range faulty.Faults {
			p.result.ErrorRecords = append(p.result.ErrorRecords,
				kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: fault.Index, ErrorMessage: &fault.Message})
		}
	}
}

func (c *call) finishProduce(ctx context.Context, all []produced, response *kmsg.ProduceResponse) {
	for _, p := range all {
		if p.wait == nil {
			continue
		}
		if err := p.wait(ctx); err != nil {
			p.fail(err, response.Version)
		}
	}
	img, leaders := c.service.Image(), hints{}
	for _, p := range all {
		if response.Version >= 10 && p.result.ErrorCode == kerr.NotLeaderForPartition.Code {
			p.result.CurrentLeader.LeaderID, p.result.CurrentLeader.LeaderEpoch = leaders.leader(img, p.id)
		}
	}
	for _, b := range c.hinted(img, leaders) {
		response.Brokers = append(response.Brokers, kmsg.ProduceResponseBroker{NodeID: b.id, Host: b.endpoint.Host, Port: b.endpoint.Port, Rack: b.rack})
	}
}
