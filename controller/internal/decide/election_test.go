package decide

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

func TestLosingBrokersOneByOne(t *testing.T) {
	c := withTopic(t)
	c.fence(3)
	c.want("leader=1 isr=[1 2]")
	assert.Zero(t, c.partition("t", 0).LeaderEpoch, "a smaller ISR keeps the leader epoch")
	c.fence(1)
	c.want("leader=2 isr=[2] elr=[1]")
	c.fence(2)
	c.want("leader=-1 isr=[] elr=[1 2]")

	c.unfence(3)
	c.want("leader=-1 isr=[] elr=[1 2]")
	c.unfence(1)
	c.want("leader=1 isr=[1] elr=[2]")
	assert.Equal(t, Elections{EligibleElection: 1}, c.log[len(c.log)-1].Elections)
	c.unfence(2)
	c.want("leader=1 isr=[1] elr=[2]")
	c.setISR(1, 3)
	c.want("leader=1 isr=[1 3]")

	p := c.partition("t", 0)
	assert.Equal(t, [2]int32{3, 5}, [2]int32{p.LeaderEpoch, p.PartitionEpoch})
}

func TestElectionFollowsAssignmentOrder(t *testing.T) {
	c := withTopic(t)
	c.setISR(1, 3, 2)
	c.fence(1)
	c.want("leader=2 isr=[3 2]")
}

func TestEligibleReplicaTakesOverFromLastInSync(t *testing.T) {
	c := withTopic(t)
	c.setISR(1, 3)
	c.setISR(1)
	c.want("leader=1 isr=[1] elr=[3]")
	c.fence(1)
	c.want("leader=3 isr=[3] elr=[1]")
}

func TestKAFKA19522FencedLastLeaderIsNotElected(t *testing.T) {
	c := newCluster(t, 2)
	c.create(manual("t", []int32{1}))
	c.restart(1, unclean)
	c.want("leader=-1 isr=[] last=[1]")
	c.report(1, logOf(c.partition("t", 0), 0, 10))
	c.fence(2)
	c.unfence(2)
	c.want("leader=-1 isr=[] last=[1]")
	c.unfence(1)
	c.want("leader=1 isr=[1] recovering")
}

func TestUncleanElectionSetting(t *testing.T) {
	for _, test := range []struct {
		node           bool
		cluster, topic string
		elected        bool
	}{
		{},
		{node: true, elected: true},
		{node: true, cluster: "false"},
		{cluster: " TRUE ", elected: true},
		{cluster: "true", topic: "false"},
		{cluster: "false", topic: "True", elected: true},
	} {
		t.Run(fmt.Sprintf("%+v", test), func(t *testing.T) {
			c := withTopic(t)
			c.UncleanElection = test.node
			if test.cluster != "" {
				c.set(image.ClusterResource(), uncleanElectionKey, test.cluster)
			}
			if test.topic != "" {
				c.set(image.TopicResource("t"), uncleanElectionKey, test.topic)
			}
			c.fence(3, 2, 1)
			c.unfence(3)
			if test.elected {
				c.want("leader=3 isr=[3] recovering")
			} else {
				c.want("leader=-1 isr=[] elr=[1 2]")
			}
		})
	}
}

func TestAllowingUncleanElectionElects(t *testing.T) {
	c := withTopic(t)
	c.fence(1, 2, 3)
	c.restart(2, unclean)
	c.unfence(1, 2)
	c.want("leader=-1 isr=[] elr=[3] last=[2]")
	c.set(image.TopicResource("t"), uncleanElectionKey, "true")
	c.want("leader=2 isr=[2] recovering") // 1 comes first, but 2 was in sync for longer
	assert.Equal(t, Elections{UncleanElection: 1}, c.log[len(c.log)-1].Elections)
}

func electionErrors(out Outcome) (all []string) {
	for _, topic := range out.Reply.GetElectLeaders().GetTopics() {
		for _, p := range topic.GetPartitions() {
			result := "ok"
			if p.GetError() != nil {
				result = kerr.TypedErrorForCode(int16(p.GetError().GetCode())).Message
			}
			all = append(all, fmt.Sprintf("%s/%d %s", topic.GetName(), p.GetPartition(), result))
		}
	}
	return all
}

