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
	//
	// Very many replicas come in several calls with the same image, and the last has the Brokers and the
	// changes of settings.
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
	// Reconfigured holds the topics whose own settings changed. NewDefaults says that settings of this broker's,
	// or of every broker's, did.
	Reconfigured []*image.TopicImage
	NewDefaults  bool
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
	u := &replicaUpdate{replicas: r, image: img}
	topics := d.Topics()
	for _, topic := range topics.Deleted {
		u.deleteFrom(topic, 0)
	}
	for _, topic := range topics.Changed {
		u.sortOut(topic)
	}
	for _, change := range d.Cluster().Brokers {
		u.changes.Brokers = append(u.changes.Brokers, cmp.Or(change.New, change.Old).ID)
	}
	u.noteSettings(d.Configs())
	u.apply()
	return u.err
}

func (u *replicaUpdate) noteSettings(changes delta.ConfigsDelta) {
	listed := map[*image.TopicImage]bool{nil: true}
	for _, change := range changes {
		resource := cmp.Or(change.New, change.Old).Resource
		if resource.Type != image.ResourceTopic {
			u.changes.NewDefaults = u.changes.NewDefaults || configs{nodeID: u.brokerID}.concerns(change)
		} else if topic := u.image.Topics().ByName(resource.Name); !listed[topic] {
			listed[topic], u.changes.Reconfigured = true, append(u.changes.Reconfigured, topic)
		}
	}
}

// replicasPerCall keeps what one call touches in the processor's cache, and lets the manager do other work
// between calls.
const replicasPerCall = 2048

// replicaUpdate gathers the changes of one delta.
type replicaUpdate struct {
	*replicas
	image   *image.MetadataImage
	changes ReplicaChanges
	err     error
}

func (u *replicaUpdate) apply() {
	u.err = cmp.Or(u.err, u.manager.ApplyChanges(u.image, u.changes))
}

// add lists a replica in one of the lists of the changes.
func (u *replicaUpdate) add(list *[]Replica, topic *image.TopicImage, index int32) {
	if c := &u.changes; len(c.Deleted)+len(c.Leaders)+len(c.Followers) == replicasPerCall {
		u.apply()
		*c = ReplicaChanges{Leaders: make([]Replica, 0, replicasPerCall/2), Followers: make([]Replica, 0, replicasPerCall)}
	}
	*list = append(*list, Replica{topic, index})
}

// deleteFrom lists the broker's replicas of a topic as deleted, from index first on.
func (u *replicaUpdate) deleteFrom(topic *image.TopicImage, first int32) {
	for index := first; index < topic.PartitionCount(); index++ {
		if p, _ := topic.Partition(index); p.Replicas.Contains(u.brokerID) {
			u.add(&u.changes.Deleted, topic, index)
		}
	}
}

// sortOut lists the broker's replicas among a topic's changed partitions.
func (u *replicaUpdate) sortOut(topic delta.TopicDelta) {
	for index, p := range topic.Partitions() {
		switch {
		case !p.Replicas.Contains(u.brokerID):
			if before, _ := topic.Before(index); before.Replicas.Contains(u.brokerID) {
				u.add(&u.changes.Deleted, topic.Old, index)
			}
		case p.Leader == u.brokerID:
			u.add(&u.changes.Leaders, topic.New, index)
		default:
			u.add(&u.changes.Followers, topic.New, index)
		}
	}
	if topic.Old != nil {
		u.deleteFrom(topic.Old, topic.New.PartitionCount()) // a later generation may have fewer
	}
}
