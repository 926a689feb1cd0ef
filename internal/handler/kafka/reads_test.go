package kafka

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/pb/nodepb"
)

func TestApiVersions(t *testing.T) {
	response := ask[*kmsg.ApiVersionsResponse](start(t, nil),
		&kmsg.ApiVersionsRequest{Version: 4, ClientSoftwareName: "test", ClientSoftwareVersion: "1.0"})
	// Each range is that of Kafka 4.4.
	assert.Equal(t,
		[]string{
			"0:0-13", "1:4-18", "2:1-11", "3:0-13", "8:2-10", "9:1-10", "10:0-6", "11:0-9", "12:0-4", "13:0-5", "14:0-5", "15:0-6",
			"16:0-5", "17:0-1", "18:0-5", "19:2-7", "20:1-6", "21:0-2", "22:0-5", "23:2-4", "24:0-5", "25:0-4", "26:0-5", "27:1-2", "28:0-6",
			"29:1-3", "30:1-3", "31:1-3", "32:1-4", "33:0-2", "35:1-5", "36:0-2", "37:0-3", "38:1-3", "39:1-2", "40:1-2", "41:1-3",
			"42:0-3", "43:0-2", "44:0-1", "45:0-1", "46:0-0", "47:0-0", "48:0-1", "49:0-1", "50:0-0", "51:0-0", "55:0-2",
			"57:0-2", "60:0-2", "61:0-0", "64:0-0", "65:0-0", "66:0-2", "68:0-1", "69:0-1", "74:0-1", "75:0-0", "80:0-1", "81:0-0", "94:0-0",
		},
		each(response.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) string {
			return fmt.Sprintf("%d:%d-%d", k.ApiKey, k.MinVersion, k.MaxVersion)
		}))
	features := []string{
		"balsa.metadata.version 1-1", "eligible.leader.replicas.version 1-1", "group.version 1-1", "kraft.version 1-1",
		"metadata.version 33-33", "transaction.version 2-2",
	}
	assert.Equal(t, features, each(response.SupportedFeatures, func(f kmsg.ApiVersionsResponseSupportedFeature) string {
		return fmt.Sprintf("%s %d-%d", f.Name, f.MinVersion, f.MaxVersion)
	}))
	assert.Equal(t, features, each(response.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) string {
		return fmt.Sprintf("%s %d-%d", f.Name, f.MinVersionLevel, f.MaxVersionLevel)
	}))
	assert.EqualValues(t, 42, response.FinalizedFeaturesEpoch)
}

func TestApiVersionsThatIsTooNewLeavesTheConnectionOpen(t *testing.T) {
	c := start(t, nil).dial("EXTERNAL")
	c.send(frameOf(&kmsg.ApiVersionsRequest{Version: 6}, 9))
	var response kmsg.ApiVersionsResponse
	assert.EqualValues(t, 9, c.receive(&response))
	assert.Equal(t, kerr.UnsupportedVersion.Code, response.ErrorCode)
	assert.Equal(t, []kmsg.ApiVersionsResponseApiKey{{ApiKey: 18, MaxVersion: 5}}, response.ApiKeys)
	c.ask(ping)
}

func TestApiVersionsChecksTheClient(t *testing.T) {
	f := start(t, nil)
	for _, test := range []struct {
		software string
		cluster  *string
		node     int32
		want     error
	}{
		{"a", nil, -1, nil},
		{"a", new("cluster"), 2, nil},
		{"", nil, -1, kerr.InvalidRequest},
		{"a b", nil, -1, kerr.InvalidRequest},
		{"a", nil, 2, kerr.InvalidRequest},
		{"a", new("cluster"), -1, kerr.InvalidRequest},
		{"a", new("other"), 2, kerr.RebootstrapRequired},
		{"a", new("cluster"), 1, kerr.RebootstrapRequired},
	} {
		response := ask[*kmsg.ApiVersionsResponse](f, &kmsg.ApiVersionsRequest{
			Version: 5, ClientSoftwareName: test.software, ClientSoftwareVersion: "1", ClusterID: test.cluster, NodeID: test.node,
		})
		assert.Equal(t, test.want, kerr.ErrorForCode(response.ErrorCode), "%+v", test)
	}
}

