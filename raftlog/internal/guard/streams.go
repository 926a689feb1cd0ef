package guard

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
)

// streams is the library's [raft.StreamLayer], on top of the node's transport.
type streams struct {
	*transport.Queue
	node     *transport.Transport
	locate   func(transport.Peer) transport.Peer
	patience time.Duration // with a silent caller

	mu  sync.Mutex
	ctx context.Context // of the Raft instance; its end closes every connection dialled for it
	// dialled has the addresses that the library may keep connections to.
	dialled map[raft.ServerAddress]bool
}

// keepOnly forgets the addresses of all but these members, and reports whether there were any.
func (s *streams) keepOnly(members []raft.Server) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.dialled)
	maps.DeleteFunc(s.dialled, func(address raft.ServerAddress, _ bool) bool {
		return !slices.ContainsFunc(members, func(member raft.Server) bool { return member.Address == address })
	})
	return len(s.dialled) < before
}

func (s *streams) context() context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ctx
}

func (s *streams) bind(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ctx = ctx
}

// dialError marks a call that failed before it was sent.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

func (s *streams) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	ctx := s.context()
	conn, err := s.node.Dial(ctx, s.locate(PeerAt(address)), nodepb.Channel_CHANNEL_RAFT)
	if err != nil {
		return nil, dialError{err}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dialled[address] = true
	return boundConn{conn, context.AfterFunc(ctx, func() { _ = conn.Close() })}, nil
}

type boundConn struct {
	net.Conn
	unbind func() bool
}

func (c boundConn) Close() error {
	c.unbind()
	return c.Conn.Close()
}

// impatientConn gives up on a silent caller. Raft's main loop reads a snapshot straight from the
// connection, so a leader that froze while sending one would keep the member from ever voting. An
// idle connection is closed too, and its owner dials again.
type impatientConn struct {
	net.Conn
	patience time.Duration
}

func (c impatientConn) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(c.patience))
	n, err := c.Conn.Read(p)
	if err != nil {
		_ = c.Close() // or the library would wait once more, to drain it
	}
	return n, err
}
