package cli

import (
	"fmt"
	"iter"
	"slices"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/table"
)

// placed is a partition as an image has it.
type placed struct {
	image.Partition
	topic *image.TopicImage
	index int32
}

func (p placed) path() string { return fmt.Sprintf("/topics/%s/%d", p.topic.Name(), p.index) }

func partitionsOf(topics iter.Seq[*image.TopicImage]) iter.Seq[placed] {
	return func(yield func(placed) bool) {
		for topic := range topics {
			for index, p := range topic.Partitions() {
				if !yield(placed{p, topic, index}) {
					return
				}
			}
		}
	}
}

func isActive(img *image.MetadataImage, id int32) bool {
	b, registered := img.Cluster().Broker(id)
	return registered && b.Active()
}

type partitionStatus struct {
	Topic       string `json:"topic"`
	Partition   int32  `json:"partition"`
	Leader      int32  `json:"leader"`
	LeaderEpoch int32  `json:"leader_epoch"`
	// Awaits is set if there is no leader.
	Awaits   string          `json:"awaits,omitempty"`
	Replicas []replicaStatus `json:"replicas"`

	placed placed
}

// replicaStatus has a nil Log for a replica that its broker did not describe.
type replicaStatus struct {
	Broker int32      `json:"broker"`
	Role   string     `json:"role"`
	Log    *logStatus `json:"log"`
	// Lag is nil unless both this log and the leader's are known.
	Lag         *int64 `json:"lag"`
	Trouble     string `json:"trouble,omitempty"`
	Unreachable bool   `json:"unreachable"`
}

type logStatus struct {
	StartOffset   int64 `json:"start_offset"`
	HighWatermark int64 `json:"high_watermark"`
	EndOffset     int64 `json:"end_offset"`
	LastEpoch     int32 `json:"last_epoch"`
	Bytes         int64 `json:"bytes"`
}

func (s partitionStatus) replica(broker int32) *replicaStatus {
	if i := slices.IndexFunc(s.Replicas, func(r replicaStatus) bool { return r.Broker == broker }); i >= 0 {
		return &s.Replicas[i]
	}
	return new(replicaStatus)
}

func roleOf(p image.Partition, id int32) string {
	switch {
	case id == p.Leader:
		return "leader"
	case p.ISR.Contains(id):
		return "in-sync"
	case p.ELR.Contains(id):
		return "eligible"
	case p.LastKnown.Contains(id):
		return "last-known"
	}
	return "out-of-sync"
}

// completed adds what follows from the replicas' answers.
func (s partitionStatus) completed(img *image.MetadataImage) partitionStatus {
	leader := s.replica(s.Leader).Log
	for i, r := range s.Replicas {
		if leader != nil && r.Log != nil {
			s.Replicas[i].Lag = new(max(leader.EndOffset-r.Log.EndOffset, 0)) // they were not asked at the same instant
		}
	}
	if s.Leader == image.NoLeader {
		s.Awaits = s.awaited(img)
	}
	return s
}

// awaited says what a partition that has no leader needs for a clean election.
func (s partitionStatus) awaited(img *image.MetadataImage) string {
	p := s.placed
	if complete := slices.Concat(p.ISR.Slice(), p.ELR.Slice()); len(complete) > 0 {
		return fmt.Sprintf("the return of a broker that has every committed record: %s", table.Text(complete))
	}
	if !p.AwaitsBestLog() {
		return "an unclean election, since no replica is known to have every committed record"
	}
	all := brokersNamed(p.LastKnown.Slice())
	if absent := p.LastKnown.Filter(func(id int32) bool { return !isActive(img, id) }); absent.Len() > 0 {
		return fmt.Sprintf("the return of %s, to elect the best log of %s", brokersNamed(absent.Slice()), all)
	}
	if p.LastKnown.Filter(func(id int32) bool { return s.replica(id).Trouble == "" }).Len() == 0 {
		return fmt.Sprintf("an undamaged log on %s, or else an unclean election", all)
	}
	return fmt.Sprintf("reports from %s to the controller, which then elects the best log", all)
}

func brokersNamed(ids []int32) string {
	if len(ids) == 1 {
		return fmt.Sprint("broker ", ids[0])
	}
	return "brokers " + table.Text(ids)
}
