package decide

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// A recovered cluster begins with every broker fenced, and with each partition's complete replicas in its ELR. No
// broker may register until all have rejoined or been given up. So nothing is elected while a broker may still be
// serving the old generation, or has a log that the metadata does not know of. The registrations then count as unclean
// restarts, which sends every partition through the election of the best log.

// awaitsRecovery reports whether a partition has had no leader since the cluster was recovered. It also holds for one
// whose leader was lost before it said that it was ready, which is no worse off for being treated alike.
func awaitsRecovery(img *image.MetadataImage, p partition) bool {
	_, recovered := img.Cluster().Recovery()
	return recovered && p.Recovering && p.Leader == image.NoLeader && p.ISR.Len() == 0
}

// vouchedFor stops a partition from waiting for the brokers that were given up, if one that registers with its disks
// had all its records. That one has left the old generation, so no leader there can commit any more.
func (p partition) vouchedFor(img *image.MetadataImage, id int32, givenUp image.BrokerList) partition {
	if givenUp.Len() > 0 && p.ELR.Contains(id) && awaitsRecovery(img, p) {
		p.ELR, p.LastKnown = p.ELR.Filter(not(givenUp.Contains)), p.LastKnown.Filter(not(givenUp.Contains))
	}
	return p
}

// GiveUp stops a recovered cluster from waiting for a broker. Repeating it changes nothing.
func (d *Decider) GiveUp(img *image.MetadataImage, submitted *nodepb.SubmitRequest) Outcome {
	id := submitted.GetGiveUp().GetBrokerId()
	recovery, _ := img.Cluster().Recovery()
	var out Outcome
	switch {
	case recovery.GivenUp.Contains(id):
	case recovery.Later.Len() > 0:
		return refuse(Errorf(kerr.InvalidRequest, `the cluster must be recovered again, from the later metadata of brokers %s; "balsa doctor" says how`,
			recovery.Later))
	case recovery.Rejoined.Contains(id):
		return refuse(Errorf(kerr.InvalidRequest, "broker %d has rejoined; if it has been lost since, start one with its id and an empty directory", id))
	case recovery.Awaited.Len() == 0:
		return refuse(Errorf(kerr.InvalidRequest, "the cluster is not waiting for any broker to rejoin it after a recovery"))
	case !recovery.Awaited.Contains(id):
		return refuse(Errorf(kerr.InvalidRequest, "the cluster waits for brokers %s, and not for broker %d", recovery.Awaited, id))
	default:
		recovery.Awaited, recovery.GivenUp = without(recovery.Awaited, id), with(recovery.GivenUp, id)
		asked := &nodepb.SubmitRequest{NodeId: submitted.GetNodeId(), Caller: submitted.GetGiveUp().GetCaller()}
		out.Records, out.Cause = []*metadatapb.Record{recovery.Record()}, requestCause(asked, "gave up waiting for broker %d to rejoin", id)
	}
	out.Reply = &nodepb.SubmitResponse{Kind: &nodepb.SubmitResponse_GiveUp{GiveUp: &nodepb.GiveUpResponse{Awaited: recovery.Awaited.Slice()}}}
	return out
}

// with adds to a sorted list.
func with(list image.BrokerList, id int32) image.BrokerList {
	return image.BrokerListOf(slices.Compact(slices.Sorted(slices.Values(append(list.Slice(), id))))...)
}

func without(list image.BrokerList, id int32) image.BrokerList {
	return list.Filter(func(member int32) bool { return member != id })
}
