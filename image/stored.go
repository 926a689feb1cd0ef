package image

import (
	"encoding/binary"
	"hash/maphash"
	"unique"

	"github.com/cespare/xxhash/v2"

	"github.com/balsa/balsa/proto/metadatapb"
)

// storedPartition is a Partition in 24 bytes. The runtime interns the sets, and frees those that
// no image uses any more, which a table of our own would have to be rebuilt for.
type storedPartition struct {
	sets                                unique.Handle[hashedSets]
	leader, leaderEpoch, partitionEpoch int32
}

type hashedSets struct {
	ReplicaSets
	hash uint64
}

func (s storedPartition) value() Partition {
	return Partition{s.sets.Value().ReplicaSets, s.leader, s.leaderEpoch, s.partitionEpoch}
}

// hash is part of the format, as a [digest] is. It has fixed fields and takes the sets by their hash,
// because every node may have to compute two million of these before a dead broker's partitions are led.
func (s storedPartition) hash(topic *metadatapb.UUID, index int32) uint64 {
	var b [40]byte
	le := binary.LittleEndian
	copy(b[:], topic[:])
	le.PutUint32(b[16:], uint32(index))
	le.PutUint32(b[20:], uint32(s.leader))
	le.PutUint32(b[24:], uint32(s.leaderEpoch))
	le.PutUint32(b[28:], uint32(s.partitionEpoch))
	le.PutUint64(b[32:], s.sets.Value().hash)
	return xxhash.Sum64(b[:])
}

func (s *ReplicaSets) hash() uint64 {
	return newDigest("replica sets").text(s.Replicas.packed).text(s.ISR.packed).text(s.ELR.packed).
		text(s.LastKnown.packed).text(s.Adding.packed).text(s.Removing.packed).flag(s.Recovering).sum()
}

// recentSets spares a builder most of the interning and hashing, since few sets are in use at a time.
type recentSets [128]unique.Handle[hashedSets]

var recentSeed = maphash.MakeSeed()

func (r *recentSets) store(p *Partition) storedPartition {
	key := maphash.String(recentSeed, p.Replicas.packed)>>8 ^ maphash.String(recentSeed, p.ISR.packed)
	slot := &r[key%uint64(len(r))]
	if *slot == (unique.Handle[hashedSets]{}) || slot.Value().ReplicaSets != p.ReplicaSets {
		*slot = unique.Make(hashedSets{p.ReplicaSets, p.hash()})
	}
	return storedPartition{*slot, p.Leader, p.LeaderEpoch, p.PartitionEpoch}
}
