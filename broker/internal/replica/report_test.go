package replica

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

func awaiting(lastKnown ...int32) image.Partition {
	sets := image.ReplicaSets{Replicas: image.BrokerListOf(1, 2, 3), LastKnown: image.BrokerListOf(lastKnown...)}
	return image.Partition{ReplicaSets: sets, Leader: image.NoLeader, LeaderEpoch: 4}
}

func TestLogsAreReportedForAsLongAsTheyAreAwaited(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		b := c.start(2)
		reported := func() (indexes []int32) {
			for _, request := range drain(c, &c.reports) {
				for _, report := range request.GetReports() {
					indexes = append(indexes, report.GetPartition())
				}
			}
			return indexes
		}

		c.commit(create(awaiting(1, 3), awaiting(1, 2))...)
		requests := drain(c, &c.reports)
		require.Len(t, requests, 1)
		assert.EqualExportedValues(t, &nodepb.ReportLogsRequest{
			BrokerEpoch: 2,
			Reports:     []*nodepb.LogReport{{TopicId: orders.Bytes(), Partition: 1, LeaderEpoch: 4, LastEpoch: -1}},
		}, requests[0])

		c.commit(image.PartitionsRecord(orders, 2, []image.Partition{awaiting(2)}))
		assert.Equal(t, []int32{2}, reported(), "a new one is reported alone")
		assert.Equal(t, 2, c.metric(b, "awaiting_election"))
		c.commit(setFenced(3, 3, true))
		assert.Empty(t, reported(), "another broker's registration")
		c.commit(setFenced(2, 2, true))
		assert.Equal(t, []int32{1, 2}, reported(), "its own registration")
		c.with(func() { c.log.Controller.Epoch++ })
		c.commit()
		assert.Equal(t, []int32{1, 2}, reported(), "a new controller")
		time.Sleep(2 * reportInterval)
		assert.Equal(t, []int32{1, 2, 1, 2}, reported())

		elect := func(id, index int32) *metadatapb.Record {
			return metatest.Patch(orders, &metadatapb.PartitionPatch{Leader: &id, Isr: metatest.Brokers(id)}, index)
		}
		c.commit(elect(1, 1), elect(2, 2))
		time.Sleep(2 * reportInterval)
		assert.Empty(t, reported())
	})
}

func TestReportsComeInBoundedRequestsAndEndWithTheTopic(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		c.commit(create(slices.Repeat([]image.Partition{awaiting(1)}, maxPerRequest+1)...)...)
		c.start(1)
		reported := map[int32]bool{}
		for _, request := range drain(c, &c.reports) { // cut wherever the replicas were, on their way in
			assert.LessOrEqual(t, len(request.GetReports()), maxPerRequest)
			for _, report := range request.GetReports() {
				reported[report.GetPartition()] = true
			}
		}
		assert.Len(t, reported, maxPerRequest+1)
		time.Sleep(reportInterval)
		requests := drain(c, &c.reports)
		require.Len(t, requests, 2)
		assert.Len(t, requests[0].GetReports(), maxPerRequest)

		c.commit(metatest.RemoveTopic(orders))
		time.Sleep(2 * reportInterval)
		assert.Empty(t, drain(c, &c.reports))
	})
}