func TestMetadataShowsTheCallersListener(t *testing.T) {
	f := start(t, nil)
	request := &kmsg.MetadataRequest{Version: 10, IncludeClusterAuthorizedOperations: true, IncludeTopicAuthorizedOperations: true}
	response := ask[*kmsg.MetadataResponse](f, request)
	assert.Equal(t, []kmsg.MetadataResponseBroker{
		{NodeID: 1, Host: "e1", Port: 9092}, {NodeID: 2, Host: "e2", Port: 9092, Rack: new("b")},
	}, response.Brokers)
	assert.Equal(t, "cluster", *response.ClusterID)
	assert.EqualValues(t, 8096, response.AuthorizedOperations)
	assert.EqualValues(t, 3576, response.Topics[0].AuthorizedOperations)

	for _, listener := range []string{"INTERNAL", "QUORUM"} {
		response = f.dial(listener).ask(request).(*kmsg.MetadataResponse)
		assert.Equal(t, []string{"i1", "i2", "i3"},
			each(response.Brokers, func(b kmsg.MetadataResponseBroker) string { return b.Host }), listener)
	}
}

func TestMetadataNamesALiveBrokerAsController(t *testing.T) {
	f := start(t, nil)
	controller := func() int32 { return ask[*kmsg.MetadataResponse](f, &kmsg.MetadataRequest{Version: 1}).ControllerID }
	assert.EqualValues(t, 2, controller(), "the one that answers")
	one, two := broker(1), broker(2)
	two.Epoch, two.ShuttingDown = 10, true
	f.replay(two.Record())
	assert.EqualValues(t, 1, controller(), "one that is not stopping")
	one.Epoch, one.Fenced = 11, true
	f.replay(one.Record())
	assert.EqualValues(t, 2, controller(), "any that is listed")
	two.Epoch, two.Fenced = 12, true
	f.replay(two.Record())
	assert.EqualValues(t, -1, controller())
}

func TestMetadataPartitions(t *testing.T) {
	f := start(t, nil)
	for version, want := range map[int16][]string{
		0: {"9 1 [1 2] [1 2] []", "5 -1 [1 2] [1 2] []", "5 -1 [] [] []"},
		5: {"0 1 [1 2 4] [1 2] [4]", "5 -1 [3 1 2] [3 1 2] [3]", "5 -1 [4 5 6] [] [4 5 6]"},
		6: {"0 1 [1 2 4] [1 2] [4]", "72 -1 [3 1 2] [3 1 2] [3]", "5 -1 [4 5 6] [] [4 5 6]"},
	} {
		response := ask[*kmsg.MetadataResponse](f,
			&kmsg.MetadataRequest{Version: version, Topics: []kmsg.MetadataRequestTopic{{Topic: new("orders")}}})
		assert.Equal(t, want, each(response.Topics[0].Partitions, func(p kmsg.MetadataResponseTopicPartition) string {
			return fmt.Sprint(p.ErrorCode, p.Leader, p.Replicas, p.ISR, p.OfflineReplicas)
		}), "version %d", version)
	}
}

func TestMetadataTopics(t *testing.T) {
	type topics = []kmsg.MetadataRequestTopic
	f := start(t, map[string]string{"auto.create.topics.enable": "false"})
	for name, test := range map[string]struct {
		version int16
		asked   topics
		want    []string // name, first byte of the id, error, internal
	}{
		"null is all":                {12, nil, []string{"__consumer_offsets 2 0 true", "orders 1 0 false"}},
		"empty is none":              {1, topics{}, nil},
		"empty is all, in version 0": {0, topics{}, []string{"__consumer_offsets 0 0 false", "orders 0 0 false"}},
		"by name": {12, topics{{Topic: new("new")}, {Topic: new("orders")}, {Topic: new("a b")}, {Topic: new("orders")}},
			[]string{"orders 1 0 false", "new 0 3 false", "a b 0 17 false"}},
		"by id": {12, topics{{TopicID: ordersID}, {TopicID: [16]byte{9}}, {Topic: new("new")}, {TopicID: ordersID}},
			[]string{"orders 1 0 false", "null 9 100 false"}},
		"by id, too early": {11, topics{{TopicID: ordersID}}, []string{" 1 42 false"}},
	} {
		response := ask[*kmsg.MetadataResponse](f,
			&kmsg.MetadataRequest{Version: test.version, Topics: test.asked, AllowAutoTopicCreation: true})
		assert.Equal(t, test.want, each(response.Topics, func(t kmsg.MetadataResponseTopic) string {
			return fmt.Sprintf("%s %d %d %t", orNull(t.Topic), t.TopicID[0], t.ErrorCode, t.IsInternal)
		}), name)
	}
	assert.Empty(t, f.wishes.byCaller(), "no topic is created")
	assert.Nil(t, f.fake.request)
}

