package kraft

import (
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/topicname"
	"github.com/balsa/balsa/proto/metadatapb"
)

const (
	// leaderKept is the leader in a change that keeps both it and the leader epoch.
	leaderKept = -2
	// recovering is the recovery state of a leader that was elected uncleanly.
	recovering = 1
)

func readTopic(f *fields) effect {
	r := &metadatapb.Topic{Name: f.text(), Id: f.id()}
	f.tags()
	return func(d *draft) error {
		if err := topicname.Check(r.Name); err != nil {
			return err
		}
		return d.addNoted(&metadatapb.Record{Kind: &metadatapb.Record_Topic{Topic: r}}, "topic %s created", r.Name)
	}
}

func readRemoveTopic(f *fields) effect {
	id := metadatapb.UUID(f.Uuid())
	f.tags()
	return func(d *draft) error {
		name := id.String()
		if topic := d.base.Topics().ByID(id); topic != nil {
			name = topic.Name()
		}
		record := &metadatapb.Record{Kind: &metadatapb.Record_RemoveTopic{RemoveTopic: &metadatapb.RemoveTopic{Id: id[:]}}}
		return d.addNoted(record, "topic %s deleted", name)
	}
}

func readPartition(f *fields) effect {
	p := partition{index: f.Int32(), topic: f.Uuid()}
	brokers := func() image.BrokerList { return image.BrokerListOf(f.brokers()...) }
	p.Replicas, p.ISR, p.Removing, p.Adding = brokers(), brokers(), brokers(), brokers()
	p.Leader, p.LeaderEpoch, p.PartitionEpoch = f.Int32(), f.Int32(), f.Int32()
	if f.version >= 1 {
		f.ids() // each replica's directory
	}
	f.tags(func() { p.Recovering = f.Int8() == recovering }, func() { p.ELR = brokers() }, func() { p.LastKnown = brokers() })
	return func(d *draft) error { return d.addPartition(p) }
}

// readPartitionChange gives a patch even if only the directories change, since that raises the partition epoch too.
func readPartitionChange(f *fields) effect {
	index, topic, patch := f.Int32(), f.id(), new(metadatapb.PartitionPatch)
	brokers := func(list **metadatapb.BrokerList) func() {
		return func() {
			if ids := f.brokers(); ids != nil {
				*list = &metadatapb.BrokerList{Ids: ids}
			}
		}
	}
	leader := func() {
		if id := f.Int32(); id != leaderKept {
			patch.Leader = &id
		}
	}
	recovery := func() {
		if state := f.Int8(); state >= 0 {
			patch.Recovering = new(state == recovering)
		}
	}
	noun := "partition change"
	directories := func() {
		if f.ids() != nil && patch.Replicas == nil { // tags come in order
			noun = "directory assignment"
		}
	}
	f.tags(brokers(&patch.Isr), leader, brokers(&patch.Replicas), brokers(&patch.Removing), brokers(&patch.Adding),
		recovery, brokers(&patch.Elr), brokers(&patch.LastKnown), directories)
	return func(d *draft) error { return d.addCounted(patchRecord(topic, patch, index), noun) }
}

func patchRecord(topic []byte, patch *metadatapb.PartitionPatch, partitions ...int32) *metadatapb.Record {
	return &metadatapb.Record{Kind: &metadatapb.Record_PartitionChanges{PartitionChanges: &metadatapb.PartitionChanges{
		Patches: []*metadatapb.PartitionPatch{patch},
		Topics:  []*metadatapb.PatchedTopic{{Id: topic, Partitions: partitions, PatchIndexes: make([]uint32, len(partitions))}},
	}}}
}

// readClearELR gives a change for each partition that has eligible or last known leaders, in one topic or in all.
// As in Kafka, the others keep their partition epochs.
func readClearELR(f *fields) effect {
	name := f.text()
	f.tags()
	return func(d *draft) error {
		d.contents.note("eligible leader replicas cleared")
		for topic := range d.peek().Topics().From(name) {
			if name != "" && topic.Name() != name {
				break
			}
			patch := &metadatapb.PartitionPatch{Elr: &metadatapb.BrokerList{}, LastKnown: &metadatapb.BrokerList{}}
			var cleared []int32
			for index, p := range topic.Partitions() {
				if p.ELR.Len() > 0 || p.LastKnown.Len() > 0 {
					cleared = append(cleared, index)
				}
			}
			if cleared == nil {
				continue
			}
			if err := d.add(patchRecord(topic.ID().Bytes(), patch, cleared...)); err != nil {
				return err
			}
		}
		return nil
	}
}
