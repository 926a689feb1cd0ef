package replica

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// Broker 2 is proposed and gets the answer. Then broker 3 turns up: only a leader that has gone
// back to the committed ISR may propose it.
func TestEachAnswer(t *testing.T) {
	whole := func(err *kerr.Error) error { return &nodepb.Error{Code: int32(err.Code), Message: err.Message} }
	pending, afresh := []int32{1, 2}, []int32{1, 2, 3}
	for name, c := range map[string]struct {
		code int16
		err  error
		// next is what the leader proposes next, and after is how long it waits for that.
		next  []int32
		after time.Duration
	}{
		"accepted":               {next: pending, after: lagTime},
		"new leader elected":     {code: kerr.NewLeaderElected.Code, next: pending, after: lagTime},
		"fenced leader epoch":    {code: kerr.FencedLeaderEpoch.Code, next: pending, after: lagTime},
		"invalid update version": {code: kerr.InvalidUpdateVersion.Code, next: pending, after: lagTime},
		"unknown topic":          {code: kerr.UnknownTopicID.Code, next: pending, after: lagTime},
		"unknown partition":      {code: kerr.UnknownTopicOrPartition.Code, next: pending, after: lagTime},
		"invalid request":        {code: kerr.InvalidRequest.Code, next: pending, after: lagTime},
		"stale broker epoch":     {err: whole(kerr.StaleBrokerEpoch), next: pending, after: lagTime},
		"ineligible replica":     {code: kerr.IneligibleReplica.Code, next: afresh, after: retryPause},
		"not attempted":          {code: kerr.OperationNotAttempted.Code, next: afresh, after: retryPause},
		"not controller":         {code: kerr.NotController.Code, next: pending, after: retryPause},
		"a code of the future":   {code: 9999, next: pending, after: retryPause},
		"timed out":              {err: whole(kerr.RequestTimedOut), next: pending, after: retryPause},
		"no answer":              {err: errSilence, next: pending, after: submitTimeout + retryPause},
	} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, func(t *testing.T, cluster *cluster) {
				cluster.answerAll(c.code, c.err)
				cluster.commit(create(alone(1, 2, 3))...)
				for id := range int32(3) {
					cluster.start(1 + id)
				}
				time.Sleep(c.after - time.Millisecond)
				require.Len(t, drain(cluster, &cluster.proposals), 1)

				cluster.answerTruly()
				time.Sleep(time.Millisecond)
				requests := drain(cluster, &cluster.proposals)
				require.NotEmpty(t, requests)
				assert.Equal(t, c.next, requests[0].GetProposals()[0].GetIsr())
				assert.Equal(t, afresh, cluster.isr(0))
			})
		})
	}
}

func TestAnAnswerOfTheWrongLengthIsNoAnswer(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		c.with(func() { c.answer = func(*nodepb.AlterPartitionsRequest) ([]int32, error) { return nil, nil } })
		c.commit(create(alone(1, 2))...)
		leader := c.start(1)
		c.start(2)
		c.answerTruly()
		time.Sleep(retryPause)
		assert.Equal(t, []int32{1, 2}, c.isr(0))
		assert.Equal(t, 1, c.metric(leader, "isr_failures_total"))
	})
}

func TestAChangeWhoseAnswerWasLostArrivesThroughTheLog(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		c.commit(create(alone(1, 2, 3))...)
		leader := c.start(1)
		c.stall(leader, true)
		c.with(func() {
			c.answer = func(request *nodepb.AlterPartitionsRequest) ([]int32, error) {
				_, _ = c.decide(request)
				return nil, errSilence
			}
		})
		c.start(2)
		c.answerTruly()
		c.start(3)
		time.Sleep(2 * submitTimeout)
		assert.Len(t, drain(c, &c.proposals), 2, "it was repeated once, and found out of date")
		assert.Equal(t, []int32{1, 2}, c.isr(0))
		c.stall(leader, false)
		assert.Equal(t, []int32{1, 2, 3}, c.isr(0))
	})
}

func TestALateAnswerDoesNotTouchTheNextProposal(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		release := make(chan struct{})
		c.with(func() {
			c.answer = func(*nodepb.AlterPartitionsRequest) ([]int32, error) {
				<-release
				return []int32{int32(kerr.IneligibleReplica.Code)}, nil
			}
		})
		c.commit(create(alone(1, 2))...)
		c.start(1)
		c.start(2)
		c.commit(metatest.Patch(orders, &metadatapb.PartitionPatch{}, 0))
		assert.Len(t, drain(c, &c.proposals), 1, "one is in flight")
		c.answerTruly()
		close(release)
		assert.Equal(t, []int32{1, 2}, c.isr(0))
	})
}

func TestARefusedPartitionHoldsUpNeitherOthersNorNews(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		c.commit(create(alone(1, 2), alone(1, 3))...)
		leader := c.start(1)
		c.stall(leader, true)
		c.commit(setFenced(2, 2, true))
		c.start(2)
		c.start(3)
		assert.Equal(t, []int32{1}, c.isr(0))
		assert.Equal(t, []int32{1, 3}, c.isr(1))

		c.stall(leader, false)
		c.commit(setFenced(2, 2, false))
		assert.Equal(t, []int32{1, 2}, c.isr(0))
	})
}

func TestProposalsShareBoundedRequests(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		const count = maxPerRequest + 10
		c.commit(append(create(slices.Repeat([]image.Partition{alone(1, 2)}, count)...), setFenced(2, 2, true))...)
		leader := c.start(1)
		c.start(2)
		c.commit(setFenced(2, 2, false))

		requests := drain(c, &c.proposals)
		require.Len(t, requests, 2)
		assert.Len(t, requests[0].GetProposals(), maxPerRequest)
		assert.True(t, slices.IsSortedFunc(requests[0].GetProposals(), func(a, b *nodepb.IsrProposal) int {
			return int(a.GetPartition() - b.GetPartition())
		}))
		assert.Equal(t, count, c.metric(leader, "isr_expands_total"))
		assert.Zero(t, c.metric(leader, "under_replicated"))
	})
}
