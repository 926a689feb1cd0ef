package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/topicname"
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
	target
	batch  []byte
	result *kmsg.ProduceResponseTopicPartition
	// opens is set if the batch would open a transaction.
	guard records.Guard
	opens bool
	// wait is nil if the batch was refused.
	wait func(context.Context) error
	err  error
}

// produce appends at once, in the order of the connection's requests, and leaves the waiting for later. Only a
// batch that opens a transaction holds the connection up, until its coordinator has answered.
func produce(ctx context.Context, c *call, request *kmsg.ProduceRequest, response *kmsg.ProduceResponse) error {
	img := c.service.Image()
	var all []produced
	for _, topic := range request.Topics {
		if len(topic.Partitions) == 0 {
			continue
		}
		results := make([]kmsg.ProduceResponseTopicPartition, len(topic.Partitions))
		response.Topics = append(response.Topics, kmsg.ProduceResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: results})
		for j, sent := range topic.Partitions {
			results[j] = kmsg.NewProduceResponseTopicPartition()
			results[j].Partition, results[j].BaseOffset = sent.Partition, -1
			p := produced{batch: sent.Records, result: &results[j]}
			if p.target, p.err = c.locate(img, c.access, acl.Write, topicRef{topic.Topic, topic.TopicID, request.Version >= 13}, sent.Partition); p.err == nil {
				p.err = p.check(request)
			}
			all = append(all, p)
		}
	}
	if request.TransactionID != nil {
		if err := c.access.Check(acl.Write, acl.TransactionalID(*request.TransactionID)); err != nil {
			for i := range all {
				all[i].opens, all[i].err = false, err
			}
		}
		c.verify(ctx, request, all)
	}
	var refused error
	for i := range all {
		p := &all[i]
		if p.err == nil {
			p.err = p.append(request.Acks == acksAll)
		}
		if p.batch = nil; p.err == nil {
			continue
		}
		if p.fail(p.err, request.Version); refused == nil {
			refused = fmt.Errorf("with acks=0 only a closed connection can tell a producer that a batch was refused: %w", p.err)
		}
	}
	if c.replicas != nil {
		c.replicas.Push()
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

func (p *produced) check(request *kmsg.ProduceRequest) error {
	h, err := batch.CheckFrame(p.batch)
	switch transactional := h.Attributes.Has(batch.Transactional); {
	case err != nil:
	case transactional && request.TransactionID == nil:
		err = refusal(kerr.TransactionalIDAuthorizationFailed, "the batch is part of a transaction, and the request names none")
	case request.Version < 7 && h.Attributes.Codec() == batch.Zstd:
		err = refusal(kerr.UnsupportedCompressionType, "zstd needs version 7 of Produce")
	case request.Acks != acksAll && request.Acks != acksNone && request.Acks != acksLeader:
		err = refusal(kerr.InvalidRequiredAcks, "acks is %d, and must be -1, 0 or 1", request.Acks)
	case topicname.Internal(p.topic.Name()):
		err = refusal(kerr.InvalidTopicException, "only brokers may write to %s", p.topic.Name())
	case transactional:
		p.guard, p.opens, err = p.Guard(p.id, h)
	}
	return err
}

// verify has the coordinator vouch for the batches that would open a transaction, all of which must be one producer's.
func (c *call) verify(ctx context.Context, request *kmsg.ProduceRequest, all []produced) {
	var (
		producer   coordination.Producer
		opening    []*produced
		partitions []coordination.Partition
		guards     []*records.Guard
	)
	for i := range all {
		p := &all[i]
		if !p.opens {
			continue
		}
		h := batch.Batch(p.batch).Header()
		sender := coordination.Producer{TransactionalID: *request.TransactionID, ID: h.ProducerID, Epoch: h.ProducerEpoch, Bumps: request.Version >= 12}
		if sender.TransactionalID == "" {
			p.err = errNoTransactionalID
			continue
		}
		if len(opening) > 0 && sender != producer {
			p.err = refusal(kerr.InvalidProducerIDMapping, "the request has transactional batches of two producers or epochs")
			continue
		}
		producer, opening, guards = sender, append(opening, p), append(guards, &p.guard)
		partitions = append(partitions, coordination.Partition{Topic: p.topic.Name(), Index: p.id.Index})
	}
	if transactions, _ := c.service.Transactions(c.caller); len(opening) > 0 {
		defer c.waiting()()
		for i, err := range transactions.Verify(ctx, producer, partitions, guards) {
			if opening[i].err = err; request.Version < 11 && codeOf(err) == kerr.TransactionAbortable.Code {
				opening[i].err = refusal(kerr.InvalidTxnState, "%v", err)
			}
		}
	}
}

func (p *produced) append(all bool) error {
	appended, err := p.AppendGuarded(p.id, p.batch, all, p.guard)
	if err == nil {
		p.result.BaseOffset, p.result.LogAppendTime, p.result.LogStartOffset = appended.BaseOffset, appended.AppendTime, appended.StartOffset
		p.wait = appended.Wait
	} else if status, unknown := p.Status(p.id); unknown == nil && tellsStart(codeOf(err)) {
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

func (p *produced) fail(err error, version int16) {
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
