package metatest_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/proto/metadatapb"
)

// A property test runs 100 histories, so that many must be enough to meet everything.
const examples = 100

func TestHistoriesUseEveryKindAndField(t *testing.T) {
	var records []*metadatapb.Record
	for seed := range examples {
		records = append(records, metatest.Histories().Example(seed)...)
	}
	assert.Empty(t, metatest.UnusedFields(records))
}

func TestUnusedFields(t *testing.T) {
	unused := metatest.UnusedFields([]*metadatapb.Record{metatest.Record(&metadatapb.Topic{Name: "orders"})})
	assert.Subset(t, unused, []protoreflect.FullName{"balsa.metadata.v1.Topic.id", "balsa.metadata.v1.Record.acl"})
	assert.NotContains(t, unused, protoreflect.FullName("balsa.metadata.v1.Topic.name"))
}

func TestHistoriesReachTheHardCases(t *testing.T) {
	seen := map[string]bool{}
	note := func(what string, happened bool) { seen[what] = seen[what] || happened }
	for seed := range examples {
		history := metatest.Histories().Example(seed)
		_, img := metatest.Replay(t, image.Empty(), history...)
		for topic := range img.Topics().All() {
			note("no partitions", topic.PartitionCount() == 0)
			note("several chunks", topic.PartitionCount() > 256 && topic.PartitionCount() < 4096)
			note("several snapshot records", topic.PartitionCount() > 4096)
			note("a dotted name", strings.Contains(topic.Name(), "."))
		}
		names := map[string]bool{}
		for _, record := range history {
			if topic := record.GetTopic(); topic != nil {
				note("a name used again", names[topic.GetName()])
				names[topic.GetName()] = true
			}
		}
	}
	assert.Len(t, seen, 5)
	for what, happened := range seen {
		assert.True(t, happened, what)
	}
}
