package decide

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/pb/nodepb"
)

func (c *cluster) reassign(all ...*nodepb.Reassignment) *nodepb.Error {
	request := &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_Reassign{Reassign: &nodepb.ReassignRequest{Reassignments: all}}}
	reply := c.apply(c.Reassign(c.img, request)).Reply
	if reply.GetError() != nil {
		return reply.GetError()
	}
	return reply.GetReassign().GetResults()[len(all)-1].GetError()
}

// move reassigns partition 0 of "t", or cancels that if there are no replicas.
func (c *cluster) move(replicas ...int32) *nodepb.Error {
	return c.reassign(&nodepb.Reassignment{Topic: "t", Replicas: replicas, Cancel: replicas == nil})
}

func (c *cluster) wantMove(state string) {
	c.t.Helper()
	p := c.partition("t", 0)
	assert.Equal(c.t, state, fmt.Sprintf("%s +%s -%s epoch=%d", p.Replicas, p.Adding, p.Removing, p.LeaderEpoch))
}

func withSpareBrokers(t *testing.T) *cluster {
	c := newCluster(t, 5)
	c.create(manual("t", []int32{1, 2, 3}))
	return c
}

func TestAMoveEndsWhenItsLastNewReplicaIsInSync(t *testing.T) {
	c := withSpareBrokers(t)
	wantCode(t, nil, c.move(5, 4, 3))
	c.wantMove("[5 4 3 1 2] +[5 4] -[1 2] epoch=0")
	c.setISR(1, 2, 3, 4)
	c.want("leader=1 isr=[1 2 3 4]")
	assert.Equal(t, []int32{int32(kerr.NewLeaderElected.Code)}, c.propose(1, c.proposal(c.partition("t", 0), 1, 2, 3, 4, 5)))
	c.wantMove("[5 4 3] +[] -[] epoch=1")
	c.want("leader=5 isr=[3 4 5]")
}

func TestAReorderingIsDoneAtOnceAndMovesNoLeader(t *testing.T) {
	c := withSpareBrokers(t)
	wantCode(t, nil, c.move(3, 2, 1))
	c.wantMove("[3 2 1] +[] -[] epoch=0")
	c.want("leader=1 isr=[1 2 3]")
	assert.Equal(t, 1, c.step(c.BalanceLeaders(c.img)).Elections[PreferredElection])
	c.want("leader=3 isr=[1 2 3]")
	c.fence(3)
	c.unfence(3)
	assert.Empty(t, c.BalanceLeaders(c.img).Records, "broker 3 is not in sync")
}

func TestFewerReplicasWaitForAllThatStay(t *testing.T) {
	c := withSpareBrokers(t)
	c.setISR(1, 3)
	wantCode(t, nil, c.move(1, 2))
	c.wantMove("[1 2 3] +[] -[3] epoch=0")
	c.setISR(1, 2, 3)
	c.wantMove("[1 2] +[] -[] epoch=1")
	c.want("leader=1 isr=[1 2]")
}

func TestRedirectingAndCancellingAMove(t *testing.T) {
	c := withSpareBrokers(t)
	wantCode(t, kerr.NoReassignmentInProgress, c.move())
	wantCode(t, nil, c.move(1, 2, 4))
	wantCode(t, nil, c.move(1, 2, 5))
	c.wantMove("[1 2 5 3] +[5] -[3] epoch=1")
	wantCode(t, nil, c.move())
	c.wantMove("[1 2 3] +[] -[] epoch=2")

	wantCode(t, nil, c.move(4, 5, 1))
	c.setISR(1, 2, 3, 4)
	c.fence(1, 2, 3)
	wantCode(t, kerr.InvalidReplicaAssignment, c.move())
	c.want("leader=4 isr=[4] elr=[3]")
}

func TestBadReassignments(t *testing.T) {
	c := withSpareBrokers(t)
	steps := len(c.log)
	wantCode(t, kerr.InvalidReplicaAssignment, c.move([]int32{}...))
	wantCode(t, kerr.InvalidReplicaAssignment, c.move(1, 1))
	wantCode(t, kerr.InvalidReplicaAssignment, c.move(1, 9))
	wantCode(t, kerr.UnknownTopicOrPartition, c.reassign(&nodepb.Reassignment{Topic: "none", Replicas: []int32{1}}))
	wantCode(t, kerr.UnknownTopicOrPartition, c.reassign(&nodepb.Reassignment{Topic: "t", Partition: 1, Replicas: []int32{1}}))
	same, fewer := &nodepb.Reassignment{Topic: "t", Replicas: []int32{1, 2, 3}}, &nodepb.Reassignment{Topic: "t", Replicas: []int32{1}}
	wantCode(t, nil, c.reassign(same, same))
	wantCode(t, kerr.InvalidRequest, c.reassign(same, fewer))
	wantCode(t, kerr.InvalidReplicationFactor, checkTarget(c.img, c.partition("t", 0), fewer, true))
	assert.Len(t, c.log, steps)
}

func TestAMoveDoesNotEndBelowTheMinimumOfTheISR(t *testing.T) {
	c := withSpareBrokers(t)
	c.fence(3, 2)
	wantCode(t, nil, c.move(4, 2, 3))
	c.setISR(1, 4)
	c.wantMove("[4 2 3 1] +[4] -[1] epoch=0")
	wantCode(t, kerr.InvalidReplicaAssignment, c.move())
	c.unfence(2)
	c.propose(1, c.proposal(c.partition("t", 0), 1, 4, 2))
	c.want("leader=4 isr=[4 2]")
}

func TestAnElectionCanEndAMove(t *testing.T) {
	c := withSpareBrokers(t)
	c.fence(3, 2)
	c.unfence(2)
	wantCode(t, nil, c.move(2))
	c.fence(1)
	c.wantMove("[2] +[] -[] epoch=1")
	c.want("leader=2 isr=[2]")
}
