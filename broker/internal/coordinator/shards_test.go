package coordinator

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/topicname"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/publisher"
)

// world is broker 1's coordinators, with logs in memory that can be made slow or fail. Each internal topic has one
// partition, and so has the topic "a".
type world struct {
	Replicas
	*Coordinators
	t        *testing.T
	registry *prometheus.Registry
	image    notify.Value[*image.MetadataImage]
	// unread holds up loads, and uncommitted whoever waits for a write.
	unread, uncommitted notify.Value[bool]
	failure             notify.Value[error]

	mu   sync.Mutex
	logs map[records.Partition][]batch.Batch
}

var offsetsID, transactionsID, dataID = metatest.ID(1), metatest.ID(2), metatest.ID(3)

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		node, err := config.Load(config.Sources{})
		require.NoError(t, err)
		w := &world{t: t, registry: prometheus.NewRegistry(), logs: map[records.Partition][]batch.Batch{}}
		w.image.Set(metatest.Image(t))
		w.Coordinators = New(Config{
			Node: node, Image: w.image.Get, Replicas: w, NewProducerID: func() (int64, bool) { return 7, true },
			Logger: slog.New(slog.DiscardHandler), Metrics: w.registry,
		})
		var running sync.WaitGroup
		ctx, stop := context.WithCancel(t.Context())
		defer running.Wait()
		defer stop()
		running.Go(func() { w.Groups.run(ctx) })
		running.Go(func() { w.Transactions.run(ctx) })
		led := metatest.Partition(1, 2)
		w.publish(slices.Concat(metatest.CreateTopic(offsetsID, topicname.Offsets, led),
			metatest.CreateTopic(transactionsID, topicname.Transactions, led), metatest.CreateTopic(dataID, "a", led))...)
		test(t, w)
	})
}

func (w *world) publish(records ...*metadatapb.Record) {
	d, next := metatest.Replay(w.t, w.image.Get(), records...)
	w.image.Set(next)
	for _, p := range w.Publishers() {
		require.NoError(w.t, p.OnMetadataUpdate(d, next, loader.Manifest{}))
	}
	synctest.Wait()
}

// reelect gives a topic's partition to broker 1 at a new epoch.
func (w *world) reelect(topic metadatapb.UUID) {
	w.publish(metatest.SetLeader(topic, 2, 0), metatest.SetLeader(topic, 1, 0))
}

func (w *world) Writable(records.Partition, int32) error { return nil }

func (w *world) committed(ctx context.Context) error {
	if _, err := w.uncommitted.Await(ctx, func(held bool) bool { return !held }); err != nil {
		return refuse(kerr.RequestTimedOut, "%v", err)
	}
	return nil
}

func (w *world) AppendOwn(id records.Partition, _ int32, b batch.Batch, _ records.Guard) (waitFunc, error) {
	if err := w.failure.Get(); err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.logs[id] = append(w.logs[id], b)
	return w.committed, nil
}

func (w *world) log(topic metadatapb.UUID) []batch.Batch {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.logs[records.Partition{Topic: topic}]
}

func (w *world) Replay(id records.Partition, _ int32, visit func(batch.Batch) error) (waitFunc, error) {
	for _, b := range w.log(id.Topic) {
		if err := visit(b); err != nil {
			return nil, err
		}
		_, _ = w.unread.Await(w.t.Context(), func(held bool) bool { return !held })
	}
	return w.committed, nil
}

var partitionA = coordination.Partition{Topic: "a"}

func (w *world) commit(offset int64) *kerr.Error {
	return codeOf(w.Groups.Commit(w.t.Context(), coordination.Commit{
		Group: "g", Member: coordination.Member{Generation: -1}, Offsets: []coordination.Offset{{Partition: partitionA, Offset: offset}},
	}))
}

// fetch returns the offset, or the error's code.
func (w *world) fetch() any {
	offsets, err := w.Groups.Offsets(w.t.Context(), coordination.OffsetQuery{Group: "g", Partitions: []coordination.Partition{partitionA}})
	if err != nil {
		return codeOf(err)
	}
	return int(offsets[0].Offset)
}

func TestKAFKA10614TheNewestEpochDecides(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		elect, resign := w.Groups.Elect, w.Groups.Resign
		for i, step := range []struct {
			call  func(partition, epoch int32)
			epoch int32
			owned int
		}{
			{elect, 3, 1}, {elect, 4, 1}, {resign, 2, 1}, {resign, 6, 0}, {resign, 6, 0}, {elect, 5, 0}, {elect, 6, 0}, {elect, 7, 1},
			{resign, publisher.TopicDeleted, 0}, {elect, 0, 1},
		} {
			step.call(0, step.epoch)
			require.Equal(t, step.owned, metatest.Metric(t, w.registry, "balsa_coordinator_partitions", "group"), "step %d", i)
		}
		assert.Nil(t, w.commit(1))
	})
}

