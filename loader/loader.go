// Package loader turns the committed log into images, and hands them to publishers.
//
// A [MetadataLoader] is the state machine that package raftlog feeds. It applies each batch at
// once, on the log's goroutine, and checks the result against the fingerprint that the batch
// carries. Publishing has a goroutine of its own, so that a slow publisher never holds up Raft.
package loader

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// Config sets up a loader. The zero value works.
type Config struct {
	// Gate, if set, holds the first publish back until it approves of the image. Brokers use it to
	// wait for their own registration. It must not call the loader.
	Gate func(*image.MetadataImage) bool
	// Logger may be nil.
	Logger *slog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// MetadataLoader keeps the newest image, and publishes images in order.
//
// It publishes nothing until it has caught up: the high watermark is known and reached, and the
// gate approves. An old image could make a broker delete what is in use. Once it has caught up, it
// stays so. All methods are safe for concurrent use.
type MetadataLoader struct {
	gate    func(*image.MetadataImage) bool
	logger  *slog.Logger
	metrics *metrics
	work    notify.Bell

	applied   atomic.Pointer[image.MetadataImage]
	published notify.Value[*image.MetadataImage] // nil until the first publish

	mu            sync.Mutex
	batches       batchLoader
	highWatermark *raftlog.Position
	caughtUp      bool
	diverged      bool
	leader        raftlog.Leader
	publishers    []MetadataPublisher // only ever appended to
}

var _ raftlog.StateMachine = (*MetadataLoader)(nil)

// New returns a loader that holds the empty image. It applies batches from now on, and publishes
// while Run runs.
func New(config Config) *MetadataLoader {
	l := &MetadataLoader{
		gate:    config.Gate,
		logger:  config.Logger,
		work:    notify.NewBell(),
		batches: newBatchLoader(),
		leader:  raftlog.Leader{ID: raftlog.NoLeader},
	}
	if l.logger == nil {
		l.logger = slog.New(slog.DiscardHandler)
	}
	l.applied.Store(l.batches.image)
	l.metrics = newMetrics(config.Metrics, l)
	return l
}

// Install adds publishers after those already there. Each is first brought up to date with one
// delta from the empty image, however late it comes.
func (l *MetadataLoader) Install(publishers ...MetadataPublisher) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := slices.Clone(l.publishers)
	for _, p := range publishers {
		if slices.ContainsFunc(all, func(other MetadataPublisher) bool { return other.Name() == p.Name() }) {
			return fmt.Errorf("a publisher named %q is already installed", p.Name())
		}
		all = append(all, p)
	}
	for _, p := range publishers {
		l.metrics.publishErrors.WithLabelValues(p.Name()) // an alert needs the series to exist at 0
	}
	l.publishers = all
	l.work.Ring()
	return nil
}

// Image returns the image of the last batch applied, which publishers may not have seen yet.
func (l *MetadataLoader) Image() *image.MetadataImage { return l.applied.Load() }

// AwaitPublished waits until the publishers have been given an image at or past a position, and
// returns that image.
func (l *MetadataLoader) AwaitPublished(ctx context.Context, at raftlog.Position) (*image.MetadataImage, error) {
	return l.published.Await(ctx, func(img *image.MetadataImage) bool {
		return img != nil && !img.Provenance().Position.Before(at)
	})
}

// Commit implements [raftlog.StateMachine].
func (l *MetadataLoader) Commit(at raftlog.Position, batch *metadatapb.Batch) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	started := time.Now()
	if err := l.batches.load(at, batch); err != nil {
		return err
	}
	l.metrics.applySeconds.Observe(time.Since(started).Seconds())
	l.advance()

	wrong := l.batches.image.Fingerprint().Mismatches(batch.GetFingerprint())
	if len(wrong) == 0 || l.diverged {
		return nil
	}
	l.diverged = true
	l.metrics.diverged.Set(1)
	return fmt.Errorf("%w from the batch at %s on, in: %s", raftlog.ErrDiverged, at, strings.Join(wrong, ", "))
}

