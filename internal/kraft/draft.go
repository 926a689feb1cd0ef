package kraft

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// maxEarlyPartitions bounds the partitions that wait for those before them.
const maxEarlyPartitions = 4 << 20

// draft is a batch, a transaction or a snapshot that is being turned into balsa's records. Each of those is
// replayed at once, so that one which does not fit is left out here, and stops nobody later.
type draft struct {
	base    *image.MetadataImage
	delta   *delta.MetadataDelta
	skipped *tally
	// where is the place of the record that is being applied.
	where place

	// records is not kept for a snapshot, which is fed from its image.
	records  []*metadatapb.Record
	snapshot bool
	contents contents
	// early holds partitions that came before their turn. Kafka writes a topic's in the order of a hash table,
	// and an image takes them only in order.
	early []partition
	// elected is the controller that a leader change named, and label the text of the last marker of a transaction.
	elected *int32
	label   string
}

type partition struct {
	image.Partition
	topic metadatapb.UUID
	index int32
	where place
}

func newDraft(base *image.MetadataImage, skipped *tally) *draft {
	return &draft{base: base, delta: delta.New(base), skipped: skipped}
}

// origin returns the image of a log that holds nothing yet.
func origin(clusterID string) *image.MetadataImage {
	b := image.NewBuilder(image.Empty())
	b.Put(image.Feature{Name: image.MetadataVersion, Level: 1})
	// Kafka has no such counter. At its highest it never moves, and so cannot tell a snapshot from a replay.
	b.Put(image.ClusterIdentity{ID: clusterID, LastBrokerEpoch: math.MaxInt64})
	return b.Build(image.MetadataProvenance{})
}

// apply takes in one of Kafka's records.
func (d *draft) apply(r decoded, where place) {
	if r.kind != partitionRecord {
		d.settle()
	}
	d.where = where
	if err := r.effect(d); err != nil {
		d.misfit(r.name, where, err)
	}
}

func (d *draft) misfit(name string, where place, err error) {
	d.skipped.add("not applied, for they are a "+name+" that does not fit the image", where, err)
}

func (d *draft) add(record *metadatapb.Record) error {
	err := d.delta.Replay(record)
	if err == nil && !d.snapshot {
		d.records = append(d.records, record)
	}
	return err
}

func (d *draft) addNoted(record *metadatapb.Record, format string, args ...any) error {
	err := d.add(record)
	if err == nil {
		d.contents.note(format, args...)
	}
	return err
}

func (d *draft) addCounted(record *metadatapb.Record, noun string) error {
	err := d.add(record)
	if err == nil {
		d.contents.count(noun)
	}
	return err
}

func (d *draft) setPartition(p partition) error {
	return d.addCounted(image.PartitionsRecord(p.topic, p.index, []image.Partition{p.Partition}), "new partition")
}

func (d *draft) addPartition(p partition) error {
	if d.setPartition(p) == nil {
		return nil
	}
	if len(d.early) == maxEarlyPartitions {
		return fmt.Errorf("over %d partitions have come before their turn", maxEarlyPartitions)
	}
	p.where = d.where
	d.early = append(d.early, p)
	return nil
}

// settle adds the partitions that came early.
func (d *draft) settle() {
	slices.SortStableFunc(d.early, func(a, b partition) int { return cmp.Compare(a.index, b.index) })
	for _, p := range d.early {
		if err := d.setPartition(p); err != nil {
			d.misfit(layouts[partitionRecord].name, p.where, err)
		}
	}
	d.early = nil
}

// peek returns the image so far. The next change to anything in it costs a copy.
func (d *draft) peek() *image.MetadataImage { return d.delta.Apply(image.MetadataProvenance{}) }

func (d *draft) finish(provenance image.MetadataProvenance) *image.MetadataImage {
	d.settle()
	return d.delta.Apply(provenance)
}
