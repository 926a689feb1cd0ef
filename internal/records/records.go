// Package records is the contract of the data path: what a built-in handler may ask of a broker's replicas.
//
// Errors are or wrap a *nodepb.Error, and so carry Kafka's code. A partition without a replica on the broker
// gives NOT_LEADER_OR_FOLLOWER, whether or not it exists: the caller has the image to tell which.
package records

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// NoEpoch is the leader epoch of a log that holds no record. In a request it skips the check of an epoch.
const NoEpoch int32 = -1

// Partition names a partition. A topic's name would not do, because it can be used again.
type Partition struct {
	Topic metadatapb.UUID
	Index int32
}

// PartitionFrom converts the form that nodes send each other.
func PartitionFrom(p *nodepb.PartitionId) Partition {
	return Partition{Topic: metadatapb.UUIDFrom(p.GetTopicId()), Index: p.GetIndex()}
}

// Proto returns the form that nodes send each other.
func (p Partition) Proto() *nodepb.PartitionId {
	return &nodepb.PartitionId{TopicId: p.Topic[:], Index: p.Index}
}

// Compare orders partitions by topic id and index.
func (p Partition) Compare(other Partition) int {
	return cmp.Or(p.Topic.Compare(other.Topic), cmp.Compare(p.Index, other.Index))
}

// Replicas is a broker's replicas. It is safe for concurrent use. Only the methods that take a context wait
// for anything but the disk.
type Replicas interface {
	// Append checks one batch, which it may change but does not keep, and adds it to a partition that the
	// broker leads. With all set, the ISR must be large enough, and Wait lasts until the batch is committed.
	Append(p Partition, batch []byte, all bool) (Appended, error)
	// Guard is called before the append of a transactional batch. If the batch would open a transaction, its
	// coordinator must first vouch for it, which makes the guard Verified.
	Guard(p Partition, h batch.Header) (guard Guard, opens bool, err error)
	// AppendGuarded is Append for a batch that may be transactional, or one of several. Push must follow the last.
	AppendGuarded(p Partition, batch []byte, all bool, guard Guard) (Appended, error)
	// Push sends the followers what has been appended, or has it sent.
	Push()
	// Read finds committed batches. With OFFSET_OUT_OF_RANGE, the result still has the log's bounds.
	Read(request ReadRequest) (Read, error)
	// Watch rings a bell whenever a Read of one of the partitions may give something new, until stop is
	// called. Call it before the Read.
	Watch(partitions []Partition, bell notify.Bell) (stop func())
	// FindOffset finds the first committed record whose timestamp is at least this one, or else one of the
	// places that the negative constants name. If there is none, all of the result is -1.
	FindOffset(p Partition, leaderEpoch int32, timestamp int64) (Found, error)
	// EpochEnd finds the greatest leader epoch of the log that is at most this one, and where it ends. For an
	// epoch that is yet to come, both are -1.
	EpochEnd(p Partition, leaderEpoch, epoch int32) (EpochEnd, error)
	// DeleteRecords moves the start of a log up to an offset, or with -1 to the high watermark. The function
	// that it returns waits until the followers have too, and gives the lowest start among them.
	DeleteRecords(p Partition, offset int64) (wait func(context.Context) (int64, error), err error)
	// Producers lists, by id, the idempotent producers that any replica here knows.
	Producers(p Partition) ([]Producer, error)
	// Status describes any replica here.
	Status(p Partition) (Status, error)
	// Directories describes the log directories, in the order of the settings.
	Directories() []Directory
}

// Appended says where a batch went. One that a producer has repeated is where it went the first time.
type Appended struct {
	BaseOffset int64
	// AppendTime is -1 unless the topic has LogAppendTime.
	AppendTime  int64
	StartOffset int64
	// Wait returns when the batch is as safe as was asked for. An error does not undo the append. Calling it
	// is optional.
	Wait func(context.Context) error
}

