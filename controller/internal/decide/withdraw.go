package decide

import (
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// withdraw takes one step towards taking a broker's troubled replicas out of the ISR and the ELR. Each partition
// gets a new leader epoch, even if nothing else changes. Its leader then forgets how far the replica had got,
// and a proposal to admit it fails, so the replica is free to cut its log.
func (d *Decider) withdraw(img *image.MetadataImage, id int32, request *nodepb.ReportLogsRequest) Outcome {
	var (
		c       changes
		elector = d.elector(img)
		names   []string
	)
	for p, log := range currentReports(img, id, request) {
		others := p.ISR.Filter(func(member int32) bool { return member != id && elector.active(member) })
		if !log.GetWithdraw() || p.ISR.Contains(id) && others.Len() == 0 && !log.GetDamaged() {
			continue
		}
		if c.bytes >= d.stepBytes() {
			break
		}
		minISR, how := elector.minISROf(p), noElection
		next := p.withISR(others, minISR).withoutEligible(func(member int32) bool { return member == id })
		if next.LeaderEpoch++; !others.Contains(next.Leader) {
			next.Leader = image.NoLeader
			next, how = elector.without(id).elect(next, minISR)
		}
		c.add(p, next, how)
		names = append(names, p.String())
	}
	return c.outcome(nodeCause(metadatapb.CauseKind_CAUSE_KIND_REPLICA_WITHDRAWN, id,
		"broker %d withdrew from %s: %s", id, named("partition", names), plain(request.GetTrouble(), maxLineBytes)))
}

// without returns an elector for which a broker is not active.
func (e *elector) without(id int32) *elector {
	if !e.active(id) {
		return e
	}
	other := e.elector(e.img)
	delete(other.epochs, id)
	return other
}
