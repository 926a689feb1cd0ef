package image

import (
	"iter"
	"sync/atomic"

	"github.com/balsa/balsa/proto/metadatapb"
)

// edit names the stretch of a Builder's life between two images. Whatever was copied during the
// current edit belongs to no image yet, and may be changed in place.
type edit uint64

var lastEdit atomic.Uint64

func newEdit() edit { return edit(lastEdit.Add(1)) }

// ordered is implemented by what a tree holds. Values that compare equal have the same key.
type ordered[V any] interface {
	compare(other V) int
	newSet() sortedSet[V]
}

// row is an entity, as opposed to an entry of an index.
type row[V any] interface {
	ordered[V]
	hash() uint64
	Record() *metadatapb.Record
}

// tree is a sorted set that is copied on its first change in each edit. The zero value is empty.
//
// It has functions instead of methods, since every package that imports this one would compile each method again for each kind of entity.
type tree[V ordered[V]] struct {
	items sortedSet[V]
	edit  edit
	// sum is that of the rows' hashes. An index has none.
	sum uint64
}

func count[V ordered[V]](t tree[V]) int {
	if t.items == nil {
		return 0
	}
	return t.items.Len()
}

func find[V ordered[V]](t tree[V], key V) (value V, found bool) {
	if t.items == nil {
		return value, false
	}
	return t.items.Get(key)
}

func each[V ordered[V]](t tree[V]) iter.Seq[V] {
	return func(yield func(V) bool) {
		if t.items != nil {
			t.items.Scan(yield)
		}
	}
}

// eachFrom yields the values from first on, for as long as they belong.
func eachFrom[V ordered[V]](t tree[V], first V, belongs func(V) bool) iter.Seq[V] {
	return func(yield func(V) bool) {
		if t.items != nil {
			t.items.Ascend(first, func(v V) bool { return belongs(v) && yield(v) })
		}
	}
}

func writable[V ordered[V]](t *tree[V], e edit) sortedSet[V] {
	switch {
	case t.items == nil:
		var zero V
		t.items = zero.newSet()
	case t.edit != e:
		t.items = t.items.fork()
	}
	t.edit = e
	return t.items
}

func put[V row[V]](t *tree[V], e edit, value V) {
	if old, replaced := writable(t, e).Set(value); replaced {
		t.sum -= old.hash()
	}
	t.sum += value.hash()
}

func remove[V row[V]](t *tree[V], e edit, key V) bool {
	old, found := writable(t, e).Delete(key)
	if found {
		t.sum -= old.hash()
	}
	return found
}

func recordsOf[V row[V]](t tree[V]) iter.Seq[*metadatapb.Record] {
	return func(yield func(*metadatapb.Record) bool) {
		for value := range each(t) {
			if !yield(value.Record()) {
				return
			}
		}
	}
}
