package kafka

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/handler"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/security/acl"
)

var writeTxnMarkersAPI = api{
	key: kmsg.WriteTxnMarkers, minVersion: 1, maxVersion: 2, answer: typed(writeTxnMarkers),
	layout: structure(array(structure(int64Field, int16Field, boolField, namedPartitionsLayout, int32Field, since(2, int8Field)))),
}

// writeTxnMarkers is how an operator aborts a transaction that hangs. Brokers send theirs another way.
func writeTxnMarkers(ctx context.Context, c *call, request *kmsg.WriteTxnMarkersRequest, response *kmsg.WriteTxnMarkersResponse) error {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	defer c.waiting()()
	img, forbidden := c.service.Image(), handler.CheckMarkers(c.access)
	for _, marker := range request.Markers {
		result := kmsg.WriteTxnMarkersResponseMarker{ProducerID: marker.ProducerID}
		var partitions []records.Partition
		var places []*int16
		for _, topic := range marker.Topics {
			results := make([]kmsg.WriteTxnMarkersResponseMarkerTopicPartition, len(topic.Partitions))
			for i, index := range topic.Partitions {
				in, err := c.locate(img, acl.Access{}, acl.Write, named(topic.Topic), index) // no right to the topic counts
				if err = cmp.Or(forbidden, err); err == nil && !c.holds(in) {
					err = refusal(kerr.UnknownTopicOrPartition, "this broker has no replica of the partition")
				}
				if err == nil && (marker.ProducerID < 0 || marker.ProducerEpoch < 0) {
					err = refusal(kerr.InvalidRequest, "the marker names no producer")
				}
				if results[i].Partition, results[i].ErrorCode = index, codeOf(err); err == nil {
					partitions, places = append(partitions, in.id), append(places, &results[i].ErrorCode)
				}
			}
			if len(results) > 0 {
				result.Topics = append(result.Topics, kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: topic.Topic, Partitions: results})
			}
		}
		if len(result.Topics) == 0 {
			continue
		}
		if transactions, isBroker := c.service.Transactions(c.caller); isBroker {
			for i, err := range transactions.WriteMarker(ctx, coordination.Marker{
				ProducerID: marker.ProducerID, ProducerEpoch: marker.ProducerEpoch, CoordinatorEpoch: marker.CoordinatorEpoch,
				Commit: marker.Committed, Bumped: marker.TransactionVersion >= 2,
			}, partitions) {
				*places[i] = codeOf(err)
			}
		}
		response.Markers = append(response.Markers, result)
	}
	return nil
}

func (c *call) holds(in target) bool {
	p, _ := in.topic.Partition(in.id.Index)
	return p.Replicas.Contains(c.node.ID)
}
