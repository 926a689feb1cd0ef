package image

import (
	"encoding/binary"
	"fmt"
	"iter"
	"slices"
)

// BrokerList is an ordered list of broker ids that cannot change. Lists can be compared with ==,
// and used as map keys. The zero value is empty.
type BrokerList struct {
	packed string // four bytes an id
}

// BrokerListOf makes a list of the ids, in their order.
func BrokerListOf(ids ...int32) BrokerList {
	packed := make([]byte, 0, 32)
	for _, id := range ids {
		packed = binary.BigEndian.AppendUint32(packed, uint32(id))
	}
	return BrokerList{string(packed)}
}

// Len returns the number of ids.
func (l BrokerList) Len() int { return len(l.packed) / 4 }

// At returns the id at index i.
func (l BrokerList) At(i int) int32 {
	return int32(binary.BigEndian.Uint32([]byte(l.packed[4*i : 4*i+4])))
}

// Contains reports whether the id is in the list.
func (l BrokerList) Contains(id int32) bool {
	for i := range l.Len() {
		if l.At(i) == id {
			return true
		}
	}
	return false
}

// All yields the ids in order.
func (l BrokerList) All() iter.Seq[int32] {
	return func(yield func(int32) bool) {
		for i := range l.Len() {
			if !yield(l.At(i)) {
				return
			}
		}
	}
}

// Slice returns the ids in a new slice, which is never nil.
func (l BrokerList) Slice() []int32 { return slices.AppendSeq(make([]int32, 0, l.Len()), l.All()) }

// Filter returns the ids that keep approves of, in their order.
func (l BrokerList) Filter(keep func(id int32) bool) BrokerList {
	kept := make([]int32, 0, 8)
	for id := range l.All() {
		if keep(id) {
			kept = append(kept, id)
		}
	}
	if len(kept) == l.Len() {
		return l
	}
	return BrokerListOf(kept...)
}

func (l BrokerList) String() string { return fmt.Sprint(l.Slice()) }
