package decide

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

func TestBadTopics(t *testing.T) {
	c := newCluster(t, 3)
	c.create(automatic("a.b", 1, 1))
	c.fence(3)
	withCount, withGap, withNull := manual("t", []int32{1}), manual("t", []int32{1}, []int32{2}), automatic("t", 1, 1)
	withCount.Partitions, withGap.Assignments[1].Partition = 1, 2
	withNull.Configs = []*nodepb.ConfigValue{{Key: "retention.ms"}}

	for want, topics := range map[*kerr.Error][]*nodepb.NewTopic{
		kerr.InvalidTopicException: {
			automatic("", 1, 1), automatic(".", 1, 1), automatic("..", 1, 1), automatic("a/b", 1, 1), automatic("é", 1, 1),
			automatic("a\xffb", 1, 1), automatic(strings.Repeat("x", 250), 1, 1), automatic("a_b", 1, 1),
		},
		kerr.TopicAlreadyExists: {automatic("a.b", 1, 1)},
		kerr.InvalidRequest:     {automatic("__cluster_metadata", 1, 1), withCount},
		kerr.InvalidPartitions:  {automatic("t", 0, 1), automatic("t", -2, 1)},
		kerr.InvalidReplicationFactor: {
			automatic("t", 1, 0), automatic("t", 1, -2), automatic("t", 1, 4), automatic("t", 1, math.MaxInt32),
		},
		kerr.InvalidConfig: {automatic("t", 1, 1, "no.such=1"), automatic("t", 1, 1, "retention.ms=soon"), withNull},
		kerr.InvalidReplicaAssignment: {
			withGap, manual("t", []int32{}), manual("t", []int32{1, 1}), manual("t", []int32{1, 9}), manual("t", []int32{3}),
			manual("t", []int32{1}, []int32{1, 2}),
		},
	} {
		for _, topic := range topics {
			out := c.CreateTopics(c.img, creation(topic))
			wantCode(t, want, out.Reply.GetCreateTopics().GetResults()[0].GetError())
			assert.Empty(t, out.Records, topic)
		}
	}
}

func TestClashesWithinOneRequest(t *testing.T) {
	c := newCluster(t, 1)
	results := c.tryCreate(automatic("x", 1, 1), automatic("a_b", 0, 1), automatic("a.b", 1, 1), automatic("x", 1, 1),
		automatic("c.d", 1, 1), automatic("c_d", 1, 1))
	for i, want := range []*kerr.Error{
		kerr.InvalidRequest, kerr.InvalidPartitions, nil, kerr.InvalidRequest, nil, kerr.InvalidTopicException,
	} {
		wantCode(t, want, results[i].GetError())
	}
	assert.Equal(t, 2, c.img.Topics().Len())
}

func TestKAFKA14612RefusedTopicLeavesNoConfig(t *testing.T) {
	c := newCluster(t, 1)
	results := c.tryCreate(automatic("bad", 1, 2, "retention.ms=1"),
		automatic("good", 1, 1, "retention.ms=1", "retention.ms= 2 "))
	wantCode(t, kerr.InvalidReplicationFactor, results[0].GetError())
	assert.Equal(t, []image.Config{{Resource: image.TopicResource("good"), Key: "retention.ms", Value: "2"}},
		slices.Collect(c.img.Configs().All()))
}

func TestDefaults(t *testing.T) {
	layout := func(c *cluster, name string) [2]int32 {
		result := c.tryCreate(automatic(name, -1, -1))[0]
		wantCode(t, nil, result.GetError())
		assert.Equal(t, c.img.Topics().ByName(name).ID().Bytes(), result.GetId())
		assert.Equal(t, result.GetPartitions(), c.img.Topics().ByName(name).PartitionCount())
		assert.EqualValues(t, result.GetReplicationFactor(), c.partition(name, 0).Replicas.Len())
		return [2]int32{result.GetPartitions(), result.GetReplicationFactor()}
	}
	wantCode(t, kerr.InvalidReplicationFactor, newCluster(t, 0).tryCreate(automatic("t", -1, -1))[0].GetError())
	assert.Equal(t, [2]int32{1, 2}, layout(newCluster(t, 2), "t"))
	assert.Equal(t, [2]int32{1, 3}, layout(newCluster(t, 5), "t"))

	c := withTopic(t)
	c.shutDown(1)
	c.fence(2)
	assert.Equal(t, [2]int32{1, 3}, layout(c, "during-restart"))
	assert.Equal(t, image.BrokerListOf(3), c.partition("during-restart", 0).ISR)
	c.Partitions, c.ReplicationFactor = 4, 2
	assert.Equal(t, [2]int32{4, 2}, layout(c, "configured"))
}

