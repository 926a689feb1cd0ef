package controller

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/wiring/controllerwiring"
	"github.com/balsa/balsa/proto/metadatapb"
)

func deletion(name string) *nodepb.SubmitRequest {
	return &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_DeleteTopics{
		DeleteTopics: &nodepb.DeleteTopicsRequest{Topics: []*nodepb.TopicRef{{Name: &name}}},
	}}
}

func TestAdminRequestsReachTheirDecisions(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		q.create("t", 1)
		q.leader().findGone(1)
		q.beat(1)
		q.take()

		update := &nodepb.UpdateFeaturesRequest{Updates: []*nodepb.FeatureUpdate{{Name: image.MetadataVersion, Level: 1}}}
		features := &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_UpdateFeatures{UpdateFeatures: update}}
		wantCode(t, kerr.InvalidUpdateVersion, q.submit(features)) // voter 101 has not registered
		standby := image.Controller{ID: 101, Incarnation: metadatapb.NewUUID(), Features: image.SupportedFeatures()}
		for _, request := range []*nodepb.SubmitRequest{
			{Kind: &nodepb.SubmitRequest_RegisterController{RegisterController: &nodepb.RegisterControllerRequest{
				Controller: standby.Record().GetRegisterController(), MinInsyncReplicas: 1,
			}}},
			features,
			{NodeId: 2, Kind: &nodepb.SubmitRequest_AlterPartitions{AlterPartitions: &nodepb.AlterPartitionsRequest{
				BrokerEpoch: 2, Proposals: []*nodepb.IsrProposal{{
					TopicId: q.image().Topics().ByName("t").ID().Bytes(), LeaderEpoch: 1, PartitionEpoch: 1,
					Isr: []int32{2, 1}, BrokerEpochs: []int64{2, 1},
				}},
			}}},
			{Kind: &nodepb.SubmitRequest_ElectLeaders{ElectLeaders: &nodepb.ElectLeadersRequest{All: true}}},
			{Kind: &nodepb.SubmitRequest_CreatePartitions{CreatePartitions: &nodepb.CreatePartitionsRequest{
				Topics: []*nodepb.NewPartitions{{Name: "t", Count: 2}},
			}}},
			deletion("t"),
		} {
			q.must(request)
		}
		wantCode(t, kerr.UnsupportedVersion, q.submit(&nodepb.SubmitRequest{}))
		assert.Equal(t, [][]string{
			{"the cluster took min.insync.replicas=1 from node 101", "controller 101 registered"},
			{"broker 2 changed the ISR of partition t/0"},
			{"a preferred election was held for partition t/0"},
			{"added partitions to topic t"},
			{"deleted topic t"},
		}, q.causes())
	})
}

func TestReportsAreRepeatedToANewController(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		q.create("t", 1)
		for id := int32(1); id <= 3; id++ {
			q.leader().findGone(id)
		}
		q.join(2)
		q.join(3)
		report := func(id int32) {
			topic := q.image().Topics().ByName("t")
			p, _ := topic.Partition(0)
			log := &nodepb.LogReport{TopicId: topic.ID().Bytes(), LeaderEpoch: p.LeaderEpoch, EndOffset: int64(id)}
			q.must(&nodepb.SubmitRequest{NodeId: id, Kind: &nodepb.SubmitRequest_ReportLogs{
				ReportLogs: &nodepb.ReportLogsRequest{BrokerEpoch: q.broker(id).Epoch, Reports: []*nodepb.LogReport{log}},
			}})
		}
		report(2)
		q.elect(1)
		report(3)
		assert.Equal(t, map[int32]int{image.NoLeader: 1}, q.leaders())
		report(2)
		assert.Equal(t, map[int32]int{3: 1}, q.leaders())
		assert.Zero(t, q.leader().active.Get().decider.Reports.Len())
	})
}

func TestAllowingUncleanElectionElectsUnderItsCause(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		q.create("t", 1, 1)
		q.leader().findGone(1)
		q.join(1)
		q.must(&nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_AlterConfigs{AlterConfigs: &nodepb.AlterConfigsRequest{
			Resources: []*nodepb.ResourceChange{{
				ResourceType: int32(image.ResourceBroker),
				Changes:      []*nodepb.ConfigChange{{Key: "unclean.leader.election.enable", Value: new("true")}},
			}},
		}}})
		cause := []string{"changed unclean.leader.election.enable of the cluster"}
		assert.Equal(t, [][]string{cause, cause}, q.causes())
		assert.Equal(t, map[int32]int{1: 1}, q.leaders())
	})
}

func TestSettingsApply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := startQuorum(t, fullBatch, func(c *controllerwiring.Config) {
			c.Partitions, c.ReplicationFactor, c.UncleanElection, c.KeepTopics = 4, 1, true, true
		})
		q.elect(0)
		q.join(1)
		q.join(2)
		result := q.must(creation("t", 0)).GetCreateTopics().GetResults()[0]
		assert.Equal(t, [2]int32{4, 1}, [2]int32{result.GetPartitions(), result.GetReplicationFactor()})
		q.must(deletion("t"))
		q.leader().findGone(1)
		q.join(1)
		assert.Equal(t, map[int32]int{1: 2, 2: 2}, q.leaders())
	})
}

// metric returns the leader's value of a gauge or a counter, or a histogram's count.
func (q *quorum) metric(name string, kind ...string) float64 {
	q.t.Helper()
	families, err := q.leader().registry.Gather()
	require.NoError(q.t, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == name && (kind == nil || m.GetLabel()[0].GetValue() == kind[0]) {
				return m.GetGauge().GetValue() + m.GetCounter().GetValue() + float64(m.GetHistogram().GetSampleCount())
			}
		}
	}
	require.FailNow(q.t, "no such metric", name)
	return 0
}

func TestMetrics(t *testing.T) {
	inQuorum(t, fullBatch, func(t *testing.T, q *quorum) {
		q.create("t", 5)
		q.leader().findGone(1)
		for name, want := range map[string]float64{
			"active": 1, "fenced_brokers": 1, "unfenced_brokers": 2, "fencings_total": 1, "commit_seconds": 9, "batch_bytes": 9,
		} {
			assert.InDelta(t, want, q.metric("balsa_controller_"+name), 0, name)
		}
		assert.InDelta(t, 3, q.metric("balsa_controller_operations_total", "broker_registered"), 0)
		assert.InDelta(t, 5, q.metric("balsa_controller_elections_total", "in_sync"), 0)

		q.stall()
		q.elect(1)
		assert.Zero(t, q.metric("balsa_controller_active"))
	})
}
