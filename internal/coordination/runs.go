package coordination

import (
	"iter"
	"slices"
)

func (p Partition) topic() string { return p.Topic }

// TopicRuns yields the runs of partitions or offsets that are about one topic.
func TopicRuns[T interface{ topic() string }](items []T) iter.Seq2[string, []T] {
	return func(yield func(string, []T) bool) {
		for rest := items; len(rest) > 0; {
			name := rest[0].topic()
			n := slices.IndexFunc(rest, func(item T) bool { return item.topic() != name })
			if n < 0 {
				n = len(rest)
			}
			if !yield(name, rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}
