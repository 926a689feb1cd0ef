package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/forward"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

// leavePollInterval is how often a stopping broker asks whether it may go.
const leavePollInterval = 10 * time.Millisecond

// Register recovers the logs, and gets this start of the broker an epoch. Protocols is what its handlers
// advertise. An empty directory stays so unless it succeeds.
func (b *broker) Register(ctx context.Context, protocols []image.Protocol) error {
	node, previous := b.config.Node, b.config.Dirs.CleanStop()
	if intact, err := b.replicas.Open(previous >= 0); err != nil {
		return err
	} else if !intact {
		previous = -1
	}
	if len(b.config.Dirs.Carried()) > 0 {
		previous = -1 // that epoch was another generation's
	}
	if err := b.rejoin(ctx); err != nil {
		return err
	}
	self := image.Broker{
		ID:                  node.ID,
		Incarnation:         b.config.Transport.Incarnation(),
		Endpoints:           node.Endpoints(false),
		InterBrokerListener: node.InterBrokerListener,
		Rack:                node.Rack,
		Features:            image.SupportedFeatures(),
		Directories:         b.config.Dirs.LogDirIDs(),
		Protocols:           protocols,
		Worker:              node.Worker.Enabled,
	}
	request := &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_RegisterBroker{RegisterBroker: &nodepb.RegisterBrokerRequest{
		ClusterId:         b.config.Transport.Cluster().ID,
		Broker:            self.Record().GetRegisterBroker(),
		PreviousEpoch:     previous,
		MinInsyncReplicas: node.MinISR,
	}}}

	// An earlier start that died unnoticed keeps the id until its session runs out.
	var duplicate error
	var duplicateSince time.Time
	for {
		response, err := b.config.Controller.Submit(ctx, request)
		if err == nil {
			b.epoch = response.GetRegisterBroker().GetEpoch()
			b.producerIDs.fill(response.GetRegisterBroker().GetProducerIds())
			return errors.Join(b.config.Dirs.MarkInUse(), b.config.Dirs.MarkRejoined())
		}
		if ctx.Err() != nil {
			return fmt.Errorf("%w: %w", context.Cause(ctx), cmp.Or(duplicate, err))
		}
		if response.GetError().GetCode() != int32(kerr.DuplicateBrokerRegistration.Code) {
			return fmt.Errorf("registering broker %d: %w", node.ID, err)
		}
		if response.GetRegisterBroker().GetHolderAnswers() || duplicate != nil && time.Since(duplicateSince) > 2*node.SessionTimeout {
			return err
		}
		if duplicate == nil {
			duplicate, duplicateSince = err, time.Now()
			b.config.Logger.Warn("waiting for the session of the process that has this id to run out", "because", err)
		}
		_ = notify.Sleep(ctx, 100*time.Millisecond, nil) // the next try looks at ctx
	}
}

// heartbeats runs until ctx ends, or the image shows that the registration is no longer this
// broker's. A broker does not fence itself when they fail: safety rests on epochs.
func (b *broker) heartbeats(ctx context.Context) error {
	for failing := false; ; {
		img, published := b.config.Cache.Watch()
		wish, wished := b.wish.Watch()
		if err := b.checkRegistered(img); err != nil {
			return err
		}
		err := b.heartbeat(ctx, img, wish)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			b.metrics.heartbeatFailures.Inc()
		}
		if err != nil && !failing && wish != leave {
			b.config.Logger.Warn("heartbeats are failing; serving on", "error", err)
		} else if err == nil && failing {
			b.config.Logger.Info("heartbeats succeed again")
		}
		failing = err != nil

		pause := b.config.Node.HeartbeatInterval
		if wish == leave && b.released.Get() == nil {
			pause = leavePollInterval
		}
		b.rest(ctx, pause, published, wished)
	}
}

func (b *broker) checkRegistered(published *image.MetadataImage) error {
	id := b.config.Node.ID
	applied := b.config.Loader.Image()
	switch holder, found := applied.Cluster().Broker(id); {
	case found && holder.Epoch > b.epoch:
		return fmt.Errorf("another process has registered as broker %d, at %s; give each broker its own node.id", id, forward.BrokerPeer(holder).Address)
	case !found && !published.Provenance().Time.IsZero():
		return fmt.Errorf("broker %d %w; start it again to register anew", id, forward.ErrUnregistered)
	}
	return nil
}

func (b *broker) heartbeat(ctx context.Context, img *image.MetadataImage, wish wish) error {
	request := &nodepb.HeartbeatRequest{
		BrokerEpoch:    b.epoch,
		Published:      img.Provenance().Position.Proto(),
		PublishedEpoch: -1,
		WantFence:      wish == stayFenced,
		WantShutdown:   wish == leave,
	}
	if self, ok := b.Registration(img); ok {
		request.PublishedEpoch = self.Epoch
	}
	// Long enough for an election, and short enough that a whole cluster can be stopped at once.
	ctx, cancel := context.WithTimeout(ctx, 3*b.config.Node.ElectionTimeout)
	defer cancel()
	response, err := b.config.Controller.Submit(ctx, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_Heartbeat{Heartbeat: request}})
	if wish == leave && (err != nil || response.GetHeartbeat().GetMayShutDown()) {
		b.released.Set(&err)
	}
	return err
}

// rest waits until the next heartbeat is due. That is at once if the broker's wish changes, or a new
// image shows that the controller is waiting to hear from it.
func (b *broker) rest(ctx context.Context, pause time.Duration, published, wished <-chan struct{}) {
	due := time.NewTimer(pause)
	defer due.Stop()
	for {
		select {
		case <-published:
			var img *image.MetadataImage
			if img, published = b.config.Cache.Watch(); !b.awaited(img) {
				continue
			}
		case <-wished:
		case <-due.C:
		case <-ctx.Done():
		}
		return
	}
}

// awaited reports whether this broker is fenced against its wish, or another is stopping and must
// know that this one has seen its partitions move.
func (b *broker) awaited(img *image.MetadataImage) bool {
	if self, ok := b.Registration(img); !ok || self.Fenced && b.wish.Get() == serve {
		return true
	}
	for other := range img.Cluster().Brokers() {
		if other.ShuttingDown && !other.Fenced {
			return true
		}
	}
	return false
}
