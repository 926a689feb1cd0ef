package broker_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/internal/testmain"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/publisher"
)

func TestMain(m *testing.M) {
	testmain.Overlap(6)
	goleak.VerifyTestMain(m)
}

// diary is a list of lines that several goroutines add to.
type diary struct {
	mu    sync.Mutex
	lines []string
}

func (d *diary) note(format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lines = append(d.lines, fmt.Sprintf(format, args...))
}

func (d *diary) await(t *testing.T, want ...string) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		d.mu.Lock()
		defer d.mu.Unlock()
		assert.Equal(t, want, d.lines)
	}, time.Minute, 5*time.Millisecond)
}

func (d *diary) Elect(partition, epoch int32)  { d.note("elect %d at %d", partition, epoch) }
func (d *diary) Resign(partition, epoch int32) { d.note("resign %d at %d", partition, epoch) }

// awaitGroupPartitions waits until the broker's own group coordinator owns this many partitions.
func awaitGroupPartitions(t *testing.T, n *balsatest.Node, want int) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Equal(t, want, metatest.Metric(t, n.Metrics(), "balsa_coordinator_partitions", "group"))
	}, time.Minute, 5*time.Millisecond)
}

func TestCoordinatorsAreElectedAndResignInEpochOrder(t *testing.T) {
	t.Parallel()
	const offsets = "__consumer_offsets"
	seen := map[int32]*diary{1: {}, 2: {}, 3: {}}
	c := balsatest.New(t, balsatest.Config{Brokers: 2, Publishers: func(node int32) []loader.MetadataPublisher {
		return []loader.MetadataPublisher{publisher.NewCoordinator("witness", node, offsets, seen[node])}
	}})
	a := kafkatest.Dial(t, c.Node(3).Address())

	require.NoError(t, a.PlaceTopic(t.Context(), offsets, []int32{2, 3}, []int32{3, 2}))
	seen[2].await(t, "elect 0 at 0")
	seen[3].await(t, "elect 1 at 0")
	awaitGroupPartitions(t, c.Node(3), 1)

	c.Node(2).CutOff()
	seen[3].await(t, "elect 1 at 0", "elect 0 at 1")
	awaitGroupPartitions(t, c.Node(3), 2)
	c.Node(2).Reconnect()
	seen[2].await(t, "elect 0 at 0", "resign 0 at 1")
	awaitGroupPartitions(t, c.Node(2), 0)

	require.NoError(t, c.Settle())
	_, err := a.ElectPreferred(t.Context())
	require.NoError(t, err)
	seen[2].await(t, "elect 0 at 0", "resign 0 at 1", "elect 0 at 2")
	seen[3].await(t, "elect 1 at 0", "elect 0 at 1", "resign 0 at 2")

	require.NoError(t, c.Node(2).Stop())
	seen[3].await(t, "elect 1 at 0", "elect 0 at 1", "resign 0 at 2", "elect 0 at 3")
	require.NoError(t, a.DeleteTopic(t.Context(), offsets))
	seen[3].await(t, "elect 1 at 0", "elect 0 at 1", "resign 0 at 2", "elect 0 at 3", "resign 0 at -1", "resign 1 at -1")
	awaitGroupPartitions(t, c.Node(3), 0)
}

// firstImage is a publisher that notes what its first image says of its broker.
type firstImage struct {
	id   int32
	seen *diary
	done bool
}

func (*firstImage) Name() string { return "first" }

func (f *firstImage) OnMetadataUpdate(_ *delta.MetadataDelta, img *image.MetadataImage, _ loader.Manifest) error {
	if self, _ := img.Cluster().Broker(f.id); !f.done {
		f.done = true
		f.seen.note("epoch %d, %d topics", self.Epoch, img.Topics().Len())
	}
	return nil
}

func TestARestartedBrokerPublishesNothingFromBeforeItsRegistration(t *testing.T) {
	t.Parallel()
	seen := map[int32]*diary{1: {}, 2: {}}
	c := balsatest.New(t, balsatest.Config{
		Brokers: 1, Topics: []balsatest.Topic{{Name: "gone"}},
		Publishers: func(node int32) []loader.MetadataPublisher {
			return []loader.MetadataPublisher{&firstImage{id: node, seen: seen[node]}}
		},
	})
	require.NoError(t, c.Node(2).Crash())
	require.NoError(t, kafkatest.Dial(t, c.Node(1).Address()).DeleteTopic(t.Context(), "gone"))
	require.NoError(t, c.Node(2).Start())
	seen[2].await(t, "epoch 1, 0 topics", "epoch 2, 0 topics")
}
