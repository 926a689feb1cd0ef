// Package controllerwiring says what a node gives to package controller, and what it gets back. Since the types are here, no other
// module can call what that package exports, and all of it may change between releases.
package controllerwiring

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/wiring/logwiring"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// Controller is one node's controller, active or standing by. It must be installed as a publisher.
type Controller interface {
	loader.MetadataPublisher
	Run(ctx context.Context)
	Submit(ctx context.Context, request *nodepb.SubmitRequest) *nodepb.SubmitResponse
}

// Config sets up a [Controller].
type Config struct {
	NodeID int32
	// ClusterID is written to the log if that is still empty.
	ClusterID string
	// InitialUsers are written with it.
	InitialUsers []image.SCRAMCredential

	Log Log
	// Image returns the image of the last batch that this node has applied.
	Image   func() *image.MetadataImage
	Watcher Watcher

	// SessionTimeout is how long a broker may stay silent before it is fenced.
	SessionTimeout time.Duration
	// Partitions and ReplicationFactor are for topics that do not state theirs. Zero means one
	// partition, and as many replicas as there are registered brokers, up to three.
	Partitions, ReplicationFactor int32
	// UncleanElection applies where neither the topic nor the cluster sets
	// unclean.leader.election.enable.
	UncleanElection bool
	// KeepTopics refuses to delete topics.
	KeepTopics bool
	// BalanceInterval is how often partitions are given back to their preferred leaders. Zero is never.
	BalanceInterval time.Duration
	// A delegation token lasts for TokenPeriod, and with renewals for TokenLifetime. Those that have expired are removed
	// every TokenCheckInterval, unless that is zero.
	TokenPeriod, TokenLifetime, TokenCheckInterval time.Duration
	// MutationSpan is how long a client can save up its quota of partition mutations.
	MutationSpan time.Duration

	Logger *slog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Log is the controller's view of the quorum.
type Log interface {
	// Lead waits until this node leads. It fails only when ctx ends.
	Lead(ctx context.Context) (logwiring.Term, error)
	// Leader says who leads now, as far as this node knows.
	Leader() raftlog.Leader
	// Voters returns the ids of the controllers that vote.
	Voters() []int32
	// Members returns all controllers in the quorum, or none if they are not known.
	Members() []*nodepb.Member
	// ChangeQuorum takes the next step of a change of the members.
	ChangeQuorum(ctx context.Context, request *nodepb.ChangeQuorumRequest) *nodepb.Error
}

// Watcher finds out that a broker's process is gone sooner than a session timeout would.
type Watcher interface {
	// AwaitGone blocks until the process behind this registration is known to be gone, and says
	// how in a few words, such as "connection refused". It fails only when ctx ends.
	AwaitGone(ctx context.Context, broker image.Broker) (reason string, err error)
	// Incarnation dials the registration's address once, and says which incarnation of that broker
	// answers there. It is zero if none does.
	Incarnation(ctx context.Context, broker image.Broker) metadatapb.UUID
}
