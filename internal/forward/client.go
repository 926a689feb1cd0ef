// Package forward gets requests from any node to the active controller.
//
// Errors are of type *[nodepb.Error], and so carry Kafka's code.
package forward

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

const (
	// attemptTimeout bounds one try of a request that may be repeated.
	attemptTimeout = 5 * time.Second
	// grace is how long calls to a controller may still be answered after its successor is known.
	grace = 250 * time.Millisecond
)

// Config sets up a client.
type Config struct {
	Transport *transport.Transport
	// Controllers returns the controllers that the node knows of. It is never empty.
	Controllers func() []transport.Peer
	// Local is the controller in this process, or nil.
	Local func(context.Context, *nodepb.SubmitRequest) *nodepb.SubmitResponse
}

// Client is a node's way to the active controller. Install it as a publisher, after the cache: that
// is how it learns of a new controller at once, and what became of a request whose reply was lost.
// It is safe for concurrent use.
type Client struct {
	config    Config
	reign     notify.Value[reign]
	published notify.Value[image.MetadataProvenance]

	mu      sync.Mutex // also held to change reign
	conns   map[string]*transport.RPCClient
	pending map[metadatapb.UUID]*fate
}

// reign is the newest leader heard of.
type reign struct {
	raftlog.Leader
	// over ends soon after a later leader is heard of, and with it the calls that were begun before.
	// They may be waiting on a host that has frozen.
	over context.Context
	end  context.CancelFunc
}

func newReign(leader raftlog.Leader) reign {
	over, end := context.WithCancel(context.Background())
	return reign{leader, over, end}
}

// New returns a client that has dialled nobody. Close it.
func New(config Config) *Client {
	c := &Client{config: config, conns: map[string]*transport.RPCClient{}, pending: map[metadatapb.UUID]*fate{}}
	c.reign.Set(newReign(raftlog.Leader{ID: raftlog.NoLeader}))
	return c
}

// Close drops the connections. No call may be in hand.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		conn.Close()
	}
	clear(c.conns)
}

// OnControllerChange implements loader.LeaderObserver.
func (c *Client) OnControllerChange(leader raftlog.Leader) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last := c.reign.Get(); leader.ID != raftlog.NoLeader && leader.Epoch > last.Epoch {
		time.AfterFunc(grace, last.end)
		c.reign.Set(newReign(leader))
	}
}

// retryError marks the failure of a try that may be followed by another.
type retryError struct{ error }

func (e retryError) Unwrap() error { return e.error }

// retry calls try until it returns something other than retryError, or ctx ends. It alternates between
// the leader and the other controllers, which may know a newer one.
func (c *Client) retry(ctx context.Context, try func(ctx context.Context, to transport.Peer, during reign) error) error {
	pause := notify.NewPace(100 * time.Millisecond)
	tried, turn := int64(-1), 0
	for {
		current, changed := c.reign.Watch()
		peers := c.config.Controllers()
		peer, known := transport.FindPeer(peers, current.ID)
		if !known || tried == current.Epoch {
			peer, tried = peers[turn%len(peers)], -1
			turn++
		} else {
			tried = current.Epoch
		}
		err := try(ctx, peer, current)
		if _, again := errors.AsType[retryError](err); !again {
			return err
		}
		if pause.Sleep(ctx, changed) != nil {
			return nodepb.Errorf(kerr.RequestTimedOut.Code,
				"no active controller took the request in time; is a majority of the controllers up? The last try: %v", err)
		}
	}
}

// bound limits a call to a reign.
func (r reign) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(r.over, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// connect returns the connection to a controller, which all calls share.
func (c *Client) connect(ctx context.Context, peer transport.Peer) (*transport.RPCClient, error) {
	c.mu.Lock()
	conn := c.conns[peer.Address]
	c.mu.Unlock()
	if conn != nil && !conn.Broken() {
		return conn, nil
	}
	fresh, err := c.config.Transport.DialRPC(ctx, peer)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if conn = c.conns[peer.Address]; conn != nil && !conn.Broken() { // another caller was quicker
		fresh.Close()
		return conn, nil
	}
	for address, old := range c.conns { // a controller that has left is never dialled again
		if old.Broken() {
			old.Close()
			delete(c.conns, address)
		}
	}
	c.conns[peer.Address] = fresh
	return fresh, nil
}

// DescribeQuorum asks the active controller how far each node has got.
func (c *Client) DescribeQuorum(ctx context.Context) (quorum *nodepb.DescribeQuorumResponse, err error) {
	err = c.retry(ctx, func(ctx context.Context, to transport.Peer, during reign) error {
		ctx, cancel := during.bound(ctx)
		defer cancel()
		conn, err := c.connect(ctx, to)
		if err != nil {
			return retryError{err}
		}
		if quorum, err = nodepb.NewLogServiceClient(conn).DescribeQuorum(ctx, &nodepb.DescribeQuorumRequest{}); err != nil {
			return retryError{callError(to, err)}
		}
		return nil
	})
	return quorum, err
}

func callError(to transport.Peer, err error) error {
	return fmt.Errorf("controller %s: %s", to, status.Convert(err).Message())
}