func TestACoordinatorThatIsLoadingSaysSo(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		require.Nil(t, w.commit(1))
		require.Nil(t, w.commit(2))
		w.unread.Set(true)
		w.reelect(offsetsID)
		assert.Equal(t, kerr.CoordinatorLoadInProgress, w.fetch())
		_, err := w.Groups.List(t.Context())
		assert.Equal(t, kerr.CoordinatorLoadInProgress, codeOf(err))

		time.AfterFunc(patience/2, func() { w.unread.Set(false) })
		assert.Equal(t, 2, w.fetch(), "a short load is waited for")
	})
}

func TestNoAnswerShowsWhatIsNotCommitted(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.uncommitted.Set(true)
		assert.Equal(t, kerr.CoordinatorNotAvailable, w.commit(1))
		assert.Equal(t, kerr.CoordinatorNotAvailable, w.fetch())
		w.reelect(offsetsID)
		assert.Equal(t, kerr.CoordinatorNotAvailable, w.fetch(), "nor does one from the end of a log that was loaded")
		w.uncommitted.Set(false)
		assert.Equal(t, 1, w.fetch())
	})
}

func TestAFailedAppendTakesTheStateBack(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		require.Nil(t, w.commit(1))
		w.failure.Set(refuse(kerr.KafkaStorageError, "the disk is full"))
		assert.Equal(t, kerr.NotCoordinator, w.commit(2))
		assert.Equal(t, kerr.CoordinatorLoadInProgress, w.fetch())
		time.Sleep(reloadDelay)
		assert.Equal(t, 1, w.fetch())
	})
}

func TestAWaitingJoinEndsWithTheTerm(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		time.AfterFunc(time.Second, func() { w.Groups.Resign(0, 1) })
		began := time.Now()
		_, err := w.Groups.Join(t.Context(), coordination.Client{}, &kmsg.JoinGroupRequest{
			Group: "g", SessionTimeoutMillis: 10_000, ProtocolType: "p", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "q"}},
		})
		assert.Equal(t, kerr.NotCoordinator, codeOf(err))
		assert.Equal(t, time.Second, time.Since(began))
	})
}

func TestMarkersWaitForTheDecisionAndOutliveTheCoordinator(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		producer, err := w.Transactions.Init(t.Context(), coordination.Producer{TransactionalID: "t", ID: -1, Epoch: -1}, time.Minute)
		require.NoError(t, err)
		_, err = w.Transactions.Enlist(t.Context(), producer, []coordination.Partition{partitionA}, true)
		require.NoError(t, err)

		w.uncommitted.Set(true)
		_, err = w.Transactions.End(t.Context(), producer, true)
		assert.Equal(t, kerr.CoordinatorNotAvailable, codeOf(err))
		w.reelect(transactionsID)
		time.Sleep(time.Hour)
		assert.Empty(t, w.log(dataID))

		w.uncommitted.Set(false)
		_, err = w.Transactions.End(t.Context(), producer, true)
		require.NoError(t, err)
		require.Len(t, w.log(dataID), 1)
		assert.Equal(t, batch.Marker{Outcome: batch.Committed, CoordinatorEpoch: 2}, w.log(dataID)[0].Header().Marker)
	})
}

func TestATransactionEndsThoughItsTopicIsGone(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		producer, err := w.Transactions.Init(t.Context(), coordination.Producer{TransactionalID: "t", ID: -1, Epoch: -1}, time.Minute)
		require.NoError(t, err)
		_, err = w.Transactions.Enlist(t.Context(), producer, []coordination.Partition{partitionA}, true)
		require.NoError(t, err)
		w.publish(metatest.SetLeader(dataID, image.NoLeader, 0))
		state := func() kmsg.TransactionState {
			time.Sleep(2 * time.Minute)
			described, err := w.Transactions.Describe(t.Context(), "t")
			require.NoError(t, err)
			return described.State
		}
		assert.Equal(t, kmsg.TransactionStatePrepareAbort, state())
		w.publish(metatest.RemoveTopic(dataID))
		assert.Equal(t, kmsg.TransactionStateCompleteAbort, state())
	})
}

func TestGrowthSpreadsReplicasAndLeadersOverRacks(t *testing.T) {
	img := metatest.Image(t, metatest.CreateTopic(offsetsID, topicname.Offsets, slices.Repeat([]image.Partition{metatest.Partition(1)}, 6)...)...)
	leaders := map[int32]int{}
	for _, move := range growth(img.Topics().ByID(offsetsID), []image.Broker{{ID: 1, Rack: "x"}, {ID: 2, Rack: "x"}, {ID: 3, Rack: "y"}, {ID: 4, Rack: "z"}}) {
		assert.ElementsMatch(t, []int32{1, 3, 4}, move.GetReplicas())
		leaders[move.GetReplicas()[0]]++
	}
	assert.Equal(t, map[int32]int{1: 2, 3: 2, 4: 2}, leaders)
}
