package decide

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// Heartbeat is a broker's heartbeat, with what the controller knows of its session.
type Heartbeat struct {
	*nodepb.HeartbeatRequest
	Broker int32
	// HandedOver says that the broker is shutting down, and that every active broker has seen its
	// partitions move.
	HandedOver bool
}

// step is what a heartbeat does to a registration.
type step int

const (
	stay step = iota
	unfence
	fence
	beginShutdown
	endShutdown
)

// leaving is for good once it is in the log, so that a heartbeat that was delayed on its way cannot
// bring back a broker that has stopped.
func (h Heartbeat) leaving(broker image.Broker) bool {
	return h.GetWantShutdown() || broker.ShuttingDown
}

func (h Heartbeat) step(broker image.Broker) step {
	leaving := h.leaving(broker)
	switch {
	case broker.Fenced:
		if !leaving && !h.GetWantFence() && h.GetPublishedEpoch() == broker.Epoch {
			return unfence
		}
	case leaving && (h.GetWantFence() || h.HandedOver):
		return endShutdown
	case h.GetWantFence():
		return fence
	case leaving && !broker.ShuttingDown:
		return beginShutdown
	}
	return stay
}

func (h Heartbeat) reply(broker image.Broker) *nodepb.SubmitResponse {
	return &nodepb.SubmitResponse{Kind: &nodepb.SubmitResponse_Heartbeat{Heartbeat: &nodepb.HeartbeatResponse{
		Fenced: broker.Fenced, MayShutDown: broker.Fenced && h.leaving(broker),
	}}}
}

// Steady answers a heartbeat from a broker at its current epoch, if that changes nothing. Otherwise
// it returns nil, and the heartbeat is for [Decider.Heartbeat].
func (h Heartbeat) Steady(broker image.Broker) *nodepb.SubmitResponse {
	if h.step(broker) != stay {
		return nil
	}
	return h.reply(broker)
}

// Heartbeat fences or unfences a broker, or takes its shutdown one step further.
func (d *Decider) Heartbeat(img *image.MetadataImage, h Heartbeat) Outcome {
	old, err := currentBroker(img, h.Broker, h.GetBrokerEpoch())
	if err != nil {
		return refuse(err)
	}
	step := h.step(old)
	if step == beginShutdown && !leadsAny(img, old.ID) {
		step = endShutdown
	}

	broker := old
	var cause *metadatapb.Cause
	switch step {
	case stay:
		return Outcome{Reply: h.reply(broker)}
	case unfence:
		broker.Fenced = false
		cause = nodeCause(metadatapb.CauseKind_CAUSE_KIND_BROKER_UNFENCED, broker.ID, "broker %d was unfenced", broker.ID)
	case fence:
		broker.Fenced = true
		cause = fencedCause(broker, "it asked to be")
	case beginShutdown:
		broker.ShuttingDown = true
		cause = nodeCause(metadatapb.CauseKind_CAUSE_KIND_CONTROLLED_SHUTDOWN, broker.ID,
			"broker %d began to shut down", broker.ID)
	case endShutdown:
		broker.Fenced, broker.ShuttingDown = true, true
		cause = fencedCause(broker, "it is shutting down")
	}
	out := d.changeBroker(img, old, broker, cause)
	out.Reply = h.reply(broker)
	return out
}

// Fence fences a broker that is unfenced in the image. The reason is a few words.
func (d *Decider) Fence(img *image.MetadataImage, broker image.Broker, reason string) Outcome {
	return d.changeBroker(img, broker, fenced(broker), fencedCause(broker, reason))
}

func fenced(broker image.Broker) image.Broker {
	broker.Fenced = true
	return broker
}

func fencedCause(broker image.Broker, reason string) *metadatapb.Cause {
	return nodeCause(metadatapb.CauseKind_CAUSE_KIND_BROKER_FENCED, broker.ID,
		"broker %d was fenced (%s)", broker.ID, reason)
}

// changeBroker writes a broker's flags, and after them as much as fits of what follows for the
// partitions. The flags come first because they are what tells a later controller to do the rest.
func (d *Decider) changeBroker(img *image.MetadataImage, old, broker image.Broker, cause *metadatapb.Cause) Outcome {
	flags := flagsRecord(old, broker)
	out := d.Reconcile(after(img, flags), cause)
	out.Records = slices.Insert(out.Records, 0, flags)
	return out
}

func flagsRecord(old, broker image.Broker) *metadatapb.Record {
	return &metadatapb.Record{Kind: &metadatapb.Record_ChangeBroker{ChangeBroker: &metadatapb.ChangeBroker{
		Id:           broker.ID,
		Epoch:        broker.Epoch,
		Fenced:       updateOf(old.Fenced, broker.Fenced).pointer(),
		ShuttingDown: updateOf(old.ShuttingDown, broker.ShuttingDown).pointer(),
	}}}
}

func leadsAny(img *image.MetadataImage, id int32) bool {
	for topic := range allTopics(img) {
		for _, p := range topic.Partitions() {
			if p.Leader == id {
				return true
			}
		}
	}
	return false
}

// currentBroker finds the sender of a request, which must be at its current epoch.
func currentBroker(img *image.MetadataImage, id int32, epoch int64) (image.Broker, *nodepb.Error) {
	broker, found := img.Cluster().Broker(id)
	switch {
	case !found:
		return broker, Errorf(kerr.StaleBrokerEpoch, "broker %d is not registered", id)
	case broker.Epoch != epoch:
		return broker, Errorf(kerr.StaleBrokerEpoch,
			"broker %d is registered at epoch %d, not %d; another process may have taken its id", id, broker.Epoch, epoch)
	}
	return broker, nil
}
