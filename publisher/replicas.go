package publisher

import (
	"cmp"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/loader"
)

// ReplicaManager keeps the replicas of one broker.
type ReplicaManager interface {
	// ApplyChanges is called for every image, even one that changes no replica: the settings and
	// the registrations in it matter too. An error is treated as any publisher's is.
	ApplyChanges(img *image.MetadataImage, changes ReplicaChanges) error
}

// ReplicaChanges is what a delta means for one broker. No replica is listed twice. Act on the lists
// in their order, because a new topic may have the name of a deleted one.
type ReplicaChanges struct {
	// Deleted holds the replicas whose topic is gone, or that were moved to other brokers, as they
	// were before.
	Deleted []Replica
	// Leaders and Followers hold the replicas that are new or have a new partition epoch. Those of
	// a partition that has no leader count as followers.
	Leaders, Followers []Replica
	// Brokers holds the ids whose registration was added, changed or dropped.
	Brokers []int32
}

// Replica is a broker's copy of a partition. Its identity is the topic's id and the index, never
// the topic's name.
type Replica struct {
	Topic *image.TopicImage
	Index int32
}

// NewReplicas returns the publisher that tells a broker's replica manager what to lead, to follow
// and to delete.
func NewReplicas(brokerID int32, manager ReplicaManager) loader.MetadataPublisher {
	return &replicas{brokerID: brokerID, manager: manager}
}

type replicas struct {
	brokerID int32
	manager  ReplicaManager
}

func (*replicas) Name() string { return "replicas" }

func (r *replicas) OnMetadataUpdate(d *delta.MetadataDelta, img *image.MetadataImage, _ loader.Manifest) error {
	var changes ReplicaChanges
	topics := d.Topics()
	for _, topic := range topics.Deleted {
		r.deleteFrom(&changes, topic, 0)
	}
	for _, topic := range topics.Changed {
		r.sortOut(&changes, topic)
	}
	for _, change := range d.Cluster().Brokers {
		changes.Brokers = append(changes.Brokers, cmp.Or(change.New, change.Old).ID)
	}
	return r.manager.ApplyChanges(img, changes)
}

// deleteFrom lists the broker's replicas of a topic as deleted, from index first on.
func (r *replicas) deleteFrom(changes *ReplicaChanges, topic *image.TopicImage, first int32) {
	for index := first; index < topic.PartitionCount(); index++ {
		if p, _ := topic.Partition(index); p.Replicas.Contains(r.brokerID) {
			changes.Deleted = append(changes.Deleted, Replica{topic, index})
		}
	}
}

// sortOut lists the broker's replicas among a topic's changed partitions.
func (r *replicas) sortOut(changes *ReplicaChanges, topic delta.TopicDelta) {
	for index, p := range topic.Partitions() {
		switch {
		case !p.Replicas.Contains(r.brokerID):
			if before, _ := topic.Before(index); before.Replicas.Contains(r.brokerID) {
				changes.Deleted = append(changes.Deleted, Replica{topic.Old, index})
			}
		case p.Leader == r.brokerID:
			changes.Leaders = append(changes.Leaders, Replica{topic.New, index})
		default:
			changes.Followers = append(changes.Followers, Replica{topic.New, index})
		}
	}
	if topic.Old != nil {
		r.deleteFrom(changes, topic.Old, topic.New.PartitionCount()) // a later generation may have fewer
	}
}
