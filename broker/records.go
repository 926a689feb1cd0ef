package broker

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/client"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/quota"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/topicname"
)

const (
	// These bound one call of Produce.
	maxProducedRecords = 10_000
	maxProducedBytes   = 32 << 20
	// recordOverhead and headerOverhead are about what each takes in a batch beside its bytes.
	recordOverhead = 8
	headerOverhead = 2
)

// findTopic tells whether a topic exists only to a caller that has the right.
func (s service) findTopic(img *image.MetadataImage, caller protocol.Caller, op acl.Operation, name string) (*image.TopicImage, error) {
	if refusal := s.accessAsOf(img, caller).Refusal(op, acl.Topic(name)); refusal != nil {
		return nil, failf(protocol.ErrDenied, "%.600s", refusal.Message)
	}
	switch topic := img.Topics().ByName(name); {
	case topic == nil:
		return nil, failf(protocol.ErrUnknownTopic, "there is no topic %.300q", name)
	case s.courier == nil:
		return nil, failf(protocol.ErrUnavailable, "node %d is no broker", s.config.Node.ID)
	default:
		return topic, nil
	}
}

func checkPartition(topic *image.TopicImage, partition int32) error {
	if partition < 0 || partition >= topic.PartitionCount() {
		return failf(protocol.ErrUnknownTopic, "the topic %s has no partition %d: its last is %d", topic.Name(), partition, topic.PartitionCount()-1)
	}
	return nil
}

func sizeOf(key, value []byte, headers []protocol.Header) int {
	size := recordOverhead + len(key) + len(value)
	for _, header := range headers {
		size += headerOverhead + len(header.Key) + len(header.Value)
	}
	return size
}

// throttle counts some bytes, and waits for as long as the caller is over its quota.
func (s service) throttle(ctx context.Context, account quota.Account, bytes int) error {
	if !account.Limited() {
		return nil
	}
	if wait := s.Spend(account, float64(bytes)); wait > 0 && notify.Sleep(ctx, wait, nil) != nil {
		return ctx.Err()
	}
	return nil
}

// Produce makes a caller wait for its quota beforehand, since it can make any number of calls at once.
func (s service) Produce(ctx context.Context, caller protocol.Caller, name string, records ...protocol.Record) ([]protocol.Receipt, error) {
	topic, err := s.findTopic(s.Image(), caller, acl.Write, name)
	if err != nil {
		return nil, err
	}
	size := 0
	for _, r := range records {
		if size += sizeOf(r.Key, r.Value, r.Headers); r.Partition != nil {
			err = cmp.Or(err, checkPartition(topic, *r.Partition))
		}
		if !r.Time.IsZero() && r.Time.Unix() < 0 {
			err = cmp.Or(err, failf(protocol.ErrInvalid, "a record's time is before 1970"))
		}
	}
	switch {
	case topicname.Internal(name):
		return nil, failf(protocol.ErrInvalid, "only brokers may write to %s", name)
	case len(records) > maxProducedRecords || size > maxProducedBytes:
		return nil, failf(protocol.ErrInvalid, "these are %d records with %d bytes, and one call takes %d with %d",
			len(records), size, maxProducedRecords, maxProducedBytes)
	case err != nil || len(records) == 0:
		return nil, err
	}
	if err := s.throttle(ctx, s.Quota(caller, quota.ProducedBytes), size); err != nil {
		return nil, err
	}
	receipts, err := s.courier.produce(ctx, topic, records)
	for _, receipt := range receipts {
		err = cmp.Or(err, receipt.Err)
	}
	return receipts, err
}

func (s service) Offsets(ctx context.Context, caller protocol.Caller, name string, timestamp int64) ([]int64, error) {
	if _, err := s.findTopic(s.Image(), caller, acl.Describe, name); err != nil {
		return nil, err
	}
	start := client.At(time.UnixMilli(timestamp))
	switch {
	case timestamp == protocol.Earliest:
		start = client.Earliest()
	case timestamp == protocol.Latest:
		start = client.Latest()
	case timestamp < 0:
		return nil, failf(protocol.ErrInvalid, "the timestamp %d is before 1970", timestamp)
	}
	offsets, err := s.courier.client.Offsets(ctx, name, start)
	return offsets, failureOf(ctx, err)
}

func (s service) findFetched(img *image.MetadataImage, caller protocol.Caller, request protocol.FetchRequest) (*image.TopicImage, error) {
	topic, err := s.findTopic(img, caller, acl.Read, request.Topic)
	if err == nil && request.TopicID != [16]byte{} && request.TopicID != topic.ID() {
		return nil, failf(protocol.ErrUnknownTopic, "the topic %s has been deleted, and another has its name", request.Topic)
	}
	return topic, err
}

func (s service) Fetch(ctx context.Context, caller protocol.Caller, request protocol.FetchRequest) (iter.Seq2[protocol.Message, error], error) {
	topic, err := s.findFetched(s.Image(), caller, request)
	if err != nil {
		return nil, err
	}
	request.Partitions, request.Offsets = slices.Compact(slices.Sorted(slices.Values(request.Partitions))), maps.Clone(request.Offsets)
	for _, partition := range slices.AppendSeq(slices.Clone(request.Partitions), maps.Keys(request.Offsets)) {
		if err := checkPartition(topic, partition); err != nil {
			return nil, err
		}
		if _, named := slices.BinarySearch(request.Partitions, partition); request.Offsets[partition] < 0 || !named && len(request.Partitions) > 0 {
			return nil, failf(protocol.ErrInvalid, "the offset for partition %d is negative, or that is not among those to read", partition)
		}
	}
	partitions := cmp.Or(len(request.Partitions), int(topic.PartitionCount()))
	return func(yield func(protocol.Message, error) bool) {
		var (
			checked *image.MetadataImage
			account quota.Account
			refusal error
		)
		err := s.courier.read(ctx, request, partitions, func(m protocol.Message, loss error) bool {
			if img := s.Image(); img != checked {
				checked, account = img, s.Quota(caller, quota.FetchedBytes)
				_, refusal = s.findFetched(img, caller, request)
			}
			if refusal == nil {
				refusal = s.throttle(ctx, account, sizeOf(m.Key, m.Value, m.Headers))
			}
			return refusal == nil && yield(m, loss)
		})
		if err = cmp.Or(refusal, err); err != nil {
			yield(protocol.Message{}, err)
		}
	}, nil
}
