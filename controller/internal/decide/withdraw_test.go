package decide

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

const unusable, usable = true, false

// withdraw reports whether that began a new leader epoch.
func (c *cluster) withdraw(id int32, damaged bool) bool {
	before := c.partition("t", 0)
	log := logOf(before, 0, 5)
	log.Withdraw, log.Damaged = true, damaged
	request := &nodepb.ReportLogsRequest{BrokerEpoch: c.broker(id).Epoch, Reports: []*nodepb.LogReport{log, log}, Trouble: "a full\ndisk"}
	if c.apply(c.ReportLogs(c.img, id, request)).Again {
		assert.Empty(c.t, c.ReportLogs(c.img, id, request).Records, "a repeated report is stale")
	}
	return c.partition("t", 0).LeaderEpoch == before.LeaderEpoch+1
}

func TestWithdrawingReplicasOneByOne(t *testing.T) {
	c := withTopic(t)
	assert.True(t, c.withdraw(1, usable))
	c.want("leader=2 isr=[2 3]")
	assert.Regexp(t, `^broker 1 withdrew from partition t/0: a full.+disk$`, c.log[len(c.log)-1].Cause.GetSummary())
	assert.True(t, c.withdraw(1, usable), "one outside the ISR may be on its way in")
	assert.True(t, c.withdraw(3, usable))
	c.want("leader=2 isr=[2] last=[3]")
	assert.False(t, c.withdraw(2, usable), "the last one can still be read")
	assert.True(t, c.withdraw(2, unusable))
	c.want("leader=-1 isr=[] last=[2 3]")

	p := c.partition("t", 0)
	c.report(2, logOf(p, 0, 9))
	c.report(3, logOf(p, 0, 5))
	c.want("leader=2 isr=[2] last=[3] recovering")
}

func TestAWithdrawnReplicaIsNotElectedUncleanly(t *testing.T) {
	c := withTopic(t)
	c.set(image.TopicResource("t"), uncleanElectionKey, "true")
	c.fence(2, 3)
	assert.True(t, c.withdraw(1, unusable))
	c.want("leader=-1 isr=[] elr=[3] last=[1]")
}

func TestAWithdrawalVoidsAProposalToAdmitTheReplica(t *testing.T) {
	c := withTopic(t)
	c.setISR(1, 2)
	admission := c.proposal(c.partition("t", 0), 1, 2, 3)
	c.withdraw(3, usable)
	assert.Equal(t, []int32{int32(kerr.FencedLeaderEpoch.Code)}, c.propose(1, admission))
}

func TestProducerIDsAreNeverGivenTwice(t *testing.T) {
	c := newCluster(t, 1)
	allocate := func(epoch int64) *nodepb.SubmitResponse {
		return c.apply(c.AllocateProducerIDs(c.img, 1, &nodepb.AllocateProducerIdsRequest{BrokerEpoch: epoch})).Reply
	}
	old := c.broker(1).Epoch
	assert.EqualValues(t, 1000, allocate(old).GetAllocateProducerIds().GetFirst())
	block := c.restart(1, clean).Reply.GetRegisterBroker().GetProducerIds()
	assert.Equal(t, []int64{2000, 3000}, []int64{block.GetFirst(), block.GetEnd()})
	wantCode(t, kerr.StaleBrokerEpoch, allocate(old).GetError())
	assert.EqualValues(t, 3000, c.img.ProducerIDs().Next())
}
