// Package node assembles a process: a controller, a broker, a worker, or several. It is the only package that
// knows all the parts, and the order in which they start and stop.
package node

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/datadir"
	"github.com/balsa/balsa/internal/forward"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/reconfig"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/internal/vfs"
	"github.com/balsa/balsa/internal/wiring/brokerwiring"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/publisher"
	"github.com/balsa/balsa/raftlog"
)

// Options sets up a node. Only Config and Logger are needed.
type Options struct {
	Config *config.Node
	// Logger's own level does not count: the node's settings decide what is logged.
	Logger *slog.Logger
	// Network replaces the node's sockets.
	Network transport.Network
	// Disk replaces the file system under a broker's logs.
	Disk vfs.FS
	// Handlers count as built in, so that balsa.protocols may name them.
	Handlers []protocol.Definition
	// Publishers are installed after the node's own.
	Publishers []loader.MetadataPublisher
}

// Node is one start of a node. Its owner calls Open and, if that succeeds, Run and Close, once each.
// The other methods are safe to call at any time, from any goroutine.
type Node struct {
	options  Options
	config   *config.Node
	settings *reconfig.Settings
	logger   *slog.Logger
	metrics  *prometheus.Registry
	cache    *publisher.MetadataCache

	stop  func()
	asked <-chan struct{} // closed by stop
	// phase says what the node is waiting for. It is "" while the node serves.
	phase         notify.Value[string]
	ready         chan struct{}
	loginWarnings notify.Warnings

	// Set by Open.
	dirs      *datadir.Set
	transport *transport.Transport
	listeners []*transport.Listener // those of config.Listeners
	http      *transport.Listener   // may be nil
	console   *transport.Listener   // may be nil
	traffic   trafficMeter
	loader    *loader.MetadataLoader
	forwarder *forward.Client
	frontend  brokerwiring.Frontend
	broker    brokerwiring.Broker // nil on a node that is only a controller
	desk      courierDesk         // only with a broker
	proxies   proxyDesk
	worker    *workerRole // nil on a node that is no worker
	// A node has one of these two.
	controller *controllerRole
	follower   logFollower

	// Set by Run.
	group      *errgroup.Group
	life       context.Context // of the group
	registered bool            // the broker is
}

// New returns a node that has touched nothing yet.
func New(options Options) *Node {
	asked := make(chan struct{})
	settings := reconfig.New(options.Config, options.Logger.With("node", options.Config.ID))
	n := &Node{
		settings: settings,
		options:  options,
		config:   options.Config,
		logger:   settings.Logger(),
		metrics:  prometheus.NewRegistry(),
		cache:    publisher.NewMetadataCache(),
		stop:     sync.OnceFunc(func() { close(asked) }),
		asked:    asked,
		ready:    make(chan struct{}),
	}
	n.phase.Set("starting")
	return n
}

// Serve is Open, Run and Close.
func (n *Node) Serve(ctx context.Context) error {
	if err := n.Open(); err != nil {
		return err
	}
	return errors.Join(n.Run(ctx), n.Close())
}

// Stop makes Run hand over whatever the node leads, and return. It does not wait.
func (n *Node) Stop() { n.stop() }

// Ready is closed when the node first serves clients.
func (n *Node) Ready() <-chan struct{} { return n.ready }

// Image returns the node's published image, which is empty until it has caught up.
func (n *Node) Image() *image.MetadataImage { return n.cache.Image() }

// HasPublished reports whether every publisher has had an image. Image shows it earlier, since the cache is the first.
func (n *Node) HasPublished(img *image.MetadataImage) bool {
	if n.Image().Provenance().Position == (raftlog.Position{}) { // there may be no loader yet
		return false
	}
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_, err := n.loader.AwaitPublished(ended, img.Provenance().Position)
	return err == nil
}

// HasReached reports whether this node has reached a broker, without which it would notice that
// broker's death only by timeout. Call it only once Image has shown something.
func (n *Node) HasReached(b image.Broker) bool {
	return n.transport.HasReached(forward.BrokerPeer(b).Address, b.Incarnation)
}

// Metrics returns the node's metrics.
func (n *Node) Metrics() *prometheus.Registry { return n.metrics }
