package coordination

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/metatest"
)

func TestPartitionForFollowsJavasHash(t *testing.T) {
	partitions := slices.Repeat([]image.Partition{metatest.Partition(1)}, 50)
	topic := metatest.Image(t, metatest.CreateTopic(metatest.ID(1), "t", partitions...)...).Topics().ByName("t")
	for id, want := range map[string]int32{
		"":                   0,
		"hello":              99162322 % 50,
		"Hello World":        862545276 % 50, // its hash is negative
		"polygenelubricants": 0,              // its hash is the least there is
		"😀":                  (0xD83D*31 + 0xDE00) % 50,
	} {
		assert.Equal(t, want, PartitionFor(id, topic), id)
	}
}
