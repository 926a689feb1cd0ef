// Package guard is Raft's transport: the library's own, wrapped so as to keep it from its known
// faults. Each guard is explained where it is made.
package guard

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/transport"
)

const (
	callTimeout = 10 * time.Second
	poolSize    = 3
	// inboxSize bounds the calls that wait for Raft's main loop.
	inboxSize = 64
)

// Transport implements [raft.Transport] and [raft.WithPreVote]. It outlives restarts of Raft.
type Transport struct {
	// Stranger rings when a member's address answers as another directory of the same node.
	Stranger notify.Bell
	// Advanced rings when a member turns out to hold more of the log.
	Advanced notify.Bell
	// HeartbeatInterval, if set before Raft starts, holds heartbeats to members that answer back to this
	// beat. The library sends each member five to ten in an election timeout, at random moments.
	HeartbeatInterval time.Duration

	self     raft.Server
	inner    *raft.NetworkTransport
	streams  *streams
	snapshot func() *raft.SnapshotMeta
	inbox    chan raft.RPC
	closed   chan struct{}
	raft     atomic.Pointer[raft.Raft] // nil unless Pump runs
	// refusedIn is the last term in which this member asked for a vote and did not get it.
	refusedIn atomic.Uint64

	mu       sync.Mutex
	progress map[raft.ServerID]Progress
}

var (
	_ raft.Transport   = (*Transport)(nil)
	_ raft.WithPreVote = (*Transport)(nil)
)

// New returns the transport of the member self. Locate says where to dial a member that is recorded at
// some address, and snapshot describes the newest snapshot. Call Stop when done.
func New(node *transport.Transport, self transport.Peer, locate func(transport.Peer) transport.Peer,
	snapshot func() *raft.SnapshotMeta, logger hclog.Logger,
) *Transport {
	t := &Transport{
		Stranger: notify.NewBell(),
		Advanced: notify.NewBell(),
		self:     Server(self),
		snapshot: snapshot,
		inbox:    make(chan raft.RPC, inboxSize),
		closed:   make(chan struct{}),
		progress: map[raft.ServerID]Progress{},
	}
	t.streams = &streams{
		Queue: transport.NewQueue(string(t.self.Address)), node: node, locate: locate, patience: callTimeout, dialled: map[raft.ServerAddress]bool{},
	}
	t.inner = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: t.streams, Logger: logger, MaxPool: poolSize, Timeout: callTimeout, MsgpackUseNewTimeFormat: true,
	})
	t.inner.SetHeartbeatHandler(t.heartbeat)
	return t
}

// Locate says whom a member's address stands for, and where this node dials it.
func (t *Transport) Locate(address raft.ServerAddress) transport.Peer {
	return t.streams.locate(PeerAt(address))
}

// Serve is the [transport.Handler] of the Raft channel.
func (t *Transport) Serve(ctx context.Context, conn transport.Conn) {
	t.streams.Serve(ctx, impatientConn{conn, t.streams.patience})
}

// Bind ties outgoing calls to the life of the Raft instance that is about to start: they fail as
// soon as ctx ends, so that its shutdown does not wait for them.
func (t *Transport) Bind(ctx context.Context) {
	t.inner.CloseStreams()
	t.streams.bind(ctx)
}

// Reconfigured drops the idle connections if any may lead to a former member. The library would keep those for ever, with
// their buffers.
func (t *Transport) Reconfigured(members []raft.Server) {
	if t.streams.keepOnly(members) {
		t.inner.CloseStreams()
	}
}

// Stop closes the transport. It is not called Close, or Raft would call it at each shutdown.
func (t *Transport) Stop() {
	close(t.closed)
	_ = t.inner.Close() // never fails
}

// Consumer implements [raft.Transport].
func (t *Transport) Consumer() <-chan raft.RPC { return t.inbox }

// LocalAddr implements [raft.Transport].
func (t *Transport) LocalAddr() raft.ServerAddress { return t.self.Address }

// EncodePeer implements [raft.Transport].
func (*Transport) EncodePeer(_ raft.ServerID, address raft.ServerAddress) []byte {
	return []byte(address)
}

// DecodePeer implements [raft.Transport].
func (*Transport) DecodePeer(encoded []byte) raft.ServerAddress { return raft.ServerAddress(encoded) }

// SetHeartbeatHandler implements [raft.Transport] by ignoring the handler. The library's runs on
// the connection's goroutine, and can change the term in the middle of an append, after which
// replicas may commit different entries.
func (*Transport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline implements [raft.Transport]. With one batch in flight there is nothing to
// gain from a pipeline, and the library's drains a backlog only at the pace of a timer.
func (*Transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}
