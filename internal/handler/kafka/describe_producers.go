package kafka

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/security/acl"
)

var describeProducersAPI = api{
	key: kmsg.DescribeProducers, minVersion: 0, maxVersion: 0, answer: typed(describeProducers),
	layout: structure(array(structure(stringField, array(int32Field)))),
}

// producerBytes is the memory allowed for describing one producer.
const producerBytes = 192

func describeProducers(ctx context.Context, c *call, request *kmsg.DescribeProducersRequest, response *kmsg.DescribeProducersResponse) error {
	img := c.service.Image()
	for _, topic := range request.Topics {
		results := kmsg.DescribeProducersResponseTopic{Topic: topic.Topic}
		for _, index := range topic.Partitions {
			var producers []records.Producer
			result := kmsg.DescribeProducersResponseTopicPartition{Partition: index}
			in, err := c.locate(img, c.access, acl.Read, named(topic.Topic), index)
			if err == nil {
				producers, err = in.Producers(in.id)
			} else if errors.Is(err, errNoTopic) {
				err = noSuchTopic(topic.Topic)
			}
			if err != nil {
				result.ErrorCode, result.ErrorMessage = errorFields(refusalFrom(err))
			}
			if err := c.claim.grow(ctx, producerBytes*int64(len(producers))); err != nil {
				return err
			}
			for _, p := range producers {
				result.ActiveProducers = append(result.ActiveProducers, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
					ProducerID: p.ID, ProducerEpoch: int32(p.Epoch), LastSequence: p.LastSequence, LastTimestamp: p.LastTimestamp,
					CoordinatorEpoch: p.CoordinatorEpoch, CurrentTxnStartOffset: p.TransactionStart,
				})
			}
			results.Partitions = append(results.Partitions, result)
		}
		response.Topics = append(response.Topics, results)
	}
	return nil
}
