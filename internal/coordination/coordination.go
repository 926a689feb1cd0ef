// Package coordination is the contract of the coordinators: what a built-in handler may ask of a broker about
// groups and transactions, and which broker it must ask.
//
// Errors are or wrap a *nodepb.Error, and so carry Kafka's code, as the latest version of each API has it. Groups are
// a matter of Kafka's protocol through and through, so its messages serve wherever they say just what is meant.
package coordination

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/proto/metadatapb"
)

// Groups is a broker's group coordinator. It is safe for concurrent use. An answer never shows what is not committed.
type Groups interface {
	// Join and Sync wait for the group's other members.
	Join(ctx context.Context, client Client, request *kmsg.JoinGroupRequest) (*kmsg.JoinGroupResponse, error)
	Sync(ctx context.Context, request *kmsg.SyncGroupRequest) (*kmsg.SyncGroupResponse, error)
	Heartbeat(ctx context.Context, group string, member Member) error
	// Leave returns a code for each member, whose generation does not count.
	Leave(ctx context.Context, group string, members []Member) ([]int16, error)
	ConsumerHeartbeat(ctx context.Context, client Client, request *kmsg.ConsumerGroupHeartbeatRequest) (*kmsg.ConsumerGroupHeartbeatResponse, error)

	// Commit sets the Code of the offsets that it refuses, and stores the others together.
	Commit(ctx context.Context, commit Commit) error
	Offsets(ctx context.Context, query OffsetQuery) ([]Offset, error)
	// DeleteOffsets returns a code for each partition.
	DeleteOffsets(ctx context.Context, group string, partitions []Partition) ([]int16, error)

	// List has all the groups that this broker coordinates, by id.
	List(ctx context.Context) ([]kmsg.ListGroupsResponseGroup, error)
	DescribeClassic(ctx context.Context, group string) (kmsg.DescribeGroupsResponseGroup, error)
	DescribeConsumer(ctx context.Context, group string) (kmsg.ConsumerGroupDescribeResponseGroup, error)
	Delete(ctx context.Context, group string) error
}

// Transactions is a broker's transaction coordinator, and its partitions' dealings with those of all brokers.
type Transactions interface {
	// Init begins a new epoch. The producer names the id and the epoch that it has, or -1 for both.
	Init(ctx context.Context, producer Producer, timeout time.Duration) (Producer, error)
	// Enlist adds partitions to a transaction, or with add unset reports which it has.
	Enlist(ctx context.Context, producer Producer, partitions []Partition, add bool) ([]bool, error)
	// End returns once the outcome is final, with the id and the epoch for the next transaction.
	End(ctx context.Context, producer Producer, commit bool) (Producer, error)
	Describe(ctx context.Context, transactionalID string) (Transaction, error)
	// List has all that this broker coordinates, by id, without their partitions.
	List(ctx context.Context) ([]Transaction, error)

	// Verify asks a transaction's coordinator, wherever that is, to vouch for a write to some partitions. It marks
	// their guards, and returns an error or nil for each.
	Verify(ctx context.Context, producer Producer, partitions []Partition, guards []*records.Guard) []error
	// WriteMarker ends a transaction in partitions that this broker leads, and returns an error or nil for each.
	WriteMarker(ctx context.Context, marker Marker, partitions []records.Partition) []error
}

// Client is who sent a request.
type Client struct{ ID, Host, Principal string }

// Member is how a member of a group names itself. Generation is its epoch in the consumer protocol.
type Member struct {
	ID         string
	InstanceID *string
	Generation int32
}

// Partition names a partition as the coordinators' records do.
type Partition struct {
	Topic string
	Index int32
}

// Compare orders partitions by topic and index.
func (p Partition) Compare(other Partition) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Index, other.Index))
}

// Offset is a group's place in a partition. It is -1, and so is LeaderEpoch, if there is none.
type Offset struct {
	Partition
	// TopicID may be zero in a commit, for whichever topic has the name.
	TopicID     metadatapb.UUID
	Offset      int64
	LeaderEpoch int32
	Metadata    string
	// Code is what is wrong with this one alone.
	Code int16
}

// Commit stores offsets. One who is no member has no id, and generation -1.
type Commit struct {
	Group   string
	Member  Member
	Offsets []Offset
	// Retention, if not nil, is how long the offsets are kept whatever the group does.
	Retention *time.Duration
	// KnowsEpochs is set if the request's version is one that a member of the consumer protocol may use.
	KnowsEpochs bool
	// Producer is set if the offsets count only once its transaction is committed.
	Producer *Producer
}

// OffsetQuery asks for a group's offsets.
type OffsetQuery struct {
	Group string
	// Member is nil for a client that is no member, or does not say so.
	Member *Member
	// Partitions are those that are asked for, unless All is set.
	Partitions []Partition
	All        bool
	// OnlyStable refuses the offsets that an open transaction may change.
	OnlyStable bool
}

// Producer is a transactional producer.
type Producer struct {
	TransactionalID string
	ID              int64
	Epoch           int16
	// Bumps is set for the second version of the protocol, in which each transaction has an epoch of its own, and a
	// partition is added by writing to it.
	Bumps bool
}

// Marker ends a transaction in a partition.
type Marker struct {
	ProducerID       int64
	ProducerEpoch    int16
	CoordinatorEpoch int32
	Commit           bool
	// Bumped says that the epoch is one above the transaction's.
	Bumped bool
}

// Transaction is how a transactional id stands.
type Transaction struct {
	Producer
	State   kmsg.TransactionState
	Timeout time.Duration
	// BeganMs is when its latest transaction began, or -1.
	BeganMs    int64
	Partitions []Partition
}