// Restore implements [raftlog.StateMachine].
func (l *MetadataLoader) Restore(snapshot raftlog.Snapshot) error {
	img, err := loadSnapshot(snapshot)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if at, current := img.Provenance().Position, l.batches.image.Provenance().Position; at.Before(current) {
		return fmt.Errorf("the snapshot at %s is older than the image at %s", at, current)
	}
	l.batches.jumpTo(img)
	l.diverged = false
	l.metrics.diverged.Set(0)
	l.metrics.snapshots.Inc()
	l.advance()
	return nil
}

// Snapshot implements [raftlog.StateMachine].
func (l *MetadataLoader) Snapshot() raftlog.Snapshot { return l.Image().Snapshot() }

// SetHighWatermark implements [raftlog.StateMachine]. Only the first call counts: a loader that
// chased a moving mark might never catch up.
func (l *MetadataLoader) SetHighWatermark(at raftlog.Position) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.highWatermark == nil {
		l.highWatermark = &at
		l.advance()
	}
}

// SetLeader implements [raftlog.StateMachine].
func (l *MetadataLoader) SetLeader(leader raftlog.Leader) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.leader = leader
	l.work.Ring()
}

// advance follows any step forward. It needs mu.
func (l *MetadataLoader) advance() {
	img := l.batches.image
	l.applied.Store(img)
	if l.caughtUp {
		l.work.Ring()
		return
	}
	l.batches.take() // nobody wants this delta: the first publish starts from the empty image
	at := img.Provenance().Position
	reached := at != (raftlog.Position{}) && l.highWatermark != nil && !at.Before(*l.highWatermark)
	if reached && (l.gate == nil || l.gate(img)) {
		l.caughtUp = true
		l.work.Ring()
	}
}

// Run calls the publishers until ctx ends. Call it once.
func (l *MetadataLoader) Run(ctx context.Context) {
	var last round
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.work:
		}
		if next, ok := l.nextRound(); ok {
			l.publish(last, next)
			last = next
		}
	}
}

// round is one pass over the publishers.
type round struct {
	publishers []MetadataPublisher
	delta      *delta.MetadataDelta
	manifest   Manifest
	image      *image.MetadataImage
	leader     raftlog.Leader
}

func (l *MetadataLoader) nextRound() (round, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.caughtUp {
		return round{}, false
	}
	d, manifest := l.batches.take()
	return round{publishers: l.publishers, delta: d, manifest: manifest, image: l.batches.image, leader: l.leader}, true
}

func (l *MetadataLoader) publish(last, next round) {
	veterans, newcomers := next.publishers[:len(last.publishers)], next.publishers[len(last.publishers):]
	if next.image != last.image {
		l.update(veterans, next.delta, next.image, next.manifest)
	}
	if next.leader != last.leader {
		announce(veterans, next.leader)
	}
	if len(newcomers) > 0 {
		l.update(newcomers, delta.Between(image.Empty(), next.image), next.image, Manifest{Snapshot: true})
		announce(newcomers, next.leader)
	}
	l.published.Set(next.image)
}

func (l *MetadataLoader) update(
	publishers []MetadataPublisher, d *delta.MetadataDelta, img *image.MetadataImage, manifest Manifest,
) {
	for _, p := range publishers {
		started := time.Now()
		err := p.OnMetadataUpdate(d, img, manifest)
		l.metrics.publishSeconds.WithLabelValues(p.Name()).Observe(time.Since(started).Seconds())
		if err != nil {
			l.metrics.publishErrors.WithLabelValues(p.Name()).Inc()
			l.logger.Error("a publisher failed", "publisher", p.Name(), "position", img.Provenance().Position, "error", err)
		}
	}
}

func announce(publishers []MetadataPublisher, leader raftlog.Leader) {
	for _, p := range publishers {
		if observer, ok := p.(LeaderObserver); ok {
			observer.OnControllerChange(leader)
		}
	}
}
