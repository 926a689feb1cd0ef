package node

import (
	"context"

	"google.golang.org/grpc"

	"github.com/balsa/balsa/internal/datadir"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/internal/wiring/controllerwiring"
	"github.com/balsa/balsa/internal/wiring/logwiring"
	"github.com/balsa/balsa/proto/apipb"
	"github.com/balsa/balsa/raftlog"
)

// logFollower is a node's copy of the log. Its owner calls Join, and then Run.
type logFollower interface {
	Join(ctx context.Context) error
	Run(ctx context.Context) error
	Controllers() []transport.Peer
	Tail(ctx context.Context, after raftlog.Position, feed raftlog.Feed, stand func(*apipb.Standing) error) error
}

// logMember is a controller's copy of the log, and its part in the quorum. It must be closed.
type logMember interface {
	logFollower
	controllerwiring.Log
	Register(server grpc.ServiceRegistrar)
	WatchLeader() (raftlog.Leader, <-chan struct{})
	AwaitVote(ctx context.Context) error
	HandOver(ctx context.Context) error
	Close() error
}

func (n *Node) log() logFollower {
	if n.controller != nil {
		return n.controller.member
	}
	return n.follower
}

func (n *Node) logConfig() logwiring.Config {
	var controllers []transport.Peer
	for _, voter := range n.config.Quorum {
		controllers = append(controllers, transport.Peer{ID: voter.ID, Address: voter.Address})
	}
	return logwiring.Config{
		Dir:              datadir.MetadataFolder(n.config.MetadataDir),
		Transport:        n.transport,
		Controllers:      controllers,
		ElectionTimeout:  n.config.ElectionTimeout,
		SnapshotBytes:    n.config.SnapshotBytes,
		SnapshotInterval: n.config.SnapshotInterval,
		RetentionBytes:   n.config.RetentionBytes,
		RetentionTime:    n.config.RetentionTime,
		RefillTimeout:    n.config.RefillTimeout,
		Logger:           n.logger,
		Metrics:          n.metrics,
	}
}