func TestPreferredElection(t *testing.T) {
	c := newCluster(t, 3)
	c.create(manual("t", []int32{1, 2, 3}, []int32{1, 2, 3}, []int32{2, 1, 3}), manual("calm", []int32{2}))
	c.fence(1)
	c.unfence(1)
	c.setISR(2, 3, 1)
	c.want("leader=2 isr=[2 3 1]")

	before := c.img
	out := c.elect(&nodepb.ElectLeadersRequest{Topics: []*nodepb.TopicPartitions{
		{Name: "t", Partitions: []int32{0, 0, 1, 2, 3, -1}}, {Name: "none", Partitions: []int32{0}},
	}})
	assert.Equal(t, []string{
		"t/0 ok", "t/0 ELECTION_NOT_NEEDED", "t/1 PREFERRED_LEADER_NOT_AVAILABLE", "t/2 ELECTION_NOT_NEEDED",
		"t/3 UNKNOWN_TOPIC_OR_PARTITION", "t/-1 UNKNOWN_TOPIC_OR_PARTITION", "none/0 UNKNOWN_TOPIC_OR_PARTITION",
	}, electionErrors(out))
	assert.Equal(t, "a preferred election was held for partition t/0", out.Cause.GetSummary())
	c.want("leader=1 isr=[2 3 1]")

	c.img = before
	out = c.elect(&nodepb.ElectLeadersRequest{All: true})
	assert.Equal(t, []string{"t/0 ok", "t/1 PREFERRED_LEADER_NOT_AVAILABLE"}, electionErrors(out))
	assert.Len(t, out.Reply.GetElectLeaders().GetTopics(), 1)
}

func TestRequestedUncleanElection(t *testing.T) {
	c := withTopic(t)
	request := &nodepb.ElectLeadersRequest{
		Unclean: true, Topics: []*nodepb.TopicPartitions{{Name: "t", Partitions: []int32{0}}},
	}
	assert.Equal(t, []string{"t/0 ELECTION_NOT_NEEDED"}, electionErrors(c.elect(request)))
	c.fence(3, 2, 1)
	assert.Equal(t, []string{"t/0 ELIGIBLE_LEADERS_NOT_AVAILABLE"}, electionErrors(c.elect(request)))
	c.unfence(3)
	assert.Equal(t, []string{"t/0 ok"}, electionErrors(c.elect(request)))
	c.want("leader=3 isr=[3] recovering")
}

func TestChangesArePacked(t *testing.T) {
	c := newCluster(t, 3)
	c.create(automatic("a", 600, 3), automatic("b", 600, 3), manual("elsewhere", []int32{2}))
	out := c.Fence(c.img, c.broker(1), "connection refused")
	assert.Equal(t, "broker 1 was fenced (connection refused)", out.Cause.GetSummary())
	assert.Equal(t, Elections{InSyncElection: 400}, out.Elections)
	assert.False(t, out.Unfinished)

	require.Len(t, out.Records, 2)
	assert.True(t, out.Records[0].GetChangeBroker().GetFenced(), "the flag comes first")
	packed := out.Records[1].GetPartitionChanges()
	assert.Len(t, packed.GetPatches(), 4) // two orders of the ISR, with and without a new leader
	assert.Len(t, packed.GetTopics(), 2)
}

func BenchmarkReconcileHealthyMillion(b *testing.B) {
	c := million(b)
	for b.Loop() {
		c.Reconcile(c.img, nil)
	}
}

// BenchmarkFenceMillion includes one replay of the records.
func BenchmarkFenceMillion(b *testing.B) {
	c := million(b)
	img := c.img
	for b.Loop() {
		c.img, c.log = img, nil
		c.fence(1)
	}
}

func million(b *testing.B) *cluster {
	b.Helper()
	c := newCluster(b, 3)
	for i := range 1000 {
		c.create(automatic(fmt.Sprint("t", i), 1000, 3))
	}
	return c
}
