package replica

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/balsa/balsa/proto/metadatapb"
)

// partitionID names a partition. A topic's name would not do, because it can be used again.
type partitionID struct {
	topic metadatapb.UUID
	index int32
}

func (id partitionID) compare(other partitionID) int {
	return cmp.Or(id.topic.Compare(other.topic), cmp.Compare(id.index, other.index))
}

// partition is one local replica. There may be a million, so whatever only some need belongs
// behind a pointer or in a set.
type partition struct {
	log emptyLog
	id  partitionID
	// leaderEpoch is the epoch at which the replica took up its role.
	leaderEpoch int32
	// source is the broker that it follows, or image.NoLeader if it leads or nobody does.
	source int32
	// leader is nil unless it leads.
	leader *leadership
}

func (p *partition) compare(other *partition) int { return p.id.compare(other.id) }

// set holds what needs some kind of work. The zero value is empty, and so is a set that was once
// large: it gives its memory back, which a map does not.
type set[K comparable] map[K]struct{}

func (s set[K]) has(key K) bool {
	_, found := s[key]
	return found
}

func (s *set[K]) add(key K) {
	if *s == nil {
		*s = set[K]{}
	}
	(*s)[key] = struct{}{}
}

func (s *set[K]) remove(key K) {
	if delete(*s, key); len(*s) == 0 {
		*s = nil
	}
}

// keep adds a key if it belongs, and removes it if not.
func (s *set[K]) keep(key K, belongs bool) {
	if belongs {
		s.add(key)
	} else {
		s.remove(key)
	}
}

// take empties the set, and returns what it held.
func (s *set[K]) take() set[K] {
	taken := *s
	*s = nil
	return taken
}

// chunks yields the keys in order, up to size at a time. Sorting keeps a topic's partitions
// together, and map order out of the metadata log.
func (s set[K]) chunks(size int, compare func(a, b K) int) iter.Seq[[]K] {
	return slices.Chunk(slices.SortedFunc(maps.Keys(s), compare), size)
}
