package kafka

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

// reply makes the controller answer with a SubmitResponse, which is given as text.
func (f *fixture) reply(text string) {
	f.t.Helper()
	var response nodepb.SubmitResponse
	require.NoError(f.t, prototext.Unmarshal([]byte(text), &response))
	f.fake.answers(&response, nil)
}

// submitted compares the last SubmitRequest with one that is given as text.
func (f *fixture) submitted(text string) {
	f.t.Helper()
	var want nodepb.SubmitRequest
	require.NoError(f.t, prototext.Unmarshal([]byte(text), &want))
	assert.True(f.t, proto.Equal(&want, f.fake.request), "submitted %v", f.fake.request)
}

func deleted(results ...*nodepb.TopicResult) *nodepb.SubmitResponse {
	return &nodepb.SubmitResponse{Kind: &nodepb.SubmitResponse_DeleteTopics{
		DeleteTopics: &nodepb.DeleteTopicsResponse{Results: results},
	}}
}

var someID = [16]byte([]byte("0123456789abcdef"))

func TestCreateTopics(t *testing.T) {
	f := start(t, map[string]string{"num.partitions": "6", "default.replication.factor": "3", "log.roll.hours": "1"})
	f.reply(`create_topics {
		results { id: "0123456789abcdef" partitions: 6 replication_factor: 3 }
		results { error { code: 36 message: "taken" } }
		results { partitions: 1 replication_factor: 2 }}`)
	response := ask[*kmsg.CreateTopicsResponse](f, &kmsg.CreateTopicsRequest{
		Version: 7, ValidateOnly: true, Topics: []kmsg.CreateTopicsRequestTopic{
			{Topic: "a", NumPartitions: -1, ReplicationFactor: -1,
				Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.ms", Value: new("5")}}},
			{Topic: "b", NumPartitions: 2, ReplicationFactor: 1, Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "null"}}},
			{Topic: "c", NumPartitions: -1, ReplicationFactor: -1,
				ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Partition: 1, Replicas: []int32{2, 1}}}},
		},
	})
	f.submitted(`may_throttle: true create_topics { validate_only: true
		topics { name: "a" partitions: 6 replication_factor: 3 configs { key: "retention.ms" value: "5" }}
		topics { name: "b" partitions: 2 replication_factor: 1 configs { key: "null" }}
		topics { name: "c" partitions: -1 replication_factor: -1 assignments { partition: 1 replicas: [2, 1] }}}`)
	assert.Equal(t, protocol.Caller{Principal: protocol.Anonymous, Address: "pipe", ClientID: "tester", Listener: "EXTERNAL"},
		f.fake.caller)

	a, b, c := response.Topics[0], response.Topics[1], response.Topics[2]
	assert.Equal(t, []any{"a", someID, int32(6), int16(3)}, []any{a.Topic, a.TopicID, a.NumPartitions, a.ReplicationFactor})
	assert.Subset(t, a.Configs, []kmsg.CreateTopicsResponseTopicConfig{
		{Name: "retention.ms", Value: new("5"), Source: 1},
		{Name: "segment.ms", Value: new("3600000"), Source: 4},
		{Name: "min.insync.replicas", Value: new("2"), Source: 5},
	})
	assert.Equal(t, kmsg.CreateTopicsResponseTopic{
		Topic: "b", ErrorCode: 36, ErrorMessage: new("taken"), NumPartitions: -1, ReplicationFactor: -1,
		Configs: []kmsg.CreateTopicsResponseTopicConfig{},
	}, b)
	assert.Contains(t, c.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: "min.insync.replicas", Value: new("1"), Source: 5})
}

func TestCreateTopicsLeavesUnsetDefaultsToTheController(t *testing.T) {
	f := start(t, nil)
	ask[*kmsg.CreateTopicsResponse](f, &kmsg.CreateTopicsRequest{
		Version: 4, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "a", NumPartitions: -1, ReplicationFactor: -1}},
	})
	f.submitted(`create_topics { topics { name: "a" partitions: -1 replication_factor: -1 }}`)
}

func TestDeleteTopics(t *testing.T) {
	f := start(t, nil)
	f.reply(`delete_topics {
		results { name: "a" id: "0123456789abcdef" } results { name: "b" } results { error { code: 100 message: "who" }}}`)
	response := ask[*kmsg.DeleteTopicsResponse](f, &kmsg.DeleteTopicsRequest{
		Version: 6, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: new("a")}, {TopicID: someID}, {TopicID: someID}},
	})
	f.submitted(`may_throttle: true delete_topics { topics { name: "a" } topics { id: "0123456789abcdef" } topics { id: "0123456789abcdef" }}`)
	assert.Equal(t, []kmsg.DeleteTopicsResponseTopic{
		{Topic: new("a"), TopicID: someID},
		{Topic: new("b"), TopicID: someID},
		{TopicID: someID, ErrorCode: 100, ErrorMessage: new("who")},
	}, response.Topics)

	ask[*kmsg.DeleteTopicsResponse](f, &kmsg.DeleteTopicsRequest{Version: 1, TopicNames: []string{"a", ""}})
	f.submitted(`delete_topics { topics { name: "a" } topics { name: "" }}`)
}

