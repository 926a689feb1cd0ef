package decide

import (
	"strconv"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/configdef"
	"github.com/balsa/balsa/proto/metadatapb"
)

const minISRKey = configdef.MinISRKey

// minISRChange is the rule for a change of settings from one image to the next. An ELR was earned
// under the old minimum, so it is emptied wherever the minimum differs. Its members stay in
// LastKnown: a partition with no leader would otherwise have nothing left to recover from.
func minISRChange(img, next *image.MetadataImage) rule {
	return func(p partition) (partition, Election) {
		if p.ELR.Len()+p.LastKnown.Len() == 0 {
			return p, noElection
		}
		if minISR := next.MinISR(p.topic.Name(), p.Partition); minISR != img.MinISR(p.topic.Name(), p.Partition) {
			p = p.withoutEligible(func(int32) bool { return true }).withISR(p.ISR, minISR)
		}
		return p, noElection
	}
}

// adoptMinISR makes a registering node's min.insync.replicas the cluster's, if the node has one and
// the cluster has none. It is a step ahead of the registration, which is then decided again.
func (d *Decider) adoptMinISR(
	img *image.MetadataImage, kind metadatapb.CauseKind, node, minISR int32,
) (out Outcome, needed bool) {
	if _, set := img.Configs().Get(image.ClusterResource(), minISRKey); set || minISR <= 0 {
		return out, false
	}
	setting := image.Config{Resource: image.ClusterResource(), Key: minISRKey, Value: strconv.Itoa(int(minISR))}.Record()
	var c changes
	if c.sweep(allTopics(img), d.stepBytes(), minISRChange(img, after(img, setting))) {
		c.records = append(c.records, setting) // only once no ELR depends on the old minimum
	}
	out = c.outcome(nodeCause(kind, node, "the cluster took %s=%d from node %d", minISRKey, minISR, node))
	out.Again = true
	return out, true
}
