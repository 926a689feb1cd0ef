package client

import (
	"encoding/binary"
	"time"
)

// Record is what a producer sends. A nil key or value is null, which is not the same as empty.
type Record struct {
	Key, Value []byte
	Headers    []Header
	// Time is kept to the millisecond. The zero value stands for the time of sending.
	Time time.Time
	// Partition, if set, overrules the key.
	Partition *int32
}

// Header is a named value on a record. Names may repeat.
type Header struct {
	Key   string
	Value []byte
}

// Receipt says where a record is stored.
type Receipt struct {
	Partition int32
	Offset    int64
}

// Message is a record that has been read. Its bytes are the caller's, but keeping some keeps those of all that were fetched with them.
type Message struct {
	Topic      string
	Partition  int32
	Offset     int64
	Key, Value []byte
	Headers    []Header
	// Time is the zero value if the record has none.
	Time time.Time
}

// PartitionOf returns the partition for a key, among so many. It is the one that Kafka's Java client chooses. There must be at least one.
func PartitionOf(key []byte, partitions int32) int32 {
	// MurmurHash2, with Kafka's seed.
	const factor = 0x5bd1e995
	hash := 0x9747b28c ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		word := binary.LittleEndian.Uint32(key) * factor
		hash = hash*factor ^ (word^word>>24)*factor
	}
	if len(key) > 0 {
		var tail [4]byte
		copy(tail[:], key)
		hash = (hash ^ binary.LittleEndian.Uint32(tail[:])) * factor
	}
	hash = (hash ^ hash>>13) * factor
	return int32((hash^hash>>15)&(1<<31-1)) % partitions
}
