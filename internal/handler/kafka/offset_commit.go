package kafka

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/security/acl"
)

var offsetCommitAPI = api{
	key: kmsg.OffsetCommit, minVersion: 2, maxVersion: 10, answer: typed(offsetCommit),
	layout: structure(
		stringField, int32Field, stringField, since(7, nullableStringField), versions(2, 4, int64Field), // group, generation, member, instance, retention
		array(structure(versions(0, 9, stringField), since(10, uuidField),
			array(structure(int32Field, int64Field, since(6, int32Field), nullableStringField)))),
	),
}

// maxRetentionMs stands for "for ever", and fits a time.Duration.
const maxRetentionMs = 100 * 365 * 24 * 3600 * 1000

// commitment is a commit in the making, with the place of each offset's code in the response.
type commitment struct {
	coordination.Commit
	img    *image.MetadataImage
	access acl.Access
	// forbidden is set if the caller may not commit for the group at all.
	forbidden error
	codes     []*int16
}

func (c *call) newCommitment(commit coordination.Commit) *commitment {
	k := &commitment{Commit: commit, img: c.service.Image(), access: c.access, forbidden: c.access.Check(acl.Read, acl.Group(commit.Group))}
	if commit.Producer != nil {
		k.forbidden = cmp.Or(c.access.Check(acl.Write, acl.TransactionalID(commit.Producer.TransactionalID)), k.forbidden)
	}
	return k
}

// add answers at once for a partition that does not exist, or that the caller has no right to.
func (k *commitment) add(ref topicRef, index int32, offset int64, leaderEpoch int32, metadata *string, code *int16) {
	topic, err := findPartition(k.img, k.access, acl.Read, ref, index)
	if *code = codeOf(cmp.Or(k.forbidden, err)); *code != 0 {
		return
	}
	k.codes, k.Offsets = append(k.codes, code), append(k.Offsets, coordination.Offset{
		Partition: coordination.Partition{Topic: topic.Name(), Index: index}, TopicID: ref.id,
		Offset: offset, LeaderEpoch: leaderEpoch, Metadata: *cmp.Or(metadata, new("")),
	})
}

// commit sets the codes. The function spells the one for a failure of the whole.
func (c *call) commit(ctx context.Context, k *commitment, codeFor func(error) int16) {
	if len(k.Offsets) == 0 {
		return
	}
	failure := codeFor(c.withGroups(func(groups coordination.Groups) error {
		switch {
		case k.Producer != nil && k.Group == "": // which only a plain commit may have, for the sake of old clients
			return errNoGroupID
		case k.Producer != nil && k.Producer.TransactionalID == "":
			return errNoTransactionalID
		}
		return groups.Commit(ctx, k.Commit)
	}))
	for i, code := range k.codes {
		*code = cmp.Or(failure, k.Offsets[i].Code)
	}
}

func offsetCommit(ctx context.Context, c *call, request *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse) error {
	k := c.newCommitment(coordination.Commit{
		Group: request.Group, KnowsEpochs: request.Version >= 9,
		Member: coordination.Member{ID: request.MemberID, InstanceID: request.InstanceID, Generation: request.Generation},
	})
	if ms := request.RetentionTimeMillis; request.Version <= 4 && ms != -1 {
		k.Retention = new(time.Duration(max(0, min(ms, maxRetentionMs))) * time.Millisecond)
	}
	for _, topic := range request.Topics {
		results := make([]kmsg.OffsetCommitResponseTopicPartition, len(topic.Partitions))
		for i, p := range topic.Partitions {
			results[i].Partition = p.Partition
			k.add(topicRef{topic.Topic, topic.TopicID, request.Version >= 10}, p.Partition, p.Offset, p.LeaderEpoch, p.Metadata, &results[i].ErrorCode)
		}
		if len(results) > 0 {
			response.Topics = append(response.Topics, kmsg.OffsetCommitResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: results})
		}
	}
	c.commit(ctx, k, func(err error) int16 {
		return spell(err, request.Version < 9, kerr.GroupIDNotFound, kerr.IllegalGeneration)
	})
	return nil
}
