package decide

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// anyEpoch in a proposal skips the check of a member's broker epoch.
const anyEpoch = -1

// AlterPartitions decides a leader's proposals for new ISRs, each on its own. Those that do not fit
// the batch get OPERATION_NOT_ATTEMPTED, and the leader proposes them again.
func (d *Decider) AlterPartitions(img *image.MetadataImage, sender int32, request *nodepb.AlterPartitionsRequest) Outcome {
	if _, err := currentBroker(img, sender, request.GetBrokerEpoch()); err != nil {
		return refuse(err)
	}
	var (
		c       changes
		elector = d.elector(img)
		topic   *image.TopicImage
		names   []string
		changed = make(map[partitionKey]bool, len(request.GetProposals()))
		codes   = make([]int32, len(request.GetProposals()))
	)
	for i, proposal := range request.GetProposals() {
		if id := metadatapb.UUIDFrom(proposal.GetTopicId()); topic == nil || topic.ID() != id {
			topic = img.Topics().ByID(id)
		}
		p, err := elector.checkProposal(topic, sender, proposal)
		switch {
		case err != nil:
			codes[i] = int32(err.Code)
		case changed[p.key()]:
			codes[i] = int32(kerr.InvalidUpdateVersion.Code)
		case c.bytes >= d.stepBytes():
			codes[i] = int32(kerr.OperationNotAttempted.Code)
		default:
			next := p.withISR(image.BrokerListOf(proposal.GetIsr()...), elector.minISROf(p))
			next.Recovering = proposal.GetRecovering()
			next, how := elector.finishMove(next)
			if next.Leader != sender {
				codes[i] = int32(kerr.NewLeaderElected.Code)
			}
			if c.add(p, next, how) {
				changed[p.key()] = true
				if names = append(names, ""); len(names) <= namesInSummary { // the rest are only counted
					names[len(names)-1] = p.String()
				}
			}
		}
	}
	out := c.outcome(nodeCause(metadatapb.CauseKind_CAUSE_KIND_ISR_CHANGE, sender,
		"broker %d changed the ISR of %s", sender, named("partition", names)))
	out.Reply = &nodepb.SubmitResponse{Kind: &nodepb.SubmitResponse_AlterPartitions{
		AlterPartitions: &nodepb.AlterPartitionsResponse{Codes: codes},
	}}
	return out
}

// checkProposal makes Kafka's checks in Kafka's order, because a leader acts on the code.
func (e *elector) checkProposal(topic *image.TopicImage, sender int32, proposal *nodepb.IsrProposal) (partition, *kerr.Error) {
	p, found := findPartition(topic, proposal.GetPartition())
	switch {
	case topic == nil:
		return p, kerr.UnknownTopicID
	case !found:
		return p, kerr.UnknownTopicOrPartition
	case proposal.GetLeaderEpoch() > p.LeaderEpoch, proposal.GetPartitionEpoch() > p.PartitionEpoch:
		return p, kerr.NotController // the sender has seen more of the log than this controller
	case proposal.GetLeaderEpoch() < p.LeaderEpoch:
		return p, kerr.FencedLeaderEpoch
	case sender != p.Leader:
		return p, kerr.InvalidRequest
	case proposal.GetPartitionEpoch() < p.PartitionEpoch:
		return p, kerr.InvalidUpdateVersion
	case !wellFormed(p, proposal):
		return p, kerr.InvalidRequest
	}
	for i, id := range proposal.GetIsr() {
		current, active := e.epochs[id]
		if epoch := proposal.GetBrokerEpochs()[i]; !active || epoch != anyEpoch && epoch != current {
			return p, kerr.IneligibleReplica
		}
	}
	return p, nil
}

func wellFormed(p partition, proposal *nodepb.IsrProposal) bool {
	isr := image.BrokerListOf(proposal.GetIsr()...)
	distinctReplicas := p.Replicas.Filter(isr.Contains).Len() == isr.Len()
	mayBeRecovering := p.Recovering && isr.Len() == 1
	return distinctReplicas && isr.Contains(p.Leader) && len(proposal.GetBrokerEpochs()) == isr.Len() &&
		(mayBeRecovering || !proposal.GetRecovering())
}