func TestPlacementSkipsStoppingBrokers(t *testing.T) {
	c := withTopic(t)
	c.shutDown(1)
	c.fence(2)
	wantCode(t, kerr.InvalidReplicationFactor, c.tryCreate(automatic("three", 1, 3))[0].GetError())
	c.create(automatic("two", 5, 2), manual("fenced-first", []int32{2, 1, 3}))
	for _, p := range c.img.Topics().ByName("two").Partitions() {
		assert.Equal(t, image.BrokerListOf(3, 2), p.Replicas)
	}
	assert.EqualValues(t, 3, c.partition("fenced-first", 0).Leader)
}

func TestPlacementUsesRacks(t *testing.T) {
	c := newCluster(t, 0)
	for id := range int32(6) {
		request := c.registration(id, unclean)
		request.Broker.Rack = fmt.Sprint(id / 3)
		c.register(request)
		c.unfence(id)
	}
	c.create(automatic("t", 30, 2))
	for _, p := range c.img.Topics().ByName("t").Partitions() {
		assert.NotEqual(t, p.Replicas.At(0)/3, p.Replicas.At(1)/3)
	}
}

func TestTopicSizeLimit(t *testing.T) {
	c := newCluster(t, 9)
	c.create(automatic("large", 100_000, 3))
	for _, partitions := range []int32{2_000_000, math.MaxInt32} {
		wantCode(t, kerr.PolicyViolation, c.CreateTopics(c.img, creation(automatic("t", partitions, 3))).Reply.GetError())
		wantCode(t, kerr.PolicyViolation, c.grow(&nodepb.NewPartitions{Name: "large", Count: partitions}).GetError())
	}

	c.MaxBytes = 200 // passed by the count, and missed by the records
	request := creation(automatic(strings.Repeat("x", 200), 1, 1))
	request.GetCreateTopics().ValidateOnly = true
	wantCode(t, kerr.PolicyViolation, c.CreateTopics(c.img, request).Reply.GetError())
}

func TestValidateOnlyWritesNothing(t *testing.T) {
	c := withTopic(t)
	create := creation(automatic("new", 2, -1))
	create.GetCreateTopics().ValidateOnly = true
	out := c.CreateTopics(c.img, create)
	assert.Empty(t, out.Records)
	result := out.Reply.GetCreateTopics().GetResults()[0]
	assert.True(t, proto.Equal(&nodepb.TopicResult{Name: "new", Id: result.GetId(), Partitions: 2, ReplicationFactor: 3}, result))

	grow := growth(&nodepb.NewPartitions{Name: "t", Count: 2})
	grow.GetCreatePartitions().ValidateOnly = true
	assert.Empty(t, c.CreatePartitions(c.img, grow).Records)

	alter := alteration(changing(image.TopicResource("t"), change(configSet, uncleanElectionKey, "true")))
	alter.GetAlterConfigs().ValidateOnly = true
	out = c.AlterConfigs(c.img, alter)
	assert.Equal(t, Outcome{Reply: out.Reply}, out)
}

func growth(topics ...*nodepb.NewPartitions) *nodepb.SubmitRequest {
	return &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_CreatePartitions{
		CreatePartitions: &nodepb.CreatePartitionsRequest{Topics: topics},
	}}
}

func (c *cluster) grow(topics ...*nodepb.NewPartitions) *nodepb.SubmitResponse {
	return c.apply(c.CreatePartitions(c.img, growth(topics...))).Reply
}

