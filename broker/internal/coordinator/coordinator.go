// Package coordinator holds a broker's group, transaction and session coordinators. Each answers for the partitions of its
// internal topic that the broker leads, and is told which those are by [publisher.NewCoordinator].
//
// The rules are in three state machines without I/O, packages group, txn and session. This package drives them: it loads one for
// each partition (shards.go), appends what it writes and holds answers back until that is committed (shard.go), and
// talks to other brokers (peers.go, server.go). It also reports the groups' lag (lag.go).
package coordinator

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/forward"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/topicname"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/publisher"
)

// waitFunc returns when something is committed.
type waitFunc = func(context.Context) error

// Replicas is what the coordinators need of the replica manager, where the methods are described.
type Replicas interface {
	Guard(id records.Partition, h batch.Header) (guard records.Guard, opens bool, err error)
	Writable(id records.Partition, leaderEpoch int32) error
	AppendOwn(id records.Partition, leaderEpoch int32, b batch.Batch, guard records.Guard) (waitFunc, error)
	Replay(id records.Partition, leaderEpoch int32, visit func(batch.Batch) error) (waitFunc, error)
	Status(id records.Partition) (records.Status, error)
}

// Config is what the coordinators take from their broker.
type Config struct {
	Node *config.Node
	// Image returns the published image, which the replicas and the coordinators are never ahead of.
	Image    func() *image.MetadataImage
	Replicas Replicas
	// Logs takes the wills.
	Logs records.Logs
	// NewProducerID does not wait. It returns false if it has none at hand.
	NewProducerID func() (int64, bool)
	// Dial opens a connection whose other end the broker passes to Serve.
	Dial func(ctx context.Context, broker image.Broker) (*transport.RPCClient, error)
	// Submit takes a request to the active controller.
	Submit  func(ctx context.Context, request *nodepb.SubmitRequest) (*nodepb.SubmitResponse, error)
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Coordinators is the coordinators of one start of a broker.
type Coordinators struct {
	Groups       *GroupCoordinator
	Transactions *TransactionCoordinator
	Sessions     *SessionCoordinator

	config Config
	server *transport.RPCServer
	peers  *peers
	// topicDeleted rings when any topic has been, brokerChanged when any broker has, and mayGrow when an internal topic may be able to.
	topicDeleted, brokerChanged, mayGrow notify.Bell
}

// New returns coordinators that own nothing yet.
func New(config Config) *Coordinators {
	c := &Coordinators{
		config: config, server: transport.NewNodeRPCServer(), topicDeleted: notify.NewBell(), brokerChanged: notify.NewBell(), mayGrow: notify.NewBell(),
	}
	local := service{all: c}
	c.peers = &peers{forward.NewLines(config.Image, config.Dial), config.Node.ID, local}
	c.Groups, c.Transactions, c.Sessions = newGroupCoordinator(c), newTransactionCoordinator(c), newSessionCoordinator(c)
	nodepb.RegisterBrokerServiceServer(c.server, local)
	if config.Metrics != nil {
		config.Metrics.MustRegister(newLagCollector(c))
	}
	return c
}

// Publishers returns those that drive the coordinators. They must follow the replicas'.
func (c *Coordinators) Publishers() []loader.MetadataPublisher {
	id := c.config.Node.ID
	return []loader.MetadataPublisher{
		publisher.NewCoordinator("group-coordinator", id, topicname.Offsets, c.Groups),
		publisher.NewCoordinator("transaction-coordinator", id, topicname.Transactions, c.Transactions),
		publisher.NewCoordinator("session-coordinator", id, topicname.Sessions, c.Sessions),
		upkeep{c},
	}
}

// Serve answers another broker for as long as its connection lasts.
func (c *Coordinators) Serve(ctx context.Context, conn transport.Conn) { c.server.ServeNode(ctx, conn) }

// Run does the coordinators' work until ctx ends, and returns when its goroutines have. Call it once.
func (c *Coordinators) Run(ctx context.Context) {
	defer c.peers.Close()
	var loops sync.WaitGroup
	for _, loop := range [...]func(context.Context){c.Groups.run, c.Transactions.run, c.Sessions.run, c.server.Run, c.cleanUpLoop, c.growLoop} {
		loops.Go(func() { loop(ctx) })
	}
	loops.Wait()
}

func (c *Coordinators) cleanUpLoop(ctx context.Context) {
	for {
		select {
		case <-c.topicDeleted:
			c.Groups.dropDeletedTopics()
		case <-c.brokerChanged:
			c.Sessions.releaseOrphans()
		case <-ctx.Done():
			return
		}
	}
}

// upkeep is the publisher that sets off the coordinators' chores.
type upkeep struct{ *Coordinators }

func (upkeep) Name() string { return "coordinator-upkeep" }

func (u upkeep) OnMetadataUpdate(d *delta.MetadataDelta, img *image.MetadataImage, _ loader.Manifest) error {
	if len(d.Topics().Deleted) > 0 {
		u.topicDeleted.Ring()
	}
	if len(d.Cluster().Brokers) > 0 {
		u.brokerChanged.Ring()
	}
	joined := slices.ContainsFunc(d.Cluster().Brokers, func(c delta.Change[image.Broker]) bool {
		return c.New != nil && c.New.Active() && (c.Old == nil || !c.Old.Active())
	})
	created := func(name string) bool {
		return d.Base().Topics().ByName(name) == nil && img.Topics().ByName(name) != nil
	}
	if joined || slices.ContainsFunc(topicname.OwnTopics(), created) {
		u.mayGrow.Ring()
	}
	return nil
}
