package loader_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// node is a running loader, with a log to feed it and one publisher. It needs a synctest bubble.
type node struct {
	*loader.MetadataLoader
	t        *testing.T
	log      *metatest.Log
	seen     *recorder
	registry *prometheus.Registry
}

func newNode(t *testing.T, gate func(*image.MetadataImage) bool) *node {
	t.Helper()
	n := &node{t: t, log: metatest.NewLog(t), seen: &recorder{name: "first"}, registry: prometheus.NewRegistry()}
	n.MetadataLoader = loader.New(loader.Config{Gate: gate, Metrics: n.registry})
	require.NoError(t, n.Install(n.seen))
	t.Cleanup(run(n.MetadataLoader))
	return n
}

func run(l *loader.MetadataLoader) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	group.Go(func() { l.Run(ctx) })
	return func() {
		cancel()
		group.Wait()
	}
}

// withCaughtUp runs a test on a node that has published the founding record, and forgotten that.
func withCaughtUp(t *testing.T, test func(t *testing.T, n *node)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, nil)
		n.SetHighWatermark(n.commit(metatest.Founding()))
		require.Len(t, n.seen.take(), 1)
		test(t, n)
	})
}

// commit applies a batch, and lets the publishers run.
func (n *node) commit(records ...*metadatapb.Record) raftlog.Position {
	n.t.Helper()
	at, batch := n.log.Append(records...)
	require.NoError(n.t, n.Commit(at, batch))
	synctest.Wait()
	return at
}

// restore catches up with the log by a snapshot, and returns the delta that this publishes.
func (n *node) restore() *delta.MetadataDelta {
	n.t.Helper()
	n.seen.take()
	require.NoError(n.t, n.Restore(metatest.Snapshot(n.t, n.log.Image())))
	got := n.seen.one(n.t)
	require.Equal(n.t, loader.Manifest{Snapshot: true}, got.manifest)
	require.Equal(n.t, n.log.Image().Provenance(), got.image.Provenance())
	metatest.RequireEqual(n.t, n.log.Image(), got.image)
	return got.delta
}

func (n *node) metric(name string, labelValues ...string) int {
	n.t.Helper()
	synctest.Wait()
	return metatest.Metric(n.t, n.registry, name, labelValues...)
}

type update struct {
	delta    *delta.MetadataDelta
	image    *image.MetadataImage
	manifest loader.Manifest
}

// recorder is a publisher that keeps what it is told.
type recorder struct {
	name string

	mu      sync.Mutex
	hook    func() error // ends each update, if set
	updates []update
	leaders []raftlog.Leader
}

func (r *recorder) Name() string { return r.name }

func (r *recorder) OnMetadataUpdate(d *delta.MetadataDelta, img *image.MetadataImage, manifest loader.Manifest) error {
	r.mu.Lock()
	r.updates = append(r.updates, update{d, img, manifest})
	hook := r.hook
	r.mu.Unlock()
	if hook == nil {
		return nil
	}
	return hook()
}

func (r *recorder) OnControllerChange(leader raftlog.Leader) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.leaders = append(r.leaders, leader)
}

func (r *recorder) setHook(hook func() error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hook = hook
}

// stall makes updates wait until the result is called.
func (r *recorder) stall() (release func()) {
	released := make(chan struct{})
	r.setHook(func() error {
		<-released
		return nil
	})
	return func() { close(released) }
}

// take returns the updates since the last call, once the loader is idle.
func (r *recorder) take() []update {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	updates := r.updates
	r.updates = nil
	return updates
}

func (r *recorder) one(t *testing.T) update {
	t.Helper()
	updates := r.take()
	require.Len(t, updates, 1)
	return updates[0]
}

func (r *recorder) announced() []raftlog.Leader {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.leaders)
}

// topic returns the records that create topic number n.
func topic(n int) []*metadatapb.Record {
	return metatest.CreateTopic(metatest.ID(n), metatest.ID(n).String(), metatest.Partition(1, 2), metatest.Partition(2, 1))
}
