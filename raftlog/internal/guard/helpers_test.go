package guard

import (
	"context"
	"io"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/balsa/balsa/internal/freeport"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
)

const deadline = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// member is a guarded transport at a loopback port, and perhaps a Raft instance behind it.
type member struct {
	*Transport
	t         *testing.T
	peer      transport.Peer
	store     gatedStore
	snapshots raft.SnapshotStore
	stop      context.CancelFunc // of the instance
	ctx       context.Context
	workers   sync.WaitGroup
	pumped    chan struct{}
}

// gatedStore stalls appends for as long as the test holds the gate.
type gatedStore struct {
	*raft.InmemStore
	gate    *sync.Mutex
	arrived chan struct{}
}

func (s gatedStore) StoreLogs(entries []*raft.Log) error {
	select {
	case s.arrived <- struct{}{}:
	default:
	}
	s.gate.Lock()
	defer s.gate.Unlock()
	return s.InmemStore.StoreLogs(entries)
}

func newMember(t *testing.T, id int32) *member {
	port, err := freeport.Reserve()
	require.NoError(t, err)
	t.Cleanup(port.Release)
	peer := transport.Peer{ID: id, Directory: metadatapb.NewUUID(), Address: port.Address()}
	m := &member{t: t, peer: peer, pumped: make(chan struct{})}
	m.snapshots = raft.NewInmemSnapshotStore()
	m.store = gatedStore{raft.NewInmemStore(), new(sync.Mutex), make(chan struct{}, 1)}
	node := transport.New(transport.Network{}, id, transport.Cluster{})
	node.Identify(transport.Cluster{History: metadatapb.UUID{1}, Generation: 1}, m.peer.Directory)
	m.Transport = New(node, m.peer, func(p transport.Peer) transport.Peer { return p }, func() *raft.SnapshotMeta { return nil }, hclog.NewNullLogger())
	node.Handle(nodepb.Channel_CHANNEL_RAFT, m.Serve)
	m.ctx, m.stop = context.WithCancel(t.Context())
	m.Bind(m.ctx)
	t.Cleanup(m.workers.Wait)
	t.Cleanup(m.Stop)
	return m
}

func (m *member) listen() *member {
	listener, err := m.streams.node.Listen("TEST", m.peer.Address)
	require.NoError(m.t, err)
	unused := func(context.Context, net.Conn) {}
	routes := transport.Routes{Nodes: true, GRPC: unused, Other: unused}
	m.workers.Go(func() { listener.Serve(m.t.Context(), routes, slog.New(slog.DiscardHandler)) })
	return m
}

// run starts Raft, which never times out, with the given first configuration if any.
func (m *member) run(servers ...raft.Server) *raft.Raft {
	config := raft.DefaultConfig()
	config.LocalID, config.LogOutput, config.HeartbeatTimeout, config.ElectionTimeout = m.self.ID, io.Discard, time.Hour, time.Hour
	config.NoSnapshotRestoreOnStart = true
	if len(servers) > 0 {
		require.NoError(m.t, raft.BootstrapCluster(config, m.store, m.store, m.snapshots, m, raft.Configuration{Servers: servers}))
	}
	r, err := raft.NewRaft(config, new(raft.MockFSM), m.store, m.store, m.snapshots, m.Transport)
	require.NoError(m.t, err)
	m.workers.Go(func() {
		defer close(m.pumped)
		m.Pump(m.ctx, r)
		assert.NoError(m.t, r.Shutdown().Error())
	})
	await(m.t, func() bool { return m.raft.Load() != nil })
	return r
}

func (m *member) send(to raft.Server, request raft.AppendEntriesRequest) (response raft.AppendEntriesResponse, err error) {
	request.RPCHeader = m.header()
	err = m.AppendEntries(to.ID, to.Address, &request, &response)
	return response, err
}

func (m *member) mustSend(to *member, request raft.AppendEntriesRequest) {
	response, err := m.send(to.self, request)
	assert.NoError(m.t, err)
	assert.True(m.t, response.Success)
}

func await(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, deadline, time.Millisecond)
}

func entries(first, last uint64, size int) (logs []*raft.Log) {
	for index := first; index <= last; index++ {
		logs = append(logs, &raft.Log{Index: index, Term: 2, Data: make([]byte, size)})
	}
	return logs
}
