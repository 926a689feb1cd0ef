package kafka

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/proto/metadatapb"
)

// topicRef is how a request names a topic: by id in the later versions of some APIs, and otherwise by name.
type topicRef struct {
	name string
	id   metadatapb.UUID
	byID bool
}

func named(topic string) topicRef { return topicRef{name: topic} }

func (t topicRef) find(img *image.MetadataImage) *image.TopicImage {
	if t.byID {
		return img.Topics().ByID(t.id)
	}
	return img.Topics().ByName(t.name)
}

var (
	errNoTopicID   = refusal(kerr.UnknownTopicID, "no topic has that id")
	errNoPartition = refusal(kerr.UnknownTopicOrPartition, "there is no such partition")
	errNoBroker    = refusal(kerr.NotLeaderForPartition, "this node is only a controller")
)

// target is a partition that a request is about, and this broker's replicas.
type target struct {
	records.Replicas
	id    records.Partition
	topic *image.TopicImage
}

// findPartition returns the topic of a partition that exists. A caller without the right does not learn whether it does.
func findPartition(img *image.MetadataImage, access acl.Access, op acl.Operation, ref topicRef, index int32) (*image.TopicImage, error) {
	topic := ref.find(img)
	if topic != nil {
		ref.name = topic.Name()
	}
	switch {
	case topic == nil && ref.byID:
		return nil, errNoTopicID
	case !access.May(op, acl.Topic(ref.name)):
		return nil, refusal(kerr.TopicAuthorizationFailed, "the caller lacks the right to %s on the topic", op)
	case topic == nil:
		return nil, errNoTopic
	case index < 0 || index >= topic.PartitionCount():
		return nil, errNoPartition
	}
	return topic, nil
}

// locate finds a partition in the image, though it may not be on this broker.
func (c *call) locate(img *image.MetadataImage, access acl.Access, op acl.Operation, ref topicRef, index int32) (target, error) {
	topic, err := findPartition(img, access, op, ref, index)
	if err != nil {
		return target{}, err
	}
	isBroker := c.replicas != nil
	if !isBroker {
		c.replicas, isBroker = c.service.Replicas(c.caller)
	}
	found := target{c.replicas, records.Partition{Topic: topic.ID(), Index: index}, topic}
	if !isBroker {
		return found, errNoBroker
	}
	return found, nil
}

// codeOf returns 0 for nil.
func codeOf(err error) int16 {
	if err == nil {
		return 0
	}
	if refused, ok := errors.AsType[*nodepb.Error](err); ok {
		return int16(refused.GetCode())
	}
	return kerr.UnknownServerError.Code
}

// hints gathers the leaders that a response names to a client which has asked the wrong broker. They save it a
// round trip for metadata.
type hints struct{ leaders []int32 }

// leader returns -1 twice if the partition is gone.
func (h *hints) leader(img *image.MetadataImage, id records.Partition) (leader, epoch int32) {
	if topic := img.Topics().ByID(id.Topic); topic != nil {
		if p, found := topic.Partition(id.Index); found {
			if !slices.Contains(h.leaders, p.Leader) {
				h.leaders = append(h.leaders, p.Leader)
			}
			return p.Leader, p.LeaderEpoch
		}
	}
	return image.NoLeader, records.NoEpoch
}

// hinted returns the brokers that have been named.
func (c *call) hinted(img *image.MetadataImage, h hints) []brokerView {
	if len(h.leaders) == 0 {
		return nil
	}
	return slices.DeleteFunc(c.brokers(img), func(b brokerView) bool { return b.fenced || !slices.Contains(h.leaders, b.id) })
}
