package decide

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

// A partition that is being moved has both its old replicas and its new. The new follow as any replica does
// that is behind, and the change of the ISR that admits the last of them also drops those that leave.

// Reassign begins, redirects or cancels moves of partitions.
func (d *Decider) Reassign(img *image.MetadataImage, submitted *nodepb.SubmitRequest) Outcome {
	var (
		c           changes
		request     = submitted.GetReassign()
		elector     = d.elector(img)
		response    = &nodepb.ReassignResponse{}
		granted     = map[partitionKey]*nodepb.Reassignment{}
		names, verb = []string{}, "cancelled the move of"
	)
	for _, wanted := range request.GetReassignments() {
		result := &nodepb.PartitionResult{Partition: wanted.GetPartition()}
		response.Results = append(response.Results, result)
		topic := img.Topics().ByName(wanted.GetTopic())
		p, found := findPartition(topic, wanted.GetPartition())
		next, how := p, noElection
		switch {
		case topic == nil:
			result.Error = unknownTopic(wanted.GetTopic())
		case !found:
			result.Error = Errorf(kerr.UnknownTopicOrPartition, "topic %q has no partition %d", topic.Name(), wanted.GetPartition())
		case granted[p.key()] != nil:
			if !proto.Equal(granted[p.key()], wanted) {
				result.Error = Errorf(kerr.InvalidRequest, "the request has already asked for something else for partition %s", p)
			}
			continue
		case wanted.GetCancel():
			next, how, result.Error = elector.cancelMove(p)
		default:
			if result.Error = checkTarget(img, p, wanted, request.GetKeepReplicationFactor()); result.Error == nil {
				next, how = elector.beginMove(p, image.BrokerListOf(wanted.GetReplicas()...))
				verb = "reassigned"
			}
		}
		if result.Error != nil {
			continue
		}
		if granted[p.key()] = wanted; c.add(p, next, how) {
			names = append(names, p.String())
		}
	}
	out := c.outcome(requestCause(submitted, "%s %s", verb, named("partition", names)))
	out.Reply = &nodepb.SubmitResponse{Kind: &nodepb.SubmitResponse_Reassign{Reassign: response}}
	return d.whole(out, false)
}

func checkTarget(img *image.MetadataImage, p partition, wanted *nodepb.Reassignment, keepFactor bool) *nodepb.Error {
	replicas := wanted.GetReplicas()
	if err := checkAssignments(img, layout{factor: int32(len(replicas)), manual: []*nodepb.Assignment{{Replicas: replicas}}}); err != nil {
		return err
	}
	if factor := p.Replicas.Len() - p.Removing.Len(); keepFactor && factor != len(replicas) {
		return Errorf(kerr.InvalidReplicationFactor, "partition %s would go from %d replica(s) to %d, which the request forbids", p, factor, len(replicas))
	}
	return nil
}

func (p partition) moving() bool { return p.Adding.Len()+p.Removing.Len() > 0 }

// trusted reports whether a replica is in any of the sets that an election draws on.
func (p partition) trusted(id int32) bool {
	return p.ISR.Contains(id) || p.ELR.Contains(id) || p.LastKnown.Contains(id)
}

func not(in func(int32) bool) func(int32) bool { return func(id int32) bool { return !in(id) } }

// beginMove drops at once what an earlier move was adding, if that is not wanted now and has yet to catch up.
func (e *elector) beginMove(p partition, target image.BrokerList) (partition, Election) {
	next := p
	next.Removing = p.Replicas.Filter(func(id int32) bool { return !target.Contains(id) && (!p.Adding.Contains(id) || p.trusted(id)) })
	next.Adding = target.Filter(func(id int32) bool { return !p.Replicas.Contains(id) || p.Adding.Contains(id) })
	next.Replicas = image.BrokerListOf(append(target.Slice(), next.Removing.Slice()...)...)
	if p.Replicas.Filter(next.Replicas.Contains) != p.Replicas {
		next.LeaderEpoch++
	}
	return e.finishMove(e.refit(p, next))
}

// finishMove ends a move if the new replicas are in sync. To have fewer replicas, all that stay must be. Enough
// must be to meet the minimum, or a copy that may not even be synced would be all that is trusted.
func (e *elector) finishMove(p partition) (partition, Election) {
	if !p.moving() {
		return p, noElection
	}
	target, needed := p.Replicas.Filter(not(p.Removing.Contains)), p.Adding
	if p.Removing.Len() > p.Adding.Len() {
		needed = target
	}
	inSync := func(id int32) bool { return p.ISR.Contains(id) && e.active(id) }
	if needed.Filter(inSync) != needed || target.Filter(inSync).Len() < e.minISRWith(p, target) || p.Recovering {
		return p, noElection
	}
	return e.confine(p, target)
}

// minISRWith returns the minimum of the ISR that a partition would have with other replicas, and no move.
func (e *elector) minISRWith(p partition, replicas image.BrokerList) int {
	p.Replicas, p.Adding = replicas, image.BrokerList{}
	return e.minISROf(p)
}

// cancelMove drops the replicas that were being added, unless too few others are known to have the records.
func (e *elector) cancelMove(p partition) (partition, Election, *nodepb.Error) {
	if !p.moving() {
		return p, noElection, Errorf(kerr.NoReassignmentInProgress, "partition %s is not being moved", p)
	}
	original := p.Replicas.Filter(not(p.Adding.Contains))
	if original.Filter(p.ISR.Contains).Len() < e.minISROf(p) && p.Adding.Filter(p.trusted).Len() > 0 {
		if !e.mayLoseData(p.topic) {
			return p, noElection, Errorf(kerr.InvalidReplicaAssignment,
				"too few of the replicas %s that partition %s had are in sync, so cancelling its move could lose records", original, p)
		}
		p.LastKnown = original.Filter(func(id int32) bool { return !p.ISR.Contains(id) && !p.ELR.Contains(id) })
	}
	next, how := e.confine(p, original)
	return next, how, nil
}

// confine leaves a partition with some of its replicas, and no move. Dropping any begins a new leader epoch, so
// that nothing that they said still counts.
func (e *elector) confine(p partition, replicas image.BrokerList) (partition, Election) {
	next := p
	next.Replicas, next.Adding, next.Removing = replicas, image.BrokerList{}, image.BrokerList{}
	next.ISR, next.ELR, next.LastKnown = p.ISR.Filter(replicas.Contains), p.ELR.Filter(replicas.Contains), p.LastKnown.Filter(replicas.Contains)
	if replicas != p.Replicas {
		next.LeaderEpoch++
	}
	if !next.ISR.Contains(next.Leader) {
		next.Leader = image.NoLeader
	}
	return e.settle(e.refit(p, next))
}

// refit brings the sets in line with new replicas, whose number may have changed the minimum of the ISR. An ELR
// holds only below the minimum, so it must go if that is now met.
func (e *elector) refit(before, p partition) partition {
	if p.Replicas != before.Replicas || p.Adding != before.Adding {
		p.LastKnown = p.Replicas.Filter(p.LastKnown.Contains)
		p = p.withISR(p.ISR, e.minISROf(p))
	}
	return p
}
