package publisher

import (
	"maps"
	"slices"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/loader"
)

// TopicDeleted is the epoch with which a [Coordinator] is told to resign because its topic is gone.
// It must obey, and forget the partition's epochs: a new topic of that name begins again at 0.
const TopicDeleted int32 = -1

// Coordinator keeps its state in the partitions of one internal topic, and answers for those that
// its broker leads. The calls come from one goroutine, in the order of their epochs, and must not
// wait for anything slow.
type Coordinator interface {
	// Elect says that the broker leads the partition at a new epoch. It may follow an Elect with no
	// Resign between them, and another broker may have led meanwhile.
	Elect(partition, leaderEpoch int32)
	// Resign says that the broker no longer leads the partition, as of this epoch. When the topic
	// is deleted, it is called with [TopicDeleted] for each partition that was ever elected.
	Resign(partition, leaderEpoch int32)
}

// NewCoordinator returns a publisher, of the given name, that tells a coordinator which partitions
// of its topic the broker leads.
func NewCoordinator(name string, brokerID int32, topic string, coordinator Coordinator) loader.MetadataPublisher {
	return &elections{name: name, brokerID: brokerID, topic: topic, coordinator: coordinator, elected: map[int32]bool{}}
}

type elections struct {
	name        string
	brokerID    int32
	topic       string
	coordinator Coordinator
	// elected has every partition that the broker has led, and says whether it still does.
	elected map[int32]bool
}

func (e *elections) Name() string { return e.name }

func (e *elections) OnMetadataUpdate(d *delta.MetadataDelta, img *image.MetadataImage, _ loader.Manifest) error {
	topic := delta.TopicDelta{Old: d.Base().Topics().ByName(e.topic), New: img.Topics().ByName(e.topic)}
	if topic.Old != nil && (topic.New == nil || topic.New.ID() != topic.Old.ID()) {
		for _, index := range slices.Sorted(maps.Keys(e.elected)) {
			e.coordinator.Resign(index, TopicDeleted)
		}
		clear(e.elected)
		topic.Old = nil
	}
	if topic.New == nil {
		return nil
	}
	for index, p := range topic.Partitions() {
		if before, existed := topic.Before(index); existed && before.LeaderEpoch == p.LeaderEpoch {
			continue
		}
		switch {
		case p.Leader == e.brokerID:
			e.elected[index] = true
			e.coordinator.Elect(index, p.LeaderEpoch)
		case e.elected[index]:
			e.elected[index] = false
			e.coordinator.Resign(index, p.LeaderEpoch)
		}
	}
	return nil
}
