package decide

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/pb/nodepb"
)

func TestBadProposals(t *testing.T) {
	type proposal = nodepb.IsrProposal
	c := newCluster(t, 6)
	c.create(manual("t", []int32{1, 2, 3, 4}), manual("led", []int32{4}))
	c.fence(1)
	c.shutDown(4)
	c.want("leader=2 isr=[2 3]")

	for name, test := range map[string]struct {
		sender int32
		isr    []int32
		spoil  func(*proposal)
		want   *kerr.Error
	}{
		"unknown topic":         {2, []int32{2}, func(p *proposal) { p.TopicId = nil }, kerr.UnknownTopicID},
		"unknown partition":     {2, []int32{2}, func(p *proposal) { p.Partition = 1 }, kerr.UnknownTopicOrPartition},
		"leader epoch ahead":    {3, []int32{2}, func(p *proposal) { p.LeaderEpoch++ }, kerr.NotController},
		"partition epoch ahead": {2, []int32{2}, func(p *proposal) { p.LeaderEpoch--; p.PartitionEpoch++ }, kerr.NotController},
		"leader epoch behind":   {3, []int32{2}, func(p *proposal) { p.LeaderEpoch-- }, kerr.FencedLeaderEpoch},
		"not the leader":        {3, []int32{2}, func(p *proposal) { p.PartitionEpoch-- }, kerr.InvalidRequest},
		"partition epoch old":   {2, nil, func(p *proposal) { p.PartitionEpoch-- }, kerr.InvalidUpdateVersion},
		"duplicate":             {2, []int32{2, 2}, nil, kerr.InvalidRequest},
		"not a replica":         {2, []int32{2, 5}, nil, kerr.InvalidRequest},
		"without the leader":    {2, []int32{3}, nil, kerr.InvalidRequest},
		"epochs missing":        {2, []int32{2}, func(p *proposal) { p.BrokerEpochs = nil }, kerr.InvalidRequest},
		"back to recovering":    {2, []int32{2}, func(p *proposal) { p.Recovering = true }, kerr.InvalidRequest},
		"fenced member":         {2, []int32{2, 1}, nil, kerr.IneligibleReplica},
		"stopping member":       {2, []int32{2, 4}, nil, kerr.IneligibleReplica},
		"restarted member":      {2, []int32{2, 3}, func(p *proposal) { p.BrokerEpochs[1]-- }, kerr.IneligibleReplica},
	} {
		p := c.proposal(c.partition("t", 0), test.isr...)
		if test.spoil != nil {
			test.spoil(p)
		}
		before := c.img
		assert.Equal(t, []int32{int32(test.want.Code)}, c.propose(test.sender, p), name)
		assert.Same(t, before, c.img, name)
	}

	stale := &nodepb.AlterPartitionsRequest{BrokerEpoch: c.broker(2).Epoch + 1}
	wantCode(t, kerr.StaleBrokerEpoch, c.AlterPartitions(c.img, 2, stale).Reply.GetError())
}

func TestProposals(t *testing.T) {
	c := withTopic(t)
	p := c.partition("t", 0)
	c.setISR(1, 2, 3)
	assert.Equal(t, p, c.partition("t", 0), "no difference, no record")

	first := c.proposal(p, 1, 2)
	first.BrokerEpochs[1] = anyEpoch
	assert.Equal(t, []int32{0, int32(kerr.InvalidUpdateVersion.Code)}, c.propose(1, first, c.proposal(p, 1, 3)))
	c.want("leader=1 isr=[1 2]")
	assert.Zero(t, c.partition("t", 0).LeaderEpoch)
	assert.Equal(t, "broker 1 changed the ISR of partition t/0", c.log[len(c.log)-1].Cause.GetSummary())
}

func TestRecoveringLeaderStaysAlone(t *testing.T) {
	c := withTopic(t)
	c.UncleanElection = true
	c.fence(3, 2, 1)
	c.unfence(3, 2)
	c.want("leader=3 isr=[3] recovering")
	proposal := c.proposal(c.partition("t", 0), 3, 2)
	proposal.Recovering = true
	assert.Equal(t, []int32{int32(kerr.InvalidRequest.Code)}, c.propose(3, proposal))
	c.setISR(3, 2)
	c.want("leader=3 isr=[3 2]")
}

func TestProposalsBeyondTheBudgetAreNotAttempted(t *testing.T) {
	c := newCluster(t, 2)
	c.create(manual("t", slices.Repeat([][]int32{{1, 2}}, 500)...))
	var proposals []*nodepb.IsrProposal
	for index := range int32(500) {
		proposals = append(proposals, c.proposal(c.partition("t", index), 1))
	}
	c.MaxBytes = 1000
	codes := c.propose(1, proposals...)
	assert.Equal(t, []int32{0, int32(kerr.OperationNotAttempted.Code)}, slices.Compact(slices.Clone(codes)))
	for index, code := range codes {
		assert.Equal(t, code == 0, c.partition("t", int32(index)).ISR.Len() == 1)
	}
}
