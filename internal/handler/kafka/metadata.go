package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/handler"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/topicname"
	"github.com/balsa/balsa/proto/metadatapb"
)

var metadataAPI = api{
	key: kmsg.Metadata, minVersion: 0, maxVersion: 13, answer: typed(metadata),
	layout: structure(
		versions(0, 0, array(metadataTopicLayout)), since(1, nullableArray(metadataTopicLayout)),
		since(4, boolField),                             // allow auto-creation
		versions(8, 10, boolField), since(8, boolField), // include the cluster's and the topics' operations
	),
}

var metadataTopicLayout = structure(since(10, uuidField), versions(0, 9, stringField), since(10, nullableStringField))

// partitionBytes is the memory that one partition takes in an answer, as a struct and encoded.
const partitionBytes = 256

func metadata(ctx context.Context, c *call, request *kmsg.MetadataRequest, response *kmsg.MetadataResponse) error {
	if refuseMetadata(request, response) {
		return nil
	}
	img := c.service.Image()
	topics, missing := requestedTopics(img.Topics(), c.access, request)
	if c.node.AutoCreateTopics && !c.onController && (request.AllowAutoTopicCreation || request.Version < 4) {
		for i, topic := range missing {
			switch {
			case topic.ErrorCode != kerr.UnknownTopicOrPartition.Code:
			case handler.CreationRefusal(c.access, *topic.Topic) != nil:
				missing[i] = hiddenTopic(topic.Topic, topic.TopicID)
			case !topic.IsInternal || topicname.Coordinated(*topic.Topic):
				c.wishes.add(*topic.Topic, c.caller)
			}
		}
	}
	var bytes int64
	for _, topic := range topics {
		bytes += itemBytes + partitionBytes*int64(topic.PartitionCount())
	}
	if err := c.claim.growAtMostAll(ctx, bytes); err != nil {
		return err
	}

	brokers := c.brokers(img)
	describer := newPartitionDescriber(img, brokers, request.Version)
	for _, b := range brokers {
		if !b.fenced {
			response.Brokers = append(response.Brokers,
				kmsg.MetadataResponseBroker{NodeID: b.id, Host: b.endpoint.Host, Port: b.endpoint.Port, Rack: b.rack})
		}
	}
	response.ClusterID = new(img.Cluster().Identity().ID)
	response.ControllerID = c.adminBroker(brokers)
	if request.IncludeClusterAuthorizedOperations {
		response.AuthorizedOperations = c.clusterOperations()
	}

	response.Topics = make([]kmsg.MetadataResponseTopic, 0, len(topics)+len(missing))
	for _, topic := range topics {
		described := topicMetadata(new(topic.Name()), topic.ID(), 0)
		described.Partitions = make([]kmsg.MetadataResponseTopicPartition, topic.PartitionCount())
		for index, partition := range topic.Partitions() {
			described.Partitions[index] = describer.describe(index, partition)
		}
		response.Topics = append(response.Topics, described)
	}
	response.Topics = append(response.Topics, missing...)
	for i, topic := range response.Topics {
		if request.IncludeTopicAuthorizedOperations && topic.Topic != nil && topic.ErrorCode != kerr.TopicAuthorizationFailed.Code {
			response.Topics[i].AuthorizedOperations = c.access.Operations(acl.Topic(*topic.Topic))
		}
	}
	return nil
}

// refuseMetadata fills in the answer to a request that uses topic ids in versions 10 and 11, which
// have the fields but not the meaning.
func refuseMetadata(request *kmsg.MetadataRequest, response *kmsg.MetadataResponse) bool {
	usesID := func(t kmsg.MetadataRequestTopic) bool { return t.Topic == nil || t.TopicID != [16]byte{} }
	if request.Version >= 12 || !slices.ContainsFunc(request.Topics, usesID) {
		return false
	}
	for _, topic := range request.Topics {
		if topic.Topic == nil {
			topic.Topic = new("") // these versions cannot answer with null
		}
		response.Topics = append(response.Topics, topicMetadata(topic.Topic, topic.TopicID, kerr.InvalidRequest.Code))
	}
	return true
}

