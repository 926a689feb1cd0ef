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

// tree is a sorted set that is copied on its first change in each edit. The zero value is empty.
type tree[V ordered[V]] struct {
	items sortedSet[V]
	edit  edit
}

func (t *tree[V]) len() int {
	if t.items == nil {
		return 0
	}
	return t.items.Len()
}

func (t *tree[V]) get(key V) (value V, found bool) {
	if t.items == nil {
		return value, false
	}
	return t.items.Get(key)
}

func (t *tree[V]) all() iter.Seq[V] {
	return func(yield func(V) bool) {
		if t.items != nil {
			t.items.Scan(yield)
		}
	}
}

// run yields the values from first on, for as long as they belong.
func (t *tree[V]) run(first V, belongs func(V) bool) iter.Seq[V] {
	return func(yield func(V) bool) {
		if t.items != nil {
			t.items.Ascend(first, func(v V) bool { return belongs(v) && yield(v) })
		}
	}
}

func (t *tree[V]) writable(e edit) sortedSet[V] {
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

// row is an entity that a table holds.
type row[V any] interface {
	ordered[V]
	hash() uint64
	Record() *metadatapb.Record
}

// table is a tree that keeps the sum of its entities' hashes.
type table[V row[V]] struct {
	tree[V]
	sum uint64
}

func (t *table[V]) put(e edit, value V) {
	if old, replaced := t.writable(e).Set(value); replaced {
		t.sum -= old.hash()
	}
	t.sum += value.hash()
}

func (t *table[V]) remove(e edit, key V) bool {
	old, found := t.writable(e).Delete(key)
	if found {
		t.sum -= old.hash()
	}
	return found
}

func (t *table[V]) records() iter.Seq[*metadatapb.Record] {
	return func(yield func(*metadatapb.Record) bool) {
		for value := range t.all() {
			if !yield(value.Record()) {
				return
			}
		}
	}
}