func orNull(text *string) string {
	if text == nil {
		return "null"
	}
	return *text
}

func TestDescribeCluster(t *testing.T) {
	f := start(t, nil)
	for _, test := range []struct {
		listener string
		request  kmsg.DescribeClusterRequest
		want     string // error, controller, nodes
	}{
		{"EXTERNAL", kmsg.DescribeClusterRequest{}, "0 2 [e1 e2]"},
		{"EXTERNAL", kmsg.DescribeClusterRequest{Version: 2, EndpointType: 1, IncludeFencedBrokers: true}, "0 2 [e1 e2 fenced-e4]"},
		{"QUORUM", kmsg.DescribeClusterRequest{Version: 2, EndpointType: 1}, "0 2 [i1 i2 i3]"},
		{"QUORUM", kmsg.DescribeClusterRequest{Version: 1, EndpointType: 2}, "0 7 [c2 c7]"},
		{"EXTERNAL", kmsg.DescribeClusterRequest{Version: 1, EndpointType: 2}, "114 -1 []"},
		{"EXTERNAL", kmsg.DescribeClusterRequest{Version: 1, EndpointType: 3}, "115 -1 []"},
	} {
		response := f.dial(test.listener).ask(&test.request).(*kmsg.DescribeClusterResponse)
		hosts := each(response.Brokers, func(b kmsg.DescribeClusterResponseBroker) string {
			if b.IsFenced {
				return "fenced-" + b.Host
			}
			return b.Host
		})
		assert.Equal(t, test.want, fmt.Sprint(response.ErrorCode, response.ControllerID, hosts))
	}
}

func TestDescribeQuorum(t *testing.T) {
	f := start(t, nil)
	describe := func(topic string) *kmsg.DescribeQuorumResponse {
		return ask[*kmsg.DescribeQuorumResponse](f, &kmsg.DescribeQuorumRequest{Version: 2, Topics: []kmsg.DescribeQuorumRequestTopic{
			{Topic: topic, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
		}})
	}
	assert.Equal(t, kerr.RequestTimedOut.Code, describe(metadataTopic).ErrorCode)
	assert.Equal(t, kerr.UnknownTopicOrPartition.Code, describe("orders").Topics[0].Partitions[0].ErrorCode)

	f.fake.quorum = func() (*nodepb.DescribeQuorumResponse, error) {
		return &nodepb.DescribeQuorumResponse{
			LeaderId: 7, LeaderEpoch: 3, HighWatermark: 40,
			Voters: []*nodepb.Progress{
				{NodeId: 7, DirectoryId: someID[:], Address: "[::1]:9093", Offset: 41, LastContactMs: 5, LastCaughtUpMs: 4},
			},
			Observers: []*nodepb.Progress{{NodeId: 1, Offset: 39}},
		}, nil
	}
	response := describe(metadataTopic)
	require.Zero(t, response.ErrorCode)
	assert.Equal(t, kmsg.DescribeQuorumResponseTopicPartition{
		LeaderID: 7, LeaderEpoch: 3, HighWatermark: 40,
		CurrentVoters: []kmsg.DescribeQuorumResponseTopicPartitionReplicaState{
			{ReplicaID: 7, ReplicaDirectoryID: someID, LogEndOffset: 41, LastFetchTimestamp: 5, LastCaughtUpTimestamp: 4},
		},
		Observers: []kmsg.DescribeQuorumResponseTopicPartitionReplicaState{{ReplicaID: 1, LogEndOffset: 39}},
	}, response.Topics[0].Partitions[0])
	assert.Equal(t, []kmsg.DescribeQuorumResponseNode{
		{NodeID: 7, Listeners: []kmsg.DescribeQuorumResponseNodeListener{{Name: "QUORUM", Host: "::1", Port: 9093}}},
	}, response.Nodes)
}
