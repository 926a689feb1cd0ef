package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/security/acl"
)

var listOffsetsAPI = api{
	key: kmsg.ListOffsets, minVersion: 1, maxVersion: 11, answer: typed(listOffsets),
	layout: structure(
		int32Field, since(2, int8Field), // replica id, isolation
		array(structure(stringField, array(structure(int32Field, since(4, int32Field), int64Field)))),
		since(10, int32Field), // timeout
	),
}

// The places that belong to tiered storage.
const (
	earliestLocal         = -4
	latestTiered          = -5
	earliestPendingUpload = -6
)

// placeVersions has the first version that may ask for each place.
var placeVersions = map[int64]int16{
	records.Latest: 1, records.Earliest: 1, records.MaxTimestamp: 7, earliestLocal: 8, latestTiered: 9, earliestPendingUpload: 11,
}

var nowhere = records.Found{Offset: -1, Timestamp: -1, LeaderEpoch: records.NoEpoch}

func listOffsets(_ context.Context, c *call, request *kmsg.ListOffsetsRequest, response *kmsg.ListOffsetsResponse) error {
	img, asked := c.service.Image(), map[fetchKey]int{}
	for _, topic := range request.Topics {
		for _, p := range topic.Partitions {
			asked[fetchKey{named(topic.Topic), p.Partition}]++
		}
	}
	for _, topic := range request.Topics {
		results := kmsg.ListOffsetsResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			found, err := nowhere, checkIsolation(request.IsolationLevel)
			if asked[fetchKey{named(topic.Topic), p.Partition}] > 1 {
				err = refusal(kerr.InvalidRequest, "the partition is named twice")
			} else if err == nil {
				found, err = c.findOffset(img, request, topic.Topic, p)
			}
			code := codeOf(err)
			if code == kerr.OffsetNotAvailable.Code && request.Version < 5 { // which such a client does not know
				code = kerr.LeaderNotAvailable.Code
			}
			results.Partitions = append(results.Partitions, kmsg.ListOffsetsResponseTopicPartition{
				Partition: p.Partition, ErrorCode: code, Timestamp: found.Timestamp, Offset: found.Offset, LeaderEpoch: found.LeaderEpoch,
			})
		}
		if len(results.Partitions) > 0 {
			response.Topics = append(response.Topics, results)
		}
	}
	return nil
}

func (c *call) findOffset(img *image.MetadataImage, request *kmsg.ListOffsetsRequest, topic string, p kmsg.ListOffsetsRequestTopicPartition) (records.Found, error) {
	version := request.Version
	if first, known := placeVersions[p.Timestamp]; p.Timestamp < 0 && (!known || version < first) {
		return nowhere, refusal(kerr.UnsupportedVersion, "version %d has no timestamp %d", version, p.Timestamp)
	}
	in, err := c.locate(img, c.access, acl.Describe, named(topic), p.Partition)
	switch {
	case err != nil:
		return nowhere, err
	case p.Timestamp >= records.MaxTimestamp && p.Timestamp != records.Earliest && request.IsolationLevel == readCommitted:
		return in.findStable(p)
	case p.Timestamp >= records.MaxTimestamp:
		return in.FindOffset(in.id, p.CurrentLeaderEpoch, p.Timestamp)
	}
	found, err := in.FindOffset(in.id, p.CurrentLeaderEpoch, records.Earliest)
	if p.Timestamp != earliestLocal { // nothing is ever uploaded
		found = nowhere
	}
	return found, err
}

// findStable finds nothing from the last stable offset on, which is the latest.
func (in target) findStable(p kmsg.ListOffsetsRequestTopicPartition) (records.Found, error) {
	found, err := in.FindOffset(in.id, p.CurrentLeaderEpoch, p.Timestamp)
	if err != nil {
		return found, err
	}
	status, err := in.Status(in.id)
	if err != nil || found.Offset >= status.StableOffset && p.Timestamp != records.Latest {
		return nowhere, err
	}
	found.Offset = min(found.Offset, status.StableOffset)
	return found, nil
}
