package controller

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/wiring/logwiring"
	"github.com/balsa/balsa/proto/metadatapb"
)

func TestLargeFencingIsARunOfBatches(t *testing.T) {
	inQuorum(t, smallBatch, func(t *testing.T, q *quorum) {
		q.createMany(1, 2, 3)
		q.leader().findGone(1)
		causes := q.causes()
		assert.Greater(t, len(causes), 2)
		assert.Equal(t, []string{"broker 1 was fenced (connection refused)"}, slices.Compact(slices.Concat(causes...)))
		assert.Equal(t, map[int32]int{2: manyPartitions}, q.leaders())
	})
}

func TestAFencingAmidAnotherNamesBoth(t *testing.T) {
	inQuorum(t, smallBatch, func(t *testing.T, q *quorum) {
		q.createMany(1, 2, 3)
		gate := q.stall()
		q.leader().findGone(1)
		q.leader().findGone(2)
		close(gate)
		assert.Equal(t, []string{
			"broker 1 was fenced (connection refused)",
			"broker 2 was fenced (connection refused), or just before, broker 1 was fenced (connection refused)",
		}, slices.Compact(slices.Concat(q.causes()...)))
		assert.Equal(t, map[int32]int{3: manyPartitions}, q.leaders())
	})
}

func TestNewControllerResumesARun(t *testing.T) {
	inQuorum(t, smallBatch, func(t *testing.T, q *quorum) {
		q.createMany(1, 2, 3)
		gate := q.stall()
		q.leader().findGone(1)
		gate <- nil
		assert.Len(t, q.leaders(), 2, "some partitions have moved")
		assert.Len(t, q.take(), 1)

		q.setIntercept(nil)
		q.elect(1)
		gate <- errLost
		assert.Equal(t, []string{"controller 101 was elected (epoch 2)"}, slices.Compact(slices.Concat(q.causes()...)))
		assert.Equal(t, map[int32]int{2: manyPartitions}, q.leaders())
	})
}

func TestUncleanRegistrationInSeveralBatches(t *testing.T) {
	inQuorum(t, smallBatch, func(t *testing.T, q *quorum) {
		q.createMany(1)
		q.nodes[0].answering = metadatapb.NewUUID()
		gate, request, epoch := q.stall(), registration(1), q.broker(1).Epoch
		interrupted := q.begin(t.Context(), request)
		gate <- nil
		gate <- logwiring.ErrNotAppended
		wantCode(t, kerr.RequestTimedOut, <-interrupted) // its first part was written
		assert.True(t, q.broker(1).Fenced)
		assert.Equal(t, epoch, q.broker(1).Epoch)

		close(gate)
		assert.Greater(t, q.must(request).GetRegisterBroker().GetEpoch(), epoch)
		for topic := range q.image().Topics().All() {
			for _, p := range topic.Partitions() {
				require.True(t, p.AwaitsBestLog())
			}
		}
	})
}

// manyPartitions is more than can change in a few small batches.
const manyPartitions = 12_000

func (q *quorum) createMany(replicas ...int32) {
	for i := range manyPartitions / 1000 {
		q.create(fmt.Sprint("t", i), 1000, replicas...)
	}
}

func TestFencingsThatDoNotFitOneBatch(t *testing.T) {
	for _, brokers := range []int32{5, 8} { // the reconciling does not fit; nor does a fencing
		inQuorum(t, smallBatch, func(t *testing.T, q *quorum) {
			for id := int32(4); id <= brokers; id++ {
				q.join(id)
			}
			q.createMany(1, 2, 3)
			time.Sleep(sessionTimeout)
			assert.Less(t, len(q.causes()[0]), int(brokers)+1)
			assert.Equal(t, map[int32]int{image.NoLeader: manyPartitions}, q.leaders())
			assert.Zero(t, q.metric("balsa_controller_unfenced_brokers"))
		})
	}
}
