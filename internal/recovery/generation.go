package recovery

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/seam"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

const (
	// DefaultMargin is how far epochs are lifted above the highest that any candidate shows.
	DefaultMargin = 100_000
	// idsPerMargin makes the margin of producer ids one of blocks, as brokers take them.
	idsPerMargin = 1000
	// offsetGap keeps one offset from being in two generations, so that it alone names a point in the history.
	offsetGap = 1_000_000_000
	// maxEpoch leaves half of all epochs to the new generation.
	maxEpoch = math.MaxInt32 / 2
)

// counters is the highest of each that has been seen.
type counters struct {
	offset, controllerEpoch, leaderEpoch, partitionEpoch, brokerEpoch, producerID int64
}

func (c *counters) note(img *image.MetadataImage) {
	c.offset, c.controllerEpoch = max(c.offset, img.Provenance().Position.Offset), max(c.controllerEpoch, img.Provenance().Controller.Epoch)
	c.brokerEpoch, c.producerID = max(c.brokerEpoch, img.Cluster().Identity().LastBrokerEpoch), max(c.producerID, img.ProducerIDs().Next())
	for topic := range img.Topics().FromID(metadatapb.UUID{}) {
		for _, p := range topic.Partitions() {
			c.leaderEpoch, c.partitionEpoch = max(c.leaderEpoch, int64(p.LeaderEpoch)), max(c.partitionEpoch, int64(p.PartitionEpoch))
		}
	}
}

// lifted returns the counters that a generation begins with. Each generation that no candidate shows may have taken a
// margin of its own.
func (s *survey) lifted(generation uint32, margin int32) (counters, error) {
	var c counters
	var shown uint32
	noted := map[*image.MetadataImage]bool{}
	for _, candidate := range s.usable() {
		if img := candidate.Image; !noted[img] {
			noted[img], shown = true, max(shown, img.Provenance().Position.Generation)
			c.note(img)
		}
	}
	steps := int64(generation - shown)
	lift := steps * int64(margin)
	c = counters{
		c.offset + steps*offsetGap, c.controllerEpoch + lift, c.leaderEpoch + lift, c.partitionEpoch + lift,
		c.brokerEpoch + lift, c.producerID + lift*idsPerMargin,
	}
	if highest := max(c.controllerEpoch, c.leaderEpoch, c.partitionEpoch); highest > maxEpoch {
		return c, fmt.Errorf("a margin of %d would lift an epoch to %d, and the most is %d; give a smaller --margin", margin, highest, maxEpoch)
	}
	return c, nil
}

// nextGeneration returns the source as if every node had crashed: no controller is registered, every broker is fenced
// and awaited, and no partition has a leader.
func (s *survey) nextGeneration(chosen Candidate, source *image.MetadataImage, cluster transport.Cluster, request Request) (*image.MetadataImage, error) {
	c, err := s.lifted(cluster.Generation, request.Margin)
	if err != nil {
		return nil, err
	}
	recovery := image.Recovery{
		ID: cluster.Recovery, Offset: c.offset, Source: strings.ToValidUTF8(chosen.String(), "?"), From: chosen.Reach(), Latest: chosen.Reach(),
		LeaderEpoch: int32(c.leaderEpoch), BrokerEpoch: c.brokerEpoch, ProducerID: c.producerID, Awaited: s.brokersSince(chosen),
		AllowOlder: request.AllowOlder,
	}
	earlier, _ := source.Cluster().Recovery()
	if recovery.LatestID = earlier.ID; closed(source) { // what brokers have told that one is in the source
		recovery.Latest, recovery.LatestID = earlier.Latest, earlier.LatestID
	}

	b := image.NewBuilder(source)
	b.Put(recovery)
	b.Put(image.ClusterIdentity{ID: cluster.ID, LastBrokerEpoch: c.brokerEpoch})
	b.Put(image.ProducerIDs{Next: c.producerID})
	for controller := range source.Cluster().Controllers() {
		b.Remove(controller)
	}
	for worker := range source.Functions().Workers() {
		b.Remove(worker)
	}
	for assignment := range source.Functions().Assignments() {
		b.Remove(assignment)
	}
	for broker := range source.Cluster().Brokers() {
		// No process has had that epoch, so no broker's stop can count as clean.
		broker.Epoch, broker.Fenced, broker.ShuttingDown = c.brokerEpoch, true, false
		b.Put(broker)
	}
	for topic := range source.Topics().FromID(metadatapb.UUID{}) {
		err := b.SetPartitions(topic.ID(), 0, int(topic.PartitionCount()), func(i int) image.Partition {
			p, _ := topic.Partition(int32(i))
			complete := p.Replicas.Filter(func(id int32) bool { return p.ISR.Contains(id) || p.ELR.Contains(id) })
			p.ISR, p.ELR, p.Recovering = image.BrokerList{}, complete, true
			p.Leader, p.LeaderEpoch, p.PartitionEpoch = image.NoLeader, int32(c.leaderEpoch), int32(c.partitionEpoch)
			return p
		})
		if err != nil {
			return nil, err
		}
	}
	return b.Build(image.MetadataProvenance{
		Position:   raftlog.Position{Generation: cluster.Generation, Offset: c.offset},
		Time:       time.UnixMilli(max(seam.Now().UnixMilli(), source.Provenance().Time.UnixMilli())).UTC(),
		Controller: raftlog.Leader{ID: request.NodeID, Epoch: c.controllerEpoch},
	}), nil
}

// brokersSince returns the brokers that the chosen candidate knows of, or any that is as far.
func (s *survey) brokersSince(chosen Candidate) image.BrokerList {
	var ids []int32
	for _, c := range s.usable() {
		if c.Reach().Before(chosen.Reach()) {
			continue
		}
		for broker := range c.Image.Cluster().Brokers() {
			ids = append(ids, broker.ID)
		}
		if earlier, _ := c.Image.Cluster().Recovery(); closed(c.Image) {
			ids = slices.Concat(ids, earlier.Awaited.Slice(), earlier.Rejoined.Slice())
		}
	}
	slices.Sort(ids)
	return image.BrokerListOf(slices.Compact(ids)...)
}