func TestCreatePartitions(t *testing.T) {
	c := withTopic(t)
	for want, requests := range map[*kerr.Error][][]*nodepb.NewPartitions{
		kerr.UnknownTopicOrPartition: {{{Name: "none", Count: 2}}},
		kerr.InvalidRequest:          {{{Name: "t", Count: 2}, {Name: "t", Count: 3}}},
		kerr.InvalidPartitions:       {{{Name: "t", Count: 1}}, {{Name: "t", Count: -5}}},
		kerr.InvalidReplicaAssignment: {
			{{Name: "t", Count: 2, Manual: true}},
			{{Name: "t", Count: 2, Manual: true, Assignments: assignments([]int32{1, 2})}},
		},
	} {
		for _, request := range requests {
			for _, result := range c.grow(request...).GetCreatePartitions().GetResults() {
				wantCode(t, want, result.GetError())
			}
		}
	}
	assert.Equal(t, 1, c.img.Topics().PartitionCount())

	c.grow(&nodepb.NewPartitions{Name: "t", Count: 2, Manual: true, Assignments: assignments([]int32{3, 1, 2})})
	c.grow(&nodepb.NewPartitions{Name: "t", Count: 5})
	c.want("leader=1 isr=[1 2 3]")
	assert.Equal(t, image.BrokerListOf(3, 1, 2), c.partition("t", 1).Replicas)
	assert.Equal(t, 3, c.partition("t", 4).ISR.Len())
}

func (c *cluster) delete(topics ...*nodepb.TopicRef) []*nodepb.TopicResult {
	return c.apply(c.DeleteTopics(c.img, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_DeleteTopics{
		DeleteTopics: &nodepb.DeleteTopicsRequest{Topics: topics},
	}})).Reply.GetDeleteTopics().GetResults()
}

func TestDeleteTopics(t *testing.T) {
	c := newCluster(t, 1)
	created := c.tryCreate(automatic("a", 1, 1, "retention.ms=1"), automatic("b", 1, 1), automatic("c", 1, 1))
	results := c.delete(
		&nodepb.TopicRef{Name: new("a")}, &nodepb.TopicRef{Id: created[1].GetId()},
		&nodepb.TopicRef{Name: new("c")}, &nodepb.TopicRef{Id: created[2].GetId()},
		&nodepb.TopicRef{Name: new("none")}, &nodepb.TopicRef{Id: c.NewID().Bytes()},
		&nodepb.TopicRef{}, &nodepb.TopicRef{Name: new("x"), Id: created[2].GetId()},
	)
	for i, want := range []*kerr.Error{
		nil, nil, kerr.InvalidRequest, kerr.InvalidRequest,
		kerr.UnknownTopicOrPartition, kerr.UnknownTopicID, kerr.InvalidRequest, kerr.InvalidRequest,
	} {
		wantCode(t, want, results[i].GetError())
	}
	assert.Equal(t, created[0].GetId(), results[0].GetId())
	assert.Equal(t, "b", results[1].GetName())
	assert.Equal(t, "deleted topics a, b", c.log[len(c.log)-1].Cause.GetSummary())
	assert.Empty(t, slices.Collect(c.img.Configs().All()))

	c.KeepTopics = true
	wantCode(t, kerr.TopicDeletionDisabled, c.delete(&nodepb.TopicRef{Name: new("c")})[0].GetError())
	assert.Equal(t, 1, c.img.Topics().Len())
}

func TestCauseOfRequestIsOneBoundedLine(t *testing.T) {
	c := newCluster(t, 1)
	request := creation()
	for i := range 10 {
		request.GetCreateTopics().Topics = append(request.GetCreateTopics().Topics, automatic(fmt.Sprint("t", i), 1, 1))
	}
	long := strings.Repeat("é\xff", 1000)
	request.NodeId, request.RequestId = 7, []byte(long)
	request.Caller = &metadatapb.Caller{Principal: "User:a\nb", Address: long, ClientId: long}

	cause := c.apply(c.CreateTopics(c.img, request)).Cause
	assert.Equal(t, "created topics t0, t1, t2 and 7 more", cause.GetSummary())
	assert.EqualValues(t, 7, cause.GetNodeId())
	assert.Equal(t, "User:a\uFFFDb", cause.GetCaller().GetPrincipal())
	assert.LessOrEqual(t, len(cause.GetCaller().GetClientId()), maxNameBytes)
	_, err := proto.Marshal(cause)
	require.NoError(t, err)
}