func TestCreatePartitions(t *testing.T) {
	f := start(t, nil)
	f.reply(`create_partitions { results {} results { error { code: 39 message: "none" }} results {}}`)
	response := ask[*kmsg.CreatePartitionsResponse](f, &kmsg.CreatePartitionsRequest{
		Version: 3, ValidateOnly: true, Topics: []kmsg.CreatePartitionsRequestTopic{
			{Topic: "a", Count: 4},
			{Topic: "b", Count: 5, Assignment: []kmsg.CreatePartitionsRequestTopicAssignment{}},
			{Topic: "c", Count: 6, Assignment: []kmsg.CreatePartitionsRequestTopicAssignment{{Replicas: []int32{3, 1}}}},
		},
	})
	f.submitted(`may_throttle: true create_partitions { validate_only: true topics { name: "a" count: 4 }
		topics { name: "b" count: 5 manual: true } topics { name: "c" count: 6 manual: true assignments { replicas: [3, 1] }}}`)
	assert.Equal(t, []kmsg.CreatePartitionsResponseTopic{
		{Topic: "a"}, {Topic: "b", ErrorCode: 39, ErrorMessage: new("none")}, {Topic: "c"},
	}, response.Topics)
}

func TestIncrementalAlterConfigs(t *testing.T) {
	f := start(t, nil)
	f.reply(`alter_configs { results {} results { error { code: 40 message: "bad" }}}`)
	response := ask[*kmsg.IncrementalAlterConfigsResponse](f, &kmsg.IncrementalAlterConfigsRequest{
		Version: 1, ValidateOnly: true, Resources: []kmsg.IncrementalAlterConfigsRequestResource{
			{ResourceType: 2, ResourceName: "a", Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{
				{Name: "k", Op: kmsg.IncrementalAlterConfigOpAppend, Value: new("")},
				{Name: "l", Op: kmsg.IncrementalAlterConfigOpDelete},
			}},
			{ResourceType: 4},
		},
	})
	f.submitted(`alter_configs { validate_only: true
		resources { resource_type: 2 resource_name: "a" changes { key: "k" operation: 2 value: "" }
			changes { key: "l" operation: 1 }}
		resources { resource_type: 4 }}`)
	assert.Equal(t, []kmsg.IncrementalAlterConfigsResponseResource{
		{ResourceType: 2, ResourceName: "a"}, {ResourceType: 4, ErrorCode: 40, ErrorMessage: new("bad")},
	}, response.Resources)
}

func TestElectLeaders(t *testing.T) {
	f := start(t, nil)
	f.reply(`elect_leaders { topics { name: "a" partitions { partition: 1 } partitions { error { code: 84 message: "fine" }}}}`)
	named := []kmsg.ElectLeadersRequestTopic{{Topic: "a", Partitions: []int32{1, 0}}}
	response := ask[*kmsg.ElectLeadersResponse](f, &kmsg.ElectLeadersRequest{Version: 2, ElectionType: 1, Topics: named})
	f.submitted(`elect_leaders { unclean: true topics { name: "a" partitions: [1, 0] }}`)
	assert.Equal(t, []kmsg.ElectLeadersResponseTopic{{Topic: "a", Partitions: []kmsg.ElectLeadersResponseTopicPartition{
		{Partition: 1}, {ErrorCode: 84, ErrorMessage: new("fine")},
	}}}, response.Topics)

	ask[*kmsg.ElectLeadersResponse](f, &kmsg.ElectLeadersRequest{Version: 0})
	f.submitted(`elect_leaders { all: true }`)
	ask[*kmsg.ElectLeadersResponse](f, &kmsg.ElectLeadersRequest{Version: 0, Topics: []kmsg.ElectLeadersRequestTopic{}})
	f.submitted(`elect_leaders {}`)

	response = ask[*kmsg.ElectLeadersResponse](f, &kmsg.ElectLeadersRequest{Version: 2, ElectionType: 9})
	assert.Equal(t, kerr.InvalidRequest.Code, response.ErrorCode)

	f.reply(`error { code: 41 }`)
	response = ask[*kmsg.ElectLeadersResponse](f, &kmsg.ElectLeadersRequest{Version: 0, Topics: named})
	assert.Equal(t, []int16{41, 41}, each(response.Topics[0].Partitions,
		func(p kmsg.ElectLeadersResponseTopicPartition) int16 { return p.ErrorCode }))
}

func TestAFailureOfTheWholeRequestIsGivenForEachItem(t *testing.T) {
	for name, test := range map[string]struct {
		response *nodepb.SubmitResponse
		err      error
		want     int16
	}{
		"as an error":        {err: &nodepb.Error{Code: 41}, want: 41},
		"in the response":    {response: &nodepb.SubmitResponse{Error: &nodepb.Error{Code: 44}}, want: 44},
		"without a code":     {err: errors.New("broken"), want: -1},
		"too few results":    {response: deleted(&nodepb.TopicResult{}), want: -1},
		"too long a message": {err: &nodepb.Error{Code: 42, Message: strings.Repeat("é", 40_000)}, want: 42},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, nil)
			f.fake.answers(test.response, test.err)
			response := ask[*kmsg.CreatePartitionsResponse](f,
				&kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "a"}, {Topic: "b"}}})
			assert.Equal(t, []int16{test.want, test.want},
				each(response.Topics, func(t kmsg.CreatePartitionsResponseTopic) int16 { return t.ErrorCode }))
		})
	}
}

func TestTextThatIsNotUTF8CanBeForwarded(t *testing.T) {
	f := start(t, nil)
	for _, request := range everyVersion() {
		c := f.dial("EXTERNAL")
		c.send([]byte(strings.NewReplacer("orders", "order\xff", "tester", "teste\xff").Replace(string(frameOf(request, 1)))))
		c.receive(request.ResponseKind())
		_, err := proto.Marshal(f.fake.request)
		require.NoError(t, err, nameOf(request))
	}
	assert.Equal(t, "teste\uFFFD", f.fake.caller.ClientID)
}
