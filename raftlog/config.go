package raftlog

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/balsa/balsa/internal/transport"
)

// Config sets up a [Member] or a [Follower]. Only Metrics may be left out.
type Config struct {
	// Dir is the node's metadata folder.
	Dir string
	// Transport knows the node's id, and the cluster that its directories belong to.
	Transport *transport.Transport
	// Controllers is the quorum as it was configured. Once that is founded, it only says where to ask first.
	Controllers  []transport.Peer
	StateMachine StateMachine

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

func journalDir(dir string) string { return filepath.Join(dir, "journal") }
func storeDir(dir string) string   { return filepath.Join(dir, "raft") }

// failure returns the error that ended a context, unless its parent did.
func failure(ctx, parent context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, context.Cause(parent)) {
		return cause
	}
	return nil
}
