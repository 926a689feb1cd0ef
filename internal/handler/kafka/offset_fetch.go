package kafka

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/security/acl"
)

var offsetFetchAPI = api{
	key: kmsg.OffsetFetch, minVersion: 1, maxVersion: 10, answer: typed(offsetFetch),
	layout: structure(
		versions(0, 7, stringField), versions(0, 1, array(offsetFetchTopicLayout)), versions(2, 7, nullableArray(offsetFetchTopicLayout)),
		since(8, array(structure(stringField, since(9, nullableStringField), since(9, int32Field), nullableArray(offsetFetchTopicLayout)))),
		since(7, boolField), // only stable offsets
	),
}

var offsetFetchTopicLayout = structure(versions(0, 9, stringField), since(10, uuidField), array(int32Field))

type (
	fetchedTopic  = kmsg.OffsetFetchResponseGroupTopic
	fetchedOffset = kmsg.OffsetFetchResponseGroupTopicPartition
)

func offsetFetch(ctx context.Context, c *call, request *kmsg.OffsetFetchRequest, response *kmsg.OffsetFetchResponse) error {
	if request.Version < 8 {
		return c.fetchOneGroup(ctx, request, response)
	}
	for _, asked := range request.Groups {
		group, err := c.fetchOffsets(ctx, request, asked)
		if err != nil {
			return err
		}
		response.Groups = append(response.Groups, group)
	}
	return nil
}

// fetchOneGroup answers the older form of the request through the newer.
func (c *call) fetchOneGroup(ctx context.Context, request *kmsg.OffsetFetchRequest, response *kmsg.OffsetFetchResponse) error {
	asked := kmsg.OffsetFetchRequestGroup{Group: request.Group, MemberEpoch: -1}
	if request.Topics != nil || request.Version < 2 {
		asked.Topics = []kmsg.OffsetFetchRequestGroupTopic{}
	}
	for _, topic := range request.Topics {
		asked.Topics = append(asked.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: topic.Topic, Partitions: topic.Partitions})
	}
	group, err := c.fetchOffsets(ctx, request, asked)
	if response.ErrorCode = group.ErrorCode; group.ErrorCode != 0 && request.Version < 2 { // which has only the partitions' codes
		for _, topic := range asked.Topics {
			group.Topics = append(group.Topics, noOffsets(topic, group.ErrorCode))
		}
	}
	for _, topic := range group.Topics {
		converted := kmsg.OffsetFetchResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			converted.Partitions = append(converted.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		response.Topics = append(response.Topics, converted)
	}
	return err
}

func noOffsets(topic kmsg.OffsetFetchRequestGroupTopic, code int16) fetchedTopic {
	result := fetchedTopic{Topic: topic.Topic, TopicID: topic.TopicID}
	for _, index := range topic.Partitions {
		result.Partitions = append(result.Partitions, fetchedOffset{Partition: index, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: code})
	}
	return result
}

// fetchOffsets returns an error only if there is no memory for the answer.
func (c *call) fetchOffsets(ctx context.Context, request *kmsg.OffsetFetchRequest, asked kmsg.OffsetFetchRequestGroup) (kmsg.OffsetFetchResponseGroup, error) {
	img, group := c.service.Image(), kmsg.OffsetFetchResponseGroup{Group: asked.Group}
	query := coordination.OffsetQuery{Group: asked.Group, All: asked.Topics == nil, OnlyStable: request.RequireStable}
	if asked.MemberID != nil || asked.MemberEpoch >= 0 {
		query.Member = &coordination.Member{ID: *cmp.Or(asked.MemberID, new("")), Generation: asked.MemberEpoch}
	}
	var known, unknown []fetchedTopic
	for _, topic := range asked.Topics {
		if named := img.Topics().ByID(topic.TopicID); request.Version >= 10 && named == nil {
			unknown = append(unknown, noOffsets(topic, kerr.UnknownTopicID.Code))
			continue
		} else if request.Version >= 10 {
			topic.Topic = named.Name()
		}
		if !c.access.May(acl.Describe, acl.Topic(topic.Topic)) {
			unknown = append(unknown, noOffsets(topic, kerr.TopicAuthorizationFailed.Code))
			continue
		}
		known = append(known, noOffsets(topic, 0))
		for _, index := range topic.Partitions {
			query.Partitions = append(query.Partitions, coordination.Partition{Topic: topic.Topic, Index: index})
		}
	}
	var offsets []coordination.Offset
	if group.ErrorCode = codeOf(c.withGroups(func(groups coordination.Groups) (err error) {
		offsets, err = groups.Offsets(ctx, query)
		return err
	})); group.ErrorCode != 0 {
		return group, nil
	}
	if query.All {
		for name, run := range coordination.TopicRuns(offsets) {
			known = append(known, fetchedTopic{Topic: name, TopicID: run[0].TopicID, Partitions: make([]fetchedOffset, len(run))})
		}
	}
	var bytes int64
	for _, topic := range known {
		for i := range topic.Partitions {
			o := &offsets[0]
			topic.Partitions[i] = fetchedOffset{Partition: o.Index, Offset: o.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: &o.Metadata, ErrorCode: o.Code}
			offsets, bytes = offsets[1:], bytes+partitionBytes+int64(len(o.Metadata))
		}
	}
	group.Topics = slices.Concat(known, unknown)
	return group, c.claim.grow(ctx, bytes)
}
