package kafka

import (
	"context"
	"net"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

var describeQuorumAPI = api{
	key: kmsg.DescribeQuorum, minVersion: 0, maxVersion: 2, answer: typed(describeQuorum),
	layout: structure(array(structure(stringField, array(structure(int32Field))))),
}

// metadataTopic is the name under which clients ask for the metadata log, as its partition 0.
const metadataTopic = "__cluster_metadata"

func describeQuorum(
	ctx context.Context, c *call, request *kmsg.DescribeQuorumRequest, response *kmsg.DescribeQuorumResponse,
) error {
	if topics := request.Topics; len(topics) != 1 || topics[0].Topic != metadataTopic ||
		len(topics[0].Partitions) != 1 || topics[0].Partitions[0].Partition != 0 {
		refuseQuorums(request, response)
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	defer c.waiting()()
	quorum, err := c.service.DescribeQuorum(ctx, c.caller)
	if err != nil {
		response.ErrorCode, response.ErrorMessage = errorFields(refusalFrom(err))
		return nil
	}

	response.Topics = []kmsg.DescribeQuorumResponseTopic{{
		Topic: metadataTopic,
		Partitions: []kmsg.DescribeQuorumResponseTopicPartition{{
			LeaderID: quorum.GetLeaderId(), LeaderEpoch: int32(quorum.GetLeaderEpoch()),
			HighWatermark: quorum.GetHighWatermark(),
			CurrentVoters: replicaStates(quorum.GetVoters()), Observers: replicaStates(quorum.GetObservers()),
		}},
	}}
	cluster := c.service.Image().Cluster()
	for _, voter := range quorum.GetVoters() {
		response.Nodes = append(response.Nodes,
			kmsg.DescribeQuorumResponseNode{NodeID: voter.GetNodeId(), Listeners: voterListeners(cluster, voter)})
	}
	return nil
}

func refuseQuorums(request *kmsg.DescribeQuorumRequest, response *kmsg.DescribeQuorumResponse) {
	code, message := errorFields(refusal(kerr.UnknownTopicOrPartition, "ask for partition 0 of %s alone", metadataTopic))
	for _, asked := range request.Topics {
		topic := kmsg.DescribeQuorumResponseTopic{Topic: asked.Topic}
		for _, partition := range asked.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.DescribeQuorumResponseTopicPartition{
				Partition: partition.Partition, ErrorCode: code, ErrorMessage: message,
			})
		}
		response.Topics = append(response.Topics, topic)
	}
}

func replicaStates(nodes []*nodepb.Progress) (states []kmsg.DescribeQuorumResponseTopicPartitionReplicaState) {
	for _, node := range nodes {
		states = append(states, kmsg.DescribeQuorumResponseTopicPartitionReplicaState{
			ReplicaID: node.GetNodeId(), ReplicaDirectoryID: metadatapb.UUIDFrom(node.GetDirectoryId()),
			LogEndOffset:       node.GetOffset(),
			LastFetchTimestamp: node.GetLastContactMs(), LastCaughtUpTimestamp: node.GetLastCaughtUpMs(),
		})
	}
	return states
}

// voterListeners gives the address at which the quorum reaches a voter.
func voterListeners(cluster *image.ClusterImage, voter *nodepb.Progress) []kmsg.DescribeQuorumResponseNodeListener {
	host, portText, _ := net.SplitHostPort(voter.GetAddress())
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil
	}
	return []kmsg.DescribeQuorumResponseNodeListener{{Name: quorumListener(cluster, voter.GetNodeId()), Host: host, Port: uint16(port)}}
}

// quorumListener names the listener on which a controller is reached by the others. That is known only
// once it has registered.
func quorumListener(cluster *image.ClusterImage, id int32) string {
	if controller, _ := cluster.Controller(id); len(controller.Endpoints) > 0 {
		return controller.Endpoints[0].Listener
	}
	return "CONTROLLER"
}
