package protocol

import "time"

// The timestamps that stand for the ends of a partition in [BrokerService.Offsets].
const (
	Earliest int64 = -2
	Latest   int64 = -1
)

// Record is what a handler produces. A nil key or value is null, which is not the same as empty.
type Record struct {
	Key, Value []byte
	Headers    []Header
	// Time is kept to the millisecond. The zero value stands for now.
	Time time.Time
	// Partition, if set, overrules the key, which goes where Kafka's Java client puts it.
	Partition *int32
}

// Header is a named value on a record. Names may repeat.
type Header struct {
	Key   string
	Value []byte
}

// Receipt says where a record is stored, or why it is not.
type Receipt struct {
	Partition int32
	Offset    int64
	Err       error
}

// FetchRequest says what to read. With only a topic, that is all of it from its start.
type FetchRequest struct {
	Topic string
	// TopicID, unless zero, is the id that the topic must have. Offsets mean nothing in another topic of the same name.
	TopicID [16]byte
	// Partitions are those to read. With none it is all, and those that are added later.
	Partitions []int32
	// Offsets says where to begin in some of them. The others are read from their start.
	Offsets map[int32]int64
	// Uncommitted also reads the records of transactions that are open or were aborted.
	Uncommitted bool
}

// Message is a record that has been read. Its bytes are the handler's.
type Message struct {
	Partition  int32
	Offset     int64
	Key, Value []byte
	Headers    []Header
	// Time is the zero value if the record has none.
	Time time.Time
}
