package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

// retryPause is how long a partition rests after its proposal has failed.
const retryPause = 250 * time.Millisecond

// proposal is a change of the ISR that a leader wants. Until it is known to have failed it may
// commit at any moment, so the leader makes no other. A new partition epoch ends it either way.
type proposal struct {
	partition *partition
	request   *nodepb.IsrProposal
	// growth is how many members it adds, or drops if negative.
	growth int
	stage  stage
	// answered is when it reached stageAnswered.
	answered time.Duration
}

type stage uint8

const (
	stageUnsent   stage = iota
	stageSent           // the outcome is not known
	stageAnswered       // new metadata is due
)

// proposals is the work of the proposeLoop.
type proposals struct {
	ready  notify.Bell
	unsent worklist
	// paused has the partitions that rest after a failure. Others do not wait for them.
	paused worklist
}

func newProposals() proposals {
	return proposals{ready: notify.NewBell(), unsent: worklist{bit: unsentBit}, paused: worklist{bit: pausedBit}}
}

func (q *proposals) enqueue(p *partition) {
	p.leader.proposal.stage = stageUnsent
	q.unsent.add(p)
	q.ready.Ring()
}

func (q *proposals) forget(p *partition) {
	q.unsent.remove(p)
	q.paused.remove(p)
}

// propose asks for a new ISR, and for the end of any recovery. It needs mu.
func (m *ReplicaManager) propose(p *partition, state image.Partition, isr image.BrokerList) {
	request := &nodepb.IsrProposal{
		TopicId:        p.topic.id.Bytes(),
		Partition:      p.index,
		LeaderEpoch:    state.LeaderEpoch,
		PartitionEpoch: state.PartitionEpoch,
		Isr:            isr.Slice(),
	}
	for id := range isr.All() {
		epoch := noBrokerEpoch
		if id == m.config.BrokerID {
			epoch = m.brokerEpoch
		} else if f := p.leader.follower(id); f != nil && f.stream != nil {
			epoch = f.stream.brokerEpoch
		}
		request.BrokerEpochs = append(request.BrokerEpochs, epoch)
	}
	p.leader.proposal = &proposal{partition: p, request: request, growth: isr.Len() - state.ISR.Len()}
	m.proposals.enqueue(p)
}

// repeatIfOverdue sends a proposal again if the metadata that its answer promised has not come.
// It needs mu.
func (m *ReplicaManager) repeatIfOverdue(p *partition) {
	pending := p.leader.proposal
	if pending != nil && pending.stage == stageAnswered && m.now()-pending.answered >= m.config.LagTime {
		m.proposals.enqueue(p)
	}
}

// proposeLoop sends proposals as soon as they are made, one request at a time. Those that are made
// meanwhile share the next.
func (m *ReplicaManager) proposeLoop(ctx context.Context) {
	var resume <-chan time.Time // nil unless partitions are paused
	for {
		select {
		case <-ctx.Done():
			return
		case <-resume:
			resume = nil
			m.resumePaused()
		case <-m.proposals.ready:
		}
		m.mu.Lock()
		unsent := m.proposals.unsent.take()
		m.mu.Unlock()
		for partitions := range inRequests(unsent) {
			if failed := m.sendProposals(ctx, partitions); failed && resume == nil {
				resume = time.After(retryPause)
			}
		}
	}
}

func (m *ReplicaManager) resumePaused() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.proposals.paused.take() {
		if p.leader.proposal != nil {
			m.proposals.enqueue(p)
		} else {
			m.review(p)
		}
	}
}

// sendProposals makes one request for those of the partitions that still have something to send,
// and reports whether any has been paused.
func (m *ReplicaManager) sendProposals(ctx context.Context, partitions []*partition) (paused bool) {
	var sent []*proposal
	m.mu.Lock()
	request := &nodepb.AlterPartitionsRequest{BrokerEpoch: m.brokerEpoch}
	for _, p := range partitions {
		if p.leader != nil && p.leader.proposal != nil && p.leader.proposal.stage == stageUnsent {
			p.leader.proposal.stage = stageSent
			sent = append(sent, p.leader.proposal)
			request.Proposals = append(request.Proposals, p.leader.proposal.request)
		}
	}
	m.mu.Unlock()
	if len(sent) == 0 || ctx.Err() != nil {
		return false
	}

	response, err := m.submit(ctx, &nodepb.SubmitRequest{
		Kind: &nodepb.SubmitRequest_AlterPartitions{AlterPartitions: request},
	})
	codes := response.GetAlterPartitions().GetCodes()
	if err == nil && len(codes) != len(sent) {
		err = fmt.Errorf("the controller answered %d of them", len(codes))
	}
	if err != nil && ctx.Err() == nil {
		m.logger.Warn("proposals of in-sync replicas failed, and will be repeated", "partitions", len(sent), "error", err)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	for i, proposal := range sent {
		if err != nil {
			m.settle(proposal, outcomeOfFailure(err))
		} else {
			m.settle(proposal, outcomeOf(codes[i]))
		}
	}
	return m.proposals.paused.count > 0
}

// outcome is what an answer says about a proposal.
type outcome uint8

const (
	// outcomeUnknown: it may have committed. It stays pending, and is sent again.
	outcomeUnknown outcome = iota
	// outcomeAccepted: it has committed. It stays pending until the image shows that.
	outcomeAccepted
	// outcomeOutdated: the controller knows something newer, which may be an earlier copy of this
	// very proposal. It stays pending until the image shows what.
	outcomeOutdated
	// outcomeRefused: it has not committed, and the committed ISR holds again.
	outcomeRefused
)

func outcomeOf(code int32) outcome {
	is := func(errs ...*kerr.Error) bool {
		return slices.ContainsFunc(errs, func(err *kerr.Error) bool { return int32(err.Code) == code })
	}
	switch {
	case code == 0 || is(kerr.NewLeaderElected):
		return outcomeAccepted
	case is(kerr.IneligibleReplica, kerr.OperationNotAttempted):
		return outcomeRefused
	case is(kerr.StaleBrokerEpoch, kerr.FencedLeaderEpoch, kerr.InvalidUpdateVersion,
		kerr.UnknownTopicID, kerr.UnknownTopicOrPartition, kerr.InvalidRequest):
		return outcomeOutdated
	}
	return outcomeUnknown
}

// outcomeOfFailure judges the failure of a whole request. That never proves a refusal, because
// Submit may have sent the request more than once.
func outcomeOfFailure(err error) outcome {
	if failure, ok := errors.AsType[*nodepb.Error](err); ok && outcomeOf(failure.GetCode()) == outcomeOutdated {
		return outcomeOutdated
	}
	return outcomeUnknown
}

// settle acts on the outcome of a proposal. It needs mu.
func (m *ReplicaManager) settle(sent *proposal, result outcome) {
	m.metrics.count(sent, result)
	p := sent.partition
	if p.leader == nil || p.leader.proposal != sent {
		return // the metadata came first
	}
	switch result {
	case outcomeAccepted, outcomeOutdated:
		sent.stage, sent.answered = stageAnswered, m.now()
	case outcomeRefused:
		p.leader.proposal = nil
		m.proposals.paused.add(p)
		m.review(p) // the high watermark must move before the next proposal holds it again
	case outcomeUnknown:
		m.proposals.paused.add(p)
	}
}
