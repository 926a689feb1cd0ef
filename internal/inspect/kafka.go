package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/kraft"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// This file has what is different about the metadata folder of Apache Kafka.

func fromKafka(folder *kraft.Folder) (View, error) {
	l := loader.New(loader.Config{})
	var warnings []error
	newest := func(*metadatapb.SnapshotHeader) bool { return true }
	err := folder.Replay(newest, l, func(err error) { warnings = append(warnings, err) })
	if errors.Is(err, raftlog.ErrDamaged) && kraft.Made(l.Image()) {
		warnings, err = append(warnings, fmt.Errorf("showing the image before the damage: %w", err)), nil
	}
	if err != nil {
		return View{}, errors.Join(append(warnings, err)...)
	}
	return View{NodeID: folder.NodeID, Image: l.Image(), Warning: errors.Join(warnings...)}, nil
}

func kafkaJournal(folder *kraft.Folder) *Journal {
	return &Journal{NodeID: folder.NodeID, kafka: folder, read: func(_ context.Context, since Point, feed raftlog.Feed, warn func(error)) error {
		return folder.Replay(since.followsSnapshot, feed, warn)
	}}
}

// fromKafka reports whether a step is one of Kafka's batches, which have no cause.
func (s step) fromKafka() bool { return s.operation != nil && kraft.Made(s.after) }

// idle reports whether a step only moves the offset, as an idle Kafka does twice a second.
func (s step) idle() bool {
	return s.fromKafka() && len(s.operation.GetRecords()) == 0 && s.operation.GetCause().GetSummary() == ""
}

// keptByKafka reports whether a broken invariant is a setting of a deleted topic in one of Kafka's snapshots. A
// sound node writes those if it took in the topic's creation and its deletion at once.
func (s step) keptByKafka(path string) bool {
	return s.operation == nil && kraft.Made(s.after) && strings.HasPrefix(path, "/configs/")
}

// withoutOwn leaves those fields out of a thing of Kafka's that only balsa has.
func withoutOwn(img *image.MetadataImage, fields []field) []field {
	if !kraft.Made(img) {
		return fields
	}
	return slices.DeleteFunc(fields, func(f field) bool {
		return f.name == "generation" || f.name == "fingerprint" || f.name == "last_broker_epoch"
	})
}

// ownFeature reports whether a feature is in an image of Kafka's only because replay needs it.
func ownFeature(img *image.MetadataImage, name string) bool {
	return kraft.Made(img) && name == image.MetadataVersion
}

// minISR returns a partition's min ISR. Where Kafka's metadata does not set it, it is in the brokers' own files,
// and Kafka's default is returned as not known.
func minISR(img *image.MetadataImage, topic string, p image.Partition) (least int, known bool) {
	if !kraft.Made(img) {
		return img.MinISR(topic, p), true
	}
	leader := image.ConfigResource{Type: image.ResourceBroker, Name: strconv.Itoa(int(p.Leader))}
	for _, resource := range [...]image.ConfigResource{image.TopicResource(topic), leader, image.ClusterResource()} {
		config, _ := img.Configs().Get(resource, "min.insync.replicas")
		if n, err := strconv.Atoi(config.Value); err == nil {
			return min(n, p.Replicas.Len()), true
		}
	}
	return 1, false
}

// unknown is a field's value where the metadata does not have one.
type unknown struct{}

func (unknown) String() string               { return "" }
func (unknown) MarshalJSON() ([]byte, error) { return []byte("null"), nil }

// Guesses says what [View.Find] has to assume for a condition, and is nil if that is nothing.
func (v View) Guesses(condition string) error {
	if condition != underMinISR {
		return nil
	}
	for topic := range v.Image.Topics().All() {
		for _, p := range topic.Partitions() {
			if least, known := minISR(v.Image, topic.Name(), p); !known {
				return fmt.Errorf("where Kafka's metadata has no min.insync.replicas, as for topic %s, its default of %d is assumed; "+
					"the brokers' own files may set another", topic.Name(), least)
			}
		}
	}
	return nil
}

// checkComparable refuses subjects whose offsets or ids have nothing to do with each other's.
func checkComparable(subjects []Subject) error {
	for _, subject := range subjects {
		switch first := subjects[0]; {
		case (subject.Journal.kafka == nil) != (first.Journal.kafka == nil):
			return fmt.Errorf(`of %s and %s, one is Kafka's and one is balsa's; "balsa image diff" can compare them`, first.Source, subject.Source)
		case subject.Journal.kafka != nil && subject.Journal.NodeID == kraft.NoNode && len(subjects) > 1:
			return fmt.Errorf("%s has no meta.properties beside it, to say of which node and cluster it is", subject.Source)
		}
	}
	return nil
}
