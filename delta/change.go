package delta

import (
	"iter"
	"reflect"

	"github.com/balsa/balsa/image"
)

// Change is what happened to one entity. Old is nil if it was added, and New if it was removed.
type Change[V any] struct {
	Old, New *V
}

// keySet is a set that remembers the order in which its keys first came, so that map order never
// reaches a publisher.
type keySet[K comparable] struct {
	order []K
	seen  map[K]struct{}
}

func (s *keySet[K]) add(key K) {
	if _, seen := s.seen[key]; seen {
		return
	}
	if s.seen == nil {
		s.seen = map[K]struct{}{}
	}
	s.seen[key] = struct{}{}
	s.order = append(s.order, key)
}

func addKeys[K comparable, V any](set *keySet[K], values iter.Seq[V], key func(V) K) {
	for value := range values {
		set.add(key(value))
	}
}

// changes looks each key up before and after the delta, and returns what differs.
func changes[K comparable, V any](
	d *MetadataDelta, keys keySet[K], find func(*image.MetadataImage, K) (V, bool),
) []Change[V] {
	var all []Change[V]
	for _, key := range keys.order {
		var change Change[V]
		if value, found := find(d.base, key); found {
			change.Old = &value
		}
		if value, found := find(d.next, key); found {
			change.New = &value
		}
		if !reflect.DeepEqual(change.Old, change.New) {
			all = append(all, change)
		}
	}
	return all
}
