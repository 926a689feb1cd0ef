package protocol

import (
	"context"
	"iter"

	"github.com/balsa/balsa/internal/sealed"
)

// Anonymous is the principal of a client that has not authenticated.
const Anonymous = "User:ANONYMOUS"

// Caller is the client for which a handler acts.
type Caller struct {
	// Principal is who the client is, such as "User:alice", or [Anonymous].
	Principal string
	// Delegated says that it has logged in with a delegation token, which the principal owns.
	Delegated bool
	// Address is the client's HOST:PORT.
	Address string
	// ClientID is what the client calls itself.
	ClientID string
	// Listener is the listener that the client came in on.
	Listener string
}

// BrokerService is what a broker offers its handlers. It deals in contexts and plain values, and
// is safe for concurrent use. It holds each caller to the cluster's ACLs and byte quotas, and trusts the handler to say who that is.
//
// It gains methods as the broker does. So a test double must embed the interface.
type BrokerService interface {
	sealed.Interface

	// Authenticate returns the caller with the principal of one of the cluster's users, if that is the password. It takes
	// some milliseconds, and a failure 100 more.
	Authenticate(ctx context.Context, caller Caller, user, password string) (Caller, error)
	// Metadata describes the cluster and the named topics, or all topics if none is named. Unknown
	// topics are left out, and so are those that the caller may not describe.
	Metadata(ctx context.Context, caller Caller, topics ...string) (Metadata, error)
	// LeaderEvents yields the leader of every partition that the caller may describe, and then each change, until ctx
	// ends. A slow reader misses the states in between, never the newest.
	LeaderEvents(ctx context.Context, caller Caller) iter.Seq[LeaderEvent]

	// Produce stores records, wherever their partitions are led: each once, on every in-sync replica, and in this order within a partition.
	// It takes up to 10,000 with 32 MiB, and gives up after 30 s. A request that is refused as a whole has no receipts. Otherwise each
	// record has one, and the error is the first of theirs.
	Produce(ctx context.Context, caller Caller, topic string, records ...Record) ([]Receipt, error)
	// Offsets returns, for each partition, the offset of the first record with this timestamp or a later one, or else the end.
	// The timestamp is in milliseconds since 1970, or is [Earliest] or [Latest].
	Offsets(ctx context.Context, caller Caller, topic string, timestamp int64) ([]int64, error)
	// Fetch checks a request, and returns its messages, which hold nothing until they are ranged over. They come in order for
	// each partition, as they are committed, through changes of leader, until ctx ends. An error is the last, unless it is [ErrRecordsLost].
	Fetch(ctx context.Context, caller Caller, request FetchRequest) (iter.Seq2[Message, error], error)
}

// Metadata is the cluster as one broker sees it.
type Metadata struct {
	ClusterID string
	// Brokers are those that are not fenced, by id.
	Brokers []Broker
	Topics  []Topic
}

// Broker is a broker that can serve clients.
type Broker struct {
	ID   int32
	Rack string
	// Address is its HOST:PORT on the caller's listener, or "" if it has no listener of that name.
	Address string
	// Protocols maps the name of each of its handlers to what that advertises.
	Protocols map[string]string
}

// Topic is a topic with its partitions, in order.
type Topic struct {
	Name       string
	ID         [16]byte
	Partitions []Partition
}

// Partition says where a partition is.
type Partition struct {
	// Leader is a broker id, or -1.
	Leader      int32
	LeaderEpoch int32
	Replicas    []int32
	ISR         []int32
}

// LeaderEvent says that a partition has a new leader epoch, or has been deleted or hidden from the caller.
type LeaderEvent struct {
	Topic     string
	TopicID   [16]byte
	Partition int32
	// Leader is a broker id, or -1.
	Leader      int32
	LeaderEpoch int32
	Deleted     bool
}
