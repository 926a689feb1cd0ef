package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/balsa/balsa/test/faults/history"
)

// Replicas says how the replicas of one partition differ. Each compacts for itself, so those of a compacted one need
// only agree on the last value of every key.
func Replicas(replicas []history.Replica) error {
	first := replicas[0]
	for _, other := range replicas[1:] {
		var err error
		if first.Compacted {
			err = differ(latest(first.Committed), latest(other.Committed))
		} else {
			err = cmp.Or(differ(first.All, other.All), differ(first.Committed, other.Committed))
		}
		if err == nil && first.End != other.End {
			err = fmt.Errorf("the one ends at offset %d, and the other at %d", first.End, other.End)
		}
		if err != nil {
			return fmt.Errorf("%s differs on brokers %d and %d: %w", first.Partition, first.Broker, other.Broker, err)
		}
	}
	return nil
}

// latest is what compaction would leave in the end.
func latest(entries []history.Entry) []history.Entry {
	keys := map[string]history.Entry{}
	for _, entry := range entries {
		if keys[entry.Key] = entry; entry.Tombstone {
			delete(keys, entry.Key)
		}
	}
	return slices.SortedFunc(maps.Values(keys), func(a, b history.Entry) int { return cmp.Compare(a.Offset, b.Offset) })
}

func differ(one, other []history.Entry) error {
	show := func(entries []history.Entry, i int) string {
		if i >= len(entries) {
			return "nothing more"
		}
		e := entries[i]
		return fmt.Sprintf("%q=%q at offset %d, of leader epoch %d and time %d", e.Key, e.Value, e.Offset, e.LeaderEpoch, e.Timestamp)
	}
	for i := range max(len(one), len(other)) {
		if i >= min(len(one), len(other)) || one[i] != other[i] {
			return fmt.Errorf("the one has %s, where the other has %s", show(one, i), show(other, i))
		}
	}
	return nil
}
