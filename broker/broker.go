// Package broker is the part of a node that holds partitions and serves clients.
//
// [New] makes its life in the cluster: it registers, catches up, is unfenced, heartbeats, and
// hands its partitions over before it stops. The frontend from [NewFrontend] runs the protocol handlers, and gives them
// their service. Both are for balsa's own nodes: other programs get a broker from
// balsatest or the balsa command.
package broker

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/balsa/balsa/broker/internal/coordinator"
	"github.com/balsa/balsa/broker/internal/logs"
	"github.com/balsa/balsa/broker/internal/replica"
	"github.com/balsa/balsa/broker/internal/storage"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/forward"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/internal/wiring/brokerwiring"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/publisher"
)

// broker implements [brokerwiring.Broker].
type broker struct {
	config       brokerwiring.Config
	replicas     *replica.ReplicaManager
	coordinators *coordinator.Coordinators
	logs         *logs.Logs
	publishers   []loader.MetadataPublisher
	metrics      metrics

	// Set by Register.
	epoch       int64
	producerIDs producerIDs

	// wish is what the heartbeats ask for.
	wish notify.Value[wish]
	// released is set when the controller lets the broker stop, or, to an error, when it cannot be asked.
	released notify.Value[*error]
}

type wish int

const (
	stayFenced wish = iota
	serve
	leave
)

// New returns a broker that has not registered. It serves followers on the transport from now on.
func New(config brokerwiring.Config) brokerwiring.Broker {
	id := config.Node.ID
	b := &broker{config: config}
	b.metrics = newMetrics(config.Metrics, b)
	b.replicas = replica.NewReplicaManager(replica.Config{
		BrokerID: id,
		LagTime:  config.Node.ReplicaLagTime,
		Dial: func(ctx context.Context, leader image.Broker) (net.Conn, error) {
			return config.Transport.Dial(ctx, forward.BrokerPeer(leader), nodepb.Channel_CHANNEL_REPLICATION)
		},
		Submit: config.Controller.Submit,
		Storage: storage.Config{
			Dirs: config.Node.LogDirs, FS: config.Disk, MaxOpenFiles: config.Node.FileShares().Logs, RetentionInterval: config.Node.RetentionInterval,
			NoCleaner: !config.Node.Cleaner, CleanerBackoff: max(config.Node.CleanerBackoff, time.Millisecond),
			CleanerBufferBytes: config.Node.CleanerBufferBytes, ScrubInterval: cmp.Or(config.Node.ScrubInterval, -1),
		},
		Settings:  config.Node.Settings,
		RackAware: config.Node.RackAwareReads,
		Logger:    config.Logger,
		Metrics:   config.Metrics,
	})
	config.Transport.Handle(nodepb.Channel_CHANNEL_REPLICATION, func(ctx context.Context, conn transport.Conn) {
		if err := b.replicas.ServeFollower(ctx, conn, conn.Node.GetNodeId()); err != nil {
			config.Logger.Debug("a follower's stream ended", "follower", conn.Node.GetNodeId(), "error", err)
		}
	})
	dialOn := func(channel nodepb.Channel) func(context.Context, image.Broker) (*transport.RPCClient, error) {
		return func(ctx context.Context, peer image.Broker) (*transport.RPCClient, error) {
			return config.Transport.DialRPCOn(ctx, forward.BrokerPeer(peer), channel)
		}
	}
	b.logs = logs.New(logs.Config{
		BrokerID: id, Cache: config.Cache, Replicas: b.replicas, NewProducerID: b.producerIDs.next, Dial: dialOn(nodepb.Channel_CHANNEL_LEADER),
	})
	config.Transport.Handle(nodepb.Channel_CHANNEL_LEADER, b.logs.Serve)
	b.coordinators = coordinator.New(coordinator.Config{
		Node: config.Node, Image: config.Cache.Image, Replicas: b.replicas, NewProducerID: b.producerIDs.atHand,
		Logs: b.logs, Dial: dialOn(nodepb.Channel_CHANNEL_BROKER_RPC), Submit: config.Controller.Submit, Logger: config.Logger, Metrics: config.Metrics,
	})
	config.Transport.Handle(nodepb.Channel_CHANNEL_BROKER_RPC, b.coordinators.Serve)
	if config.Metrics != nil {
		config.Metrics.MustRegister(topicCollector{b})
	}
	b.publishers = append([]loader.MetadataPublisher{publisher.NewReplicas(id, b.replicas)}, b.coordinators.Publishers()...)
	return b
}

// Publishers returns the broker's publishers in their order, which follows the cache.
func (b *broker) Publishers() []loader.MetadataPublisher { return b.publishers }

// Registration finds this start's registration in an image. Nothing may be published before an
// image has it.
func (b *broker) Registration(img *image.MetadataImage) (image.Broker, bool) {
	self, found := img.Cluster().Broker(b.config.Node.ID)
	return self, found && self.Incarnation == b.config.Transport.Incarnation()
}

// Run keeps the broker's session, its replicas and its coordinators going until ctx ends. It returns an error if the
// broker has lost its place in the cluster.
func (b *broker) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var parts sync.WaitGroup
	defer parts.Wait()
	defer stop()
	parts.Go(func() { b.replicas.Run(ctx) })
	parts.Go(func() { b.coordinators.Run(ctx) })
	parts.Go(func() { b.logs.Run(ctx) })
	parts.Go(func() { b.refillProducerIDs(ctx) })
	return b.heartbeats(ctx)
}

// Unfence asks to be given partitions and shown to clients, and waits until this broker's own image
// says so.
func (b *broker) Unfence(ctx context.Context) error {
	b.wish.Set(serve)
	for {
		img, changed := b.config.Cache.Watch()
		if self, ok := b.Registration(img); ok && !self.Fenced {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// HandOver asks the controller to move this broker's partitions to others, and waits until all
// brokers know of that. It gives up early if there is no controller to ask.
func (b *broker) HandOver(ctx context.Context) error {
	b.wish.Set(leave)
	outcome, err := b.released.Await(ctx, func(outcome *error) bool { return outcome != nil })
	if err != nil {
		return err
	}
	return *outcome
}

// MarkCleanStop puts the logs on their disks and records that nothing was lost, so that the broker is trusted
// on its return.
func (b *broker) MarkCleanStop() error {
	if err := b.replicas.Close(true); err != nil {
		return fmt.Errorf("the logs could not all be synced, so the next start will count as unclean: %w", err)
	}
	return b.config.Dirs.MarkCleanStop(b.epoch)
}

// Close closes the logs as they are.
func (b *broker) Close() { _ = b.replicas.Close(false) }
