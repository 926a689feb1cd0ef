package protocol

import (
	"context"
	"iter"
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
// is safe for concurrent use. It holds each caller to the cluster's ACLs, and trusts the handler to say who that is.
//
// It gains methods as the broker does. A test double should embed the interface.
type BrokerService interface {
	// Metadata describes the cluster and the named topics, or all topics if none is named. Unknown
	// topics are left out, and so are those that the caller may not describe.
	Metadata(ctx context.Context, caller Caller, topics ...string) (Metadata, error)
	// LeaderEvents yields the leader of every partition that the caller may describe, and then each change, until ctx
	// ends. A slow reader misses the states in between, never the newest.
	LeaderEvents(ctx context.Context, caller Caller) iter.Seq[LeaderEvent]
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
