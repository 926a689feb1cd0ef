package store

import "github.com/twmb/franz-go/pkg/kgo"

// Gaps notices the records that were deleted before they were read, which a client passes over in silence.
// It has the next offset of each partition. Make one, and Expect the stored places.
type Gaps map[gapKey]int64

type gapKey struct {
	topic     string
	partition int32
}

// Expect says where the reading of a partition goes on.
func (g Gaps) Expect(topic string, partition int32, offset int64) {
	g[gapKey{topic, partition}] = offset
}

// Check follows a poll. It reports the offsets from one until another that are gone.
func (g Gaps) Check(fetches kgo.Fetches, report func(topic string, partition int32, from, until int64)) {
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if len(p.Records) == 0 {
			return
		}
		key := gapKey{p.Topic, p.Partition}
		if next, known := g[key]; known && min(p.LogStartOffset, p.Records[0].Offset) > next {
			report(p.Topic, p.Partition, next, min(p.LogStartOffset, p.Records[0].Offset))
		}
		g[key] = p.Records[len(p.Records)-1].Offset + 1
	})
}
