package inspect

import (
	"fmt"
	"iter"
	"slices"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/kraft"
)

// brokenInvariants yields the path of each thing that a step left as no controller may, and what is wrong
// with it. It looks only at what the step changed.
func (s step) brokenInvariants() iter.Seq2[string, string] {
	return func(yield func(path, fault string) bool) {
		topics := s.delta.Topics()
		for _, t := range topics.Changed {
			for index, p := range t.Partitions() {
				if fault := partitionFault(s.after, p); fault != "" && !yield(fmt.Sprintf("/topics/%s/%d", t.New.Name(), index), fault) {
					return
				}
			}
		}
		var names []string
		for _, t := range topics.Deleted {
			names = append(names, t.Name())
		}
		for _, c := range s.delta.Configs() {
			if c.New != nil && c.New.Resource.Type == image.ResourceTopic {
				names = append(names, c.New.Resource.Name)
			}
		}
		for _, name := range names {
			if s.after.Topics().ByName(name) != nil {
				continue
			}
			for config := range s.after.Configs().Of(image.TopicResource(name)) {
				if !yield("/configs/topic/"+escape(name)+"/"+escape(config.Key), "its topic does not exist") {
					return
				}
			}
		}
	}
}

// partitionFault says what is wrong with a partition, or returns "".
func partitionFault(img *image.MetadataImage, p image.Partition) string {
	_, registered := img.Cluster().Broker(p.Leader)
	switch {
	case p.Replicas.Len() == 0:
		return "it has no replicas"
	case !distinctReplicas(p, p.Replicas.Slice()):
		return "a broker is among its replicas twice"
	case kraft.Made(img) && (!distinctReplicas(p, p.ISR.Slice()) || p.ELR.Filter(p.ISR.Contains).Len() > 0):
		return "its in-sync set holds a broker twice, or one that is eligible or is no replica"
	// In Kafka the last known leader is eligible too, and a reassignment does not trim either set.
	case !kraft.Made(img) && !distinctReplicas(p, slices.Concat(p.ISR.Slice(), p.ELR.Slice(), p.LastKnown.Slice())):
		return "its in-sync, eligible and last known sets overlap, or hold a broker that is no replica"
	case !distinctReplicas(p, slices.Concat(p.Adding.Slice(), p.Removing.Slice())):
		return "its adding and removing sets overlap, or hold a broker that is no replica"
	case p.Leader == image.NoLeader:
		return ""
	case !p.ISR.Contains(p.Leader):
		return fmt.Sprintf("its leader %d is not in sync", p.Leader)
	case !registered:
		return fmt.Sprintf("its leader %d is not a registered broker", p.Leader)
	}
	return ""
}

func distinctReplicas(p image.Partition, ids []int32) bool {
	for i, id := range ids {
		if !p.Replicas.Contains(id) || slices.Contains(ids[:i], id) {
			return false
		}
	}
	return true
}
