// Package logwiring says what a node gives to package raftlog. Since the types are here, no other module can make a member
// or a follower, and both may change between releases.
package logwiring

import (
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/balsa/balsa/internal/transport"
)

// MaxBatchBytes bounds an encoded batch.
const MaxBatchBytes = 4 << 20

// Config sets up a member or a follower. Only Metrics may be left out.
type Config struct {
	// Dir is the node's metadata folder.
	Dir string
	// Transport knows the node's id, and the cluster that its directories belong to.
	Transport *transport.Transport
	// Controllers is the quorum as it was configured. Once that is founded, it only says where to ask first.
	Controllers []transport.Peer

	// ElectionTimeout is how long a leader may be silent before it is given up.
	ElectionTimeout time.Duration
	// A snapshot is taken after SnapshotBytes of batches, or after SnapshotInterval if there were
	// any. An interval of zero is never.
	SnapshotBytes    int64
	SnapshotInterval time.Duration
	// The journal keeps history up to this size and age. A negative limit is none.
	RetentionBytes int64
	RetentionTime  time.Duration
	// RefillTimeout is how long a node with damaged files waits for a quorum to refill them from.
	RefillTimeout time.Duration

	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Refounding is the quorum of a new generation.
type Refounding struct {
	Cluster transport.Cluster
	// Founder is the only voter. Each of Others gets its vote once it answers without a store, and has caught up.
	Founder transport.Peer
	Others  []transport.Peer
}