// requestedTopics finds each topic that a request asks for, once, and answers for those that it cannot.
func requestedTopics(
	all *image.TopicsImage, access acl.Access, request *kmsg.MetadataRequest,
) (found []*image.TopicImage, missing []kmsg.MetadataResponseTopic) {
	hidden := func(name string) bool { return !access.May(acl.Describe, acl.Topic(name)) }
	if request.Topics == nil || (request.Version == 0 && len(request.Topics) == 0) {
		return slices.DeleteFunc(slices.Collect(all.All()), func(t *image.TopicImage) bool { return hidden(t.Name()) }), nil
	}
	// As in Kafka, one id in the request makes its names count for nothing.
	byID := slices.ContainsFunc(request.Topics, func(t kmsg.MetadataRequestTopic) bool { return t.TopicID != [16]byte{} })
	seenIDs, seenNames := map[metadatapb.UUID]bool{{}: true}, map[string]bool{}
	for _, asked := range request.Topics {
		var name string
		if asked.Topic != nil {
			name = *asked.Topic
		}
		switch id := metadatapb.UUID(asked.TopicID); {
		case byID && !seenIDs[id]:
			seenIDs[id] = true
			if topic := all.ByID(id); topic != nil && hidden(topic.Name()) {
				missing = append(missing, hiddenTopic(nil, id))
			} else if topic != nil {
				found = append(found, topic)
			} else {
				missing = append(missing, topicMetadata(nil, id, kerr.UnknownTopicID.Code))
			}
		case !byID && !seenNames[name]:
			seenNames[name] = true
			if hidden(name) {
				missing = append(missing, hiddenTopic(new(name), id))
			} else if topic := all.ByName(name); topic != nil {
				found = append(found, topic)
			} else {
				missing = append(missing, topicMetadata(new(name), id, int16(noSuchTopic(name).GetCode())))
			}
		}
	}
	return found, missing
}

func hiddenTopic(name *string, id metadatapb.UUID) kmsg.MetadataResponseTopic {
	topic := topicMetadata(name, id, kerr.TopicAuthorizationFailed.Code)
	topic.IsInternal = false
	return topic
}

func topicMetadata(name *string, id metadatapb.UUID, code int16) kmsg.MetadataResponseTopic {
	topic := kmsg.NewMetadataResponseTopic()
	topic.Topic, topic.TopicID, topic.ErrorCode = name, id, code
	topic.IsInternal = name != nil && topicname.Internal(*name)
	return topic
}

// partitionDescriber describes partitions to one client.
type partitionDescriber struct {
	// version is that of a Metadata request.
	version int16
	cluster *image.ClusterImage
	// reachable holds the brokers that the answer lists.
	reachable map[int32]bool
	// lists lets the many partitions that have the same replicas share their slices.
	lists map[image.BrokerList]idLists
}

func newPartitionDescriber(img *image.MetadataImage, brokers []brokerView, version int16) partitionDescriber {
	d := partitionDescriber{
		version: version, cluster: img.Cluster(), reachable: map[int32]bool{}, lists: map[image.BrokerList]idLists{},
	}
	for _, b := range brokers {
		d.reachable[b.id] = !b.fenced
	}
	return d
}

type idLists struct {
	all, online, offline []int32
}

func (d partitionDescriber) describe(index int32, p image.Partition) kmsg.MetadataResponseTopicPartition {
	replicas, isr := d.split(p.Replicas), d.split(p.ISR)
	described := kmsg.MetadataResponseTopicPartition{
		Partition: index, Leader: p.Leader, LeaderEpoch: p.LeaderEpoch,
		Replicas: replicas.all, ISR: isr.all, OfflineReplicas: replicas.offline,
	}
	if d.version == 0 { // its clients expect to find every replica among the brokers
		described.Replicas, described.ISR = replicas.online, isr.online
		if len(replicas.offline) > 0 {
			described.ErrorCode = kerr.ReplicaNotAvailable.Code
		}
	}
	if !d.reachable[p.Leader] {
		described.Leader, described.ErrorCode = image.NoLeader, kerr.LeaderNotAvailable.Code
		if leader, registered := d.cluster.Broker(p.Leader); registered && !leader.Fenced && d.version >= 6 {
			described.ErrorCode = kerr.ListenerNotFound.Code
		}
	}
	return described
}

func (d partitionDescriber) split(list image.BrokerList) idLists {
	lists, known := d.lists[list]
	if !known {
		lists.all = list.Slice()
		for _, id := range lists.all {
			if d.reachable[id] {
				lists.online = append(lists.online, id)
			} else {
				lists.offline = append(lists.offline, id)
			}
		}
		d.lists[list] = lists
	}
	return lists
}
