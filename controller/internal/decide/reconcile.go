package decide

import (
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// rule says what a partition should become. Applied to its own result it changes nothing, which is
// why a sweep that was cut short can simply begin again.
type rule func(partition) (partition, Election)

// sweep applies a rule to the partitions of some topics. It stops, and reports false, when there is
// another change to make and the records have reached the budget.
func (c *changes) sweep(topics iter.Seq[*image.TopicImage], budget int, apply rule) (complete bool) {
	for topic := range topics {
		for index, state := range topic.Partitions() {
			p := partition{state, topic, index}
			next, how := apply(p)
			if next.Partition == state {
				continue
			}
			if c.bytes >= budget {
				return false
			}
			c.add(p, next, how)
		}
	}
	return true
}

// Reconcile makes the partitions agree with the state of the brokers: it takes inactive brokers
// out of ISRs, replaces them as leaders, and elects for partitions that have no leader.
//
// It works from the image alone and up to a budget, so that any controller can continue where
// another left off. The cause is that of the event that made the work.
func (d *Decider) Reconcile(img *image.MetadataImage, cause *metadatapb.Cause) Outcome {
	return d.Resume(img, Outcome{Cause: cause})
}

// Resume is [Decider.Reconcile] after the latest outcome that was unfinished. It skips the topics that
// this is known to have settled.
func (d *Decider) Resume(img *image.MetadataImage, last Outcome) Outcome {
	var c changes
	complete := c.sweep(img.Topics().FromID(last.settledBelow), d.stepBytes(), d.elector(img).settle)
	out := c.outcome(last.Cause)
	out.sweeps = c.packed != nil
	if !complete {
		out.Unfinished, out.settledBelow = true, c.topic.ID()
	}
	return out
}

// Overtaking returns an outcome that was decided while an earlier one was unfinished. If it does some of that
// one's work, its cause names both: electing for the earlier event alone might choose a broker that has died
// since. A take-over is not named, as it makes no work of its own.
func (out Outcome) Overtaking(earlier Outcome) Outcome {
	if out.sweeps && earlier.Cause.GetKind() != metadatapb.CauseKind_CAUSE_KIND_CONTROLLER_ELECTED {
		out.Cause = proto.CloneOf(out.Cause)
		out.Cause.Summary = plain(out.Cause.Summary+", or just before, "+earlier.Cause.GetSummary(), maxLineBytes)
	}
	return out
}

func allTopics(img *image.MetadataImage) iter.Seq[*image.TopicImage] {
	return img.Topics().FromID(metadatapb.UUID{})
}

// TakeOver opens a controller's term, and founds the cluster if the log is empty. Its outcome is
// written even if it has no records.
func (d *Decider) TakeOver(img *image.MetadataImage, clusterID string, epoch int64) Outcome {
	if img.Features().Level(image.MetadataVersion) > 0 {
		return Outcome{Unfinished: true, Cause: nodeCause(metadatapb.CauseKind_CAUSE_KIND_CONTROLLER_ELECTED, d.NodeID,
			"controller %d was elected (epoch %d)", d.NodeID, epoch)}
	}
	if clusterID == "" {
		clusterID = d.NewID().String()
	}
	out := Outcome{Cause: nodeCause(metadatapb.CauseKind_CAUSE_KIND_FOUNDING, d.NodeID,
		"controller %d founded cluster %s", d.NodeID, clusterID)}
	for _, feature := range d.Features {
		out.Records = append(out.Records, image.Feature{Name: feature.Name, Level: feature.Max}.Record())
	}
	out.Records = append(out.Records, image.ClusterIdentity{ID: clusterID}.Record())
	for _, user := range d.InitialUsers {
		user.SecretID = d.NewID()
		out.Records = append(out.Records, user.Record())
	}
	return out
}
