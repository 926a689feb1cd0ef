// Package controller decides every change to the cluster's metadata, and tracks which brokers are
// alive.
//
// Each controller node runs a controller. The one whose node leads the quorum is active: a single
// goroutine takes the waiting requests, decides each against the image left by the one before, and
// appends them to the log as one batch. The others stand by, and only watch the brokers.
//
// The image is the controller's only copy of the metadata. Beside it, the active controller keeps
// the brokers' sessions and their reports of logs, and a successor does without both. The rules
// themselves are pure functions, in the internal package decide.
package controller

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/quota"
	"github.com/balsa/balsa/internal/wiring/controllerwiring"
	"github.com/balsa/balsa/internal/wiring/logwiring"
	"github.com/balsa/balsa/loader"
)

// defaultSessionTimeout is Kafka's broker.session.timeout.ms.
const defaultSessionTimeout = 9 * time.Second

// controller is one node's controller, active or standing by. All methods are safe for concurrent use.
type controller struct {
	config    controllerwiring.Config
	metrics   *metrics
	watches   *watches
	removals  removals
	mutations *quota.Meter
	// active is nil unless this node leads, and has committed its takeover.
	active notify.Value[*writer]
	// maxBatchBytes is a field so that tests can reach it with few partitions.
	maxBatchBytes int
}

// New returns a controller that does nothing until Run. It is for balsa's own nodes: other programs get
// a controller from balsatest or the balsa command.
func New(config controllerwiring.Config) controllerwiring.Controller { return newController(config) }

func newController(config controllerwiring.Config) *controller {
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	if config.SessionTimeout <= 0 {
		config.SessionTimeout = defaultSessionTimeout
	}
	c := &controller{config: config, watches: newWatches(config.Watcher), maxBatchBytes: logwiring.MaxBatchBytes}
	c.mutations = quota.NewMeter(config.MutationSpan, config.MutationSpan)
	c.metrics = newMetrics(config.Metrics, c)
	return c
}

// Run watches the brokers, and writes whenever this node leads. It returns when ctx has ended, and
// its goroutines with it. Call it once.
func (c *controller) Run(ctx context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() { c.watches.run(ctx) })

	backoff := notify.Backoff{Min: 5 * time.Millisecond, Max: time.Second}
	for ctx.Err() == nil {
		term, err := c.config.Log.Lead(ctx)
		if err != nil {
			return
		}
		w := newWriter(c, term)
		if err := w.takeOver(ctx); err != nil {
			c.report(ctx, "the controller could not take over", w, err)
			_ = backoff.Sleep(ctx, nil) // the loop looks at ctx
			continue
		}
		backoff.Reset()

		c.active.Set(w)
		group.Go(func() { w.forgetFormerMembers(ctx) })
		group.Go(func() { w.repeat(ctx, c.config.BalanceInterval, w.decider.BalanceLeaders) })
		group.Go(func() { w.repeat(ctx, c.config.TokenCheckInterval, w.removeExpiredTokens) })
		err = w.run(ctx)
		c.active.Set(nil)
		w.close()
		c.report(ctx, "the controller is no longer active", w, err)
	}
}

func (c *controller) report(ctx context.Context, message string, w *writer, err error) {
	if ctx.Err() == nil {
		c.config.Logger.Warn(message, "epoch", w.epoch, "error", err)
	}
}

// Name implements [loader.MetadataPublisher].
func (c *controller) Name() string { return "controller" }

// OnMetadataUpdate implements [loader.MetadataPublisher]. It tells the controller whom to watch.
func (c *controller) OnMetadataUpdate(d *delta.MetadataDelta, img *image.MetadataImage, _ loader.Manifest) error {
	if len(d.Cluster().Brokers) > 0 || len(d.Functions().Workers) > 0 {
		c.watches.follow(watched(img))
	}
	return nil
}
