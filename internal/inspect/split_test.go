package inspect

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/balsa/balsa/internal/metatest"
)

func TestRecordsSplitByTopicMeanTheSame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records := metatest.Histories().Draw(t, "history")
		split := slices.Collect(byTopic(records))
		for _, record := range split {
			require.LessOrEqual(t, len(record.GetPartitionChanges().GetTopics()), 1)
		}
		require.Equal(t, metatest.Image(t, records...).Fingerprint(), metatest.Image(t, split...).Fingerprint())
	})
}