// GuardLife is how long a guard may be held.
const GuardLife = time.Minute

// Guard lets a batch open a transaction, unless that has ended since the guard was taken.
type Guard struct {
	// LeaderEpoch and Offset say where the log ended then.
	LeaderEpoch int32
	Offset      int64
	// Verified says that a coordinator of this epoch had the partition in the transaction afterwards.
	Verified         bool
	CoordinatorEpoch int32
	// Bumps says that each of the producer's transactions has an epoch of its own. It counts for markers too.
	Bumps bool
}

// ReadRequest asks for the batches from the one that holds an offset on.
type ReadRequest struct {
	Partition
	Offset int64
	// LeaderEpoch is the one that the reader takes for current, and LastEpoch that of the last record which
	// it has read. Either may be NoEpoch.
	LeaderEpoch, LastEpoch int32
	MaxBytes               int
	// AtLeastOne asks for the first batch even if it has more than MaxBytes.
	AtLeastOne bool
	// OnlyStable stops at the last stable offset, and asks for the aborted transactions.
	OnlyStable bool
	// FromFollower lets a replica answer that does not lead, and the leader name one in the reader's Rack.
	FromFollower bool
	Rack         string
}

// Read is what a replica has for a reader.
type Read struct {
	// Batches is nil if there are none. They are all from one segment.
	Batches Span
	// More says that committed batches follow these, so that waiting would bring the reader nothing.
	More                       bool
	StartOffset, HighWatermark int64
	StableOffset               int64
	// Aborted has the transactions whose batches among these the reader must skip.
	Aborted []Aborted
	// Diverged is set if the reader has read records that the log does not have. It should go back to there.
	Diverged *EpochEnd
	// Preferred is the replica to read from instead, or -1.
	Preferred int32
}

// Aborted is a transaction that was aborted.
type Aborted struct{ ProducerID, FirstOffset int64 }

// Span is whole batches in a file. It holds no memory and no open file. Its methods fail if the log has been
// cut or deleted since the Read, or the segment dropped more than file.delete.delay.ms ago.
type Span interface {
	Len() int
	// AppendTo copies the batches, which is the cheaper way for fewer than [CopyBelow] bytes.
	AppendTo(b []byte) ([]byte, error)
	// WriteTo uses sendfile if the writer is a [syscall.Conn].
	io.WriterTo
}

// CopyBelow is the size below which a span is not worth a system call of its own.
const CopyBelow = 32 << 10

// The places that FindOffset knows by name. The numbers are Kafka's.
const (
	Latest       int64 = -1
	Earliest     int64 = -2
	MaxTimestamp int64 = -3
)

// Found is a place in a log. Timestamp is -1 for Latest and Earliest.
type Found struct {
	Offset, Timestamp int64
	LeaderEpoch       int32
}

// EpochEnd is a leader epoch, and the offset after its last record.
type EpochEnd struct {
	Epoch  int32
	Offset int64
}

// Producer is what a log remembers of an idempotent producer.
type Producer struct {
	ID            int64
	Epoch         int16
	LastSequence  int32
	LastTimestamp int64
	// CoordinatorEpoch is that of its last marker, and TransactionStart the first offset of its open transaction.
	// Either may be -1.
	CoordinatorEpoch int32
	TransactionStart int64
}

// Status is how a replica stands.
type Status struct {
	StartOffset, HighWatermark int64
	StableOffset               int64
	End                        EpochEnd
	Bytes                      int64
	// Directory is "" for a replica that has never held a record.
	Directory string
	// Trouble says what is wrong with the replica or its disk, or is "".
	Trouble string
}

// Directory is a log directory.
type Directory struct {
	Path string
	// Failure is nil unless the disk has failed. One that is only full still serves reads.
	Failure                 error
	Full                    bool
	TotalBytes, UsableBytes int64
	// Logs has the bytes of each replica here. One that has never held a record is in no directory.
	Logs map[Partition]int64
}
