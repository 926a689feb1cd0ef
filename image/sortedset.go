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

type bTree[V any] struct{ *btree.BTreeG[V] }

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
	return bTree[V]{t.Copy()}
}

func (ACL) newSet() sortedSet[ACL]                         { return newBTree[ACL]() }
func (Broker) newSet() sortedSet[Broker]                   { return newBTree[Broker]() }
func (ClientQuota) newSet() sortedSet[ClientQuota]         { return newBTree[ClientQuota]() }
func (ClusterIdentity) newSet() sortedSet[ClusterIdentity] { return newBTree[ClusterIdentity]() }
func (Config) newSet() sortedSet[Config]                   { return newBTree[Config]() }
func (Controller) newSet() sortedSet[Controller]           { return newBTree[Controller]() }
func (DelegationToken) newSet() sortedSet[DelegationToken] { return newBTree[DelegationToken]() }
func (Assignment) newSet() sortedSet[Assignment]           { return newBTree[Assignment]() }
func (Function) newSet() sortedSet[Function]               { return newBTree[Function]() }
func (Worker) newSet() sortedSet[Worker]                   { return newBTree[Worker]() }
func (Feature) newSet() sortedSet[Feature]                 { return newBTree[Feature]() }
func (ProducerIDs) newSet() sortedSet[ProducerIDs]         { return newBTree[ProducerIDs]() }
func (Recovery) newSet() sortedSet[Recovery]               { return newBTree[Recovery]() }
func (SCRAMCredential) newSet() sortedSet[SCRAMCredential] { return newBTree[SCRAMCredential]() }
func (aclByPrincipal) newSet() sortedSet[aclByPrincipal]   { return newBTree[aclByPrincipal]() }
func (aclByResource) newSet() sortedSet[aclByResource]     { return newBTree[aclByResource]() }
func (dottedName) newSet() sortedSet[dottedName]           { return newBTree[dottedName]() }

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
