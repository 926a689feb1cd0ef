// Package transport connects nodes to each other, and sorts the connections that a node accepts.
//
// A node needs no port beyond its Kafka listeners. [Listener] tells Kafka clients, gRPC clients
// and other nodes apart by their first bytes. A connection between nodes begins with a hello, in
// which each side says who it is, and the dialler says whom it wants; it then carries one channel.
package transport

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/socket"
	"github.com/balsa/balsa/internal/vfs"
	"github.com/balsa/balsa/proto/metadatapb"
)

const (
	// helloTimeout bounds a dial together with its hello.
	helloTimeout = 2 * time.Second
	// firstConnectTimeout is when a connect is begun afresh, once.
	firstConnectTimeout = 30 * time.Millisecond
)

// Network is the seam through which a node opens sockets. A nil function is the real network,
// where a name is resolved afresh on each dial.
type Network struct {
	Dial   func(ctx context.Context, address string) (net.Conn, error)
	Listen func(address string) (net.Listener, error)
}

// Cluster says which cluster, and which life of it, a node or a directory belongs to.
type Cluster struct {
	// History is drawn at the founding. It is zero for a node that belongs to no cluster yet.
	History metadatapb.UUID `json:"history_id"`
	// Generation begins at 1, and is raised by disaster recovery.
	Generation uint32 `json:"generation"`
	// Recovery is drawn by the recovery that began the generation, and is zero in the first. Two recoveries that
	// know nothing of each other may choose the same generation.
	Recovery metadatapb.UUID `json:"recovery_id,omitzero"`
	// ID is the configurable cluster id, which many deployments share.
	ID string `json:"cluster_id"`
}

// ClusterOf reads the cluster from a node's identity.
func ClusterOf(node *nodepb.Identity) Cluster {
	return Cluster{
		History: metadatapb.UUIDFrom(node.GetHistoryId()), Generation: node.GetGeneration(),
		Recovery: metadatapb.UUIDFrom(node.GetRecoveryId()), ID: node.GetClusterId(),
	}
}

// Founded reports whether this is a cluster at all.
func (c Cluster) Founded() bool { return !c.History.IsZero() }

func (c Cluster) String() string {
	if !c.Founded() {
		return "no cluster yet"
	}
	if !c.Recovery.IsZero() {
		return fmt.Sprintf("cluster %q (history %s, generation %d, recovery %s)", c.ID, c.History, c.Generation, c.Recovery)
	}
	return fmt.Sprintf("cluster %q (history %s, generation %d)", c.ID, c.History, c.Generation)
}

// AnyID is the id of a [Peer] of which only the address is known.
const AnyID int32 = -1

// Peer is a node to dial.
type Peer struct {
	// ID is the node id that must answer, or [AnyID].
	ID int32
	// Directory, unless zero, is the directory id that must answer.
	Directory metadatapb.UUID
	Address   string
}

func (p Peer) String() string {
	if p.ID == AnyID {
		return p.Address
	}
	return fmt.Sprintf("%d@%s", p.ID, p.Address)
}

// FindPeer finds a peer by its id. Nothing is found under a negative one.
func FindPeer(peers []Peer, id int32) (Peer, bool) {
	i := slices.IndexFunc(peers, func(p Peer) bool { return p.ID == id })
	if id < 0 || i < 0 {
		return Peer{}, false
	}
	return peers[i], true
}

// RefusedError says that a node answered the hello, and turned the connection down.
type RefusedError struct {
	By     *nodepb.Identity
	Reason string
	// Unidentified says that this node has not been accepted as one.
	Unidentified bool
}

func (e *RefusedError) Error() string {
	return fmt.Sprintf("node %d refused the connection: %s", e.By.GetNodeId(), e.Reason)
}

// Conn is a connection between two nodes, after the hello.
type Conn struct {
	net.Conn
	// Node is the other end.
	Node *nodepb.Identity
}

// Handler serves one accepted connection, which is closed when it returns.
type Handler func(ctx context.Context, conn Conn)

// Transport is one node's end of all its connections to others. It is safe for concurrent use.
type Transport struct {
	// sockets counts the connections of all listeners. Each may have nodeSockets more for other nodes.
	sockets     *Limit
	nodeSockets int
	network     Network
	nodeID      int32
	incarnation metadatapb.UUID
	successor   notify.Value[Successor]
	// These are set before the first dial.
	toControllers, toBrokers Credentials

	mu        sync.Mutex
	cluster   Cluster
	directory metadatapb.UUID
	handlers  map[nodepb.Channel]Handler
	contacts  map[string]*contact
	view      func() *nodepb.QuorumView
}

// New returns the transport of a process that has just started, with a new incarnation id. The
// cluster is the one that the node's directories belong to; if none, it has at most an ID.
func New(network Network, nodeID int32, cluster Cluster) *Transport {
	if network.Dial == nil {
		network.Dial = socket.Dial
	}
	if network.Listen == nil {
		network.Listen = socket.Listen
	}
	t := &Transport{
		sockets:     new(Limit),
		network:     network,
		nodeID:      nodeID,
		incarnation: metadatapb.NewUUID(),
		cluster:     cluster,
		contacts:    map[string]*contact{},
		handlers:    map[nodepb.Channel]Handler{nodepb.Channel_CHANNEL_WATCH: holdOpen},
	}
	t.ShareFiles(vfs.ShareFiles(false))
	return t
}

// ShareFiles sets how many connections the listeners may have. Call it before any of them serves.
func (t *Transport) ShareFiles(shares vfs.Shares) {
	t.sockets.Set(shares.Connections)
	t.nodeSockets = shares.Nodes
}

// ReserveSocket counts one more socket against the connections' share of open files, if there is room, until it is freed.
func (t *Transport) ReserveSocket() (free func(), reserved bool) {
	limits := []*Limit{t.sockets}
	return func() { release(limits) }, acquire(limits)
}

// NodeID returns this node's id.
func (t *Transport) NodeID() int32 { return t.nodeID }

// Incarnation returns the id of this start of the node.
func (t *Transport) Incarnation() metadatapb.UUID { return t.incarnation }

// Cluster returns the cluster that this node belongs to.
func (t *Transport) Cluster() Cluster {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.cluster
}

// Directory returns the directory id that this node answers under.
func (t *Transport) Directory() metadatapb.UUID {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.directory
}

// Identify sets what the node says of itself from now on.
func (t *Transport) Identify(cluster Cluster, directory metadatapb.UUID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cluster, t.directory = cluster, directory
}

// Handle serves a channel from now on. Until then it is refused.
func (t *Transport) Handle(channel nodepb.Channel, handler Handler) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.handlers[channel] = handler
}

// ShowQuorum makes the node answer probes as a controller.
func (t *Transport) ShowQuorum(view func() *nodepb.QuorumView) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.view = view
}

// IsSelf reports whether an identity is this very process.
func (t *Transport) IsSelf(node *nodepb.Identity) bool {
	return metadatapb.UUIDFrom(node.GetIncarnation()) == t.incarnation
}

func (t *Transport) identity() *nodepb.Identity {
	t.mu.Lock()
	defer t.mu.Unlock()
	return &nodepb.Identity{
		NodeId:      t.nodeID,
		Incarnation: t.incarnation.Bytes(),
		HistoryId:   t.cluster.History.Bytes(),
		Generation:  t.cluster.Generation,
		RecoveryId:  t.cluster.Recovery.Bytes(),
		ClusterId:   t.cluster.ID,
		DirectoryId: t.directory.Bytes(),
	}
}
