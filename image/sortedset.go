package image

import (
	"encoding/binary"
	"sync"

	"github.com/tidwall/btree"
)

// sortedSet is a B-tree. It is an interface, made only by the methods below, to keep the B-tree's type
// out of the image's: every package that imports this one would otherwise compile the B-tree again for
// each kind of entity, which takes seconds.
type sortedSet[V any] interface {
	Len() int
	Get(key V) (V, bool)
	Scan(yield func(V) bool)
	Ascend(first V, yield func(V) bool)
	Set(value V) (V, bool)
	Delete(key V) (V, bool)
	// fork returns a set with the same contents, which can be changed without changing this one.
	fork() sortedSet[V]
}

// bTree does not embed the B-tree, or all of its methods would be compiled several more times.
type bTree[V any] struct{ tree *btree.BTreeG[V] }

func (t bTree[V]) Len() int                           { return t.tree.Len() }
func (t bTree[V]) Get(key V) (V, bool)                { return t.tree.Get(key) }
func (t bTree[V]) Scan(yield func(V) bool)            { t.tree.Scan(yield) }
func (t bTree[V]) Ascend(first V, yield func(V) bool) { t.tree.Ascend(first, yield) }
func (t bTree[V]) Set(value V) (V, bool)              { return t.tree.Set(value) }
func (t bTree[V]) Delete(key V) (V, bool)             { return t.tree.Delete(key) }

func newBTree[V ordered[V]]() sortedSet[V] {
	return newBTreeBy(func(a, b V) bool { return a.compare(b) < 0 })
}

// newBTreeBy is for the trees of topics. Their comparisons can be inlined, which those of newBTree cannot.
func newBTreeBy[V any](less func(a, b V) bool) sortedSet[V] {
	return bTree[V]{btree.NewBTreeGOptions(less, btree.Options{Degree: 16, NoLocks: true})}
}

// copyMu guards BTreeG.Copy, which writes to its source: two builders may start from one image at
// the same time. Readers never touch the field that it writes.
var copyMu sync.Mutex

func (t bTree[V]) fork() sortedSet[V] {
	copyMu.Lock()
	defer copyMu.Unlock()
	return bTree[V]{t.tree.Copy()}
}

// boxedSet lets many kinds share one B-tree's code, which is large, at the price of an allocation for each lookup or walk.
// It is for those that a produce or a fetch never touches.
type boxedSet[V any] struct{ boxes sortedSet[any] }

func newBoxedSet[V ordered[V]]() sortedSet[V] {
	return boxedSet[V]{newBTreeBy(func(a, b any) bool { return a.(V).compare(b.(V)) < 0 })}
}

func unbox[V any](box any, found bool) (value V, _ bool) {
	if found {
		value = box.(V)
	}
	return value, found
}

func (s boxedSet[V]) Len() int               { return s.boxes.Len() }
func (s boxedSet[V]) Get(key V) (V, bool)    { return unbox[V](s.boxes.Get(key)) }
func (s boxedSet[V]) Set(value V) (V, bool)  { return unbox[V](s.boxes.Set(value)) }
func (s boxedSet[V]) Delete(key V) (V, bool) { return unbox[V](s.boxes.Delete(key)) }
func (s boxedSet[V]) fork() sortedSet[V]     { return boxedSet[V]{s.boxes.fork()} }

func (s boxedSet[V]) Scan(yield func(V) bool) {
	s.boxes.Scan(func(box any) bool { return yield(box.(V)) })
}

func (s boxedSet[V]) Ascend(first V, yield func(V) bool) {
	s.boxes.Ascend(first, func(box any) bool { return yield(box.(V)) })
}

func (ACL) newSet() sortedSet[ACL]                         { return newBoxedSet[ACL]() }
func (ClusterIdentity) newSet() sortedSet[ClusterIdentity] { return newBoxedSet[ClusterIdentity]() }
func (Controller) newSet() sortedSet[Controller]           { return newBoxedSet[Controller]() }
func (DelegationToken) newSet() sortedSet[DelegationToken] { return newBoxedSet[DelegationToken]() }
func (Function) newSet() sortedSet[Function]               { return newBoxedSet[Function]() }
func (ProducerIDs) newSet() sortedSet[ProducerIDs]         { return newBoxedSet[ProducerIDs]() }
func (Recovery) newSet() sortedSet[Recovery]               { return newBoxedSet[Recovery]() }
func (SCRAMCredential) newSet() sortedSet[SCRAMCredential] { return newBoxedSet[SCRAMCredential]() }
func (Worker) newSet() sortedSet[Worker]                   { return newBoxedSet[Worker]() }
func (dottedName) newSet() sortedSet[dottedName]           { return newBoxedSet[dottedName]() }

func (Assignment) newSet() sortedSet[Assignment]         { return newBTree[Assignment]() }
func (Broker) newSet() sortedSet[Broker]                 { return newBTree[Broker]() }
func (ClientQuota) newSet() sortedSet[ClientQuota]       { return newBTree[ClientQuota]() }
func (Config) newSet() sortedSet[Config]                 { return newBTree[Config]() }
func (Feature) newSet() sortedSet[Feature]               { return newBTree[Feature]() }
func (aclByPrincipal) newSet() sortedSet[aclByPrincipal] { return newBTree[aclByPrincipal]() }
func (aclByResource) newSet() sortedSet[aclByResource]   { return newBTree[aclByResource]() }

func (identifiedTopic) newSet() sortedSet[identifiedTopic] {
	return newBTreeBy(func(a, b identifiedTopic) bool {
		if x, y := binary.BigEndian.Uint64(a.id[:]), binary.BigEndian.Uint64(b.id[:]); x != y {
			return x < y
		}
		return a.compare(b) < 0
	})
}

func (namedTopic) newSet() sortedSet[namedTopic] {
	return newBTreeBy(func(a, b namedTopic) bool { return a.name < b.name })
}
