package replica

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/records"
)

func TestAReplayHasWhatIsNotCommittedAndWaitsForIt(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		one, _, three := c.trio()
		c.store(one, "a")
		disk := c.kill(three)
		c.scribble(one, "b")

		batches := 0
		committed, err := one.Replay(first, 0, func(batch.Batch) error { batches++; return nil })
		require.NoError(t, err)
		assert.Equal(t, 2, batches)
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		c.wantCode(kerr.RequestTimedOut, committed(ctx))
		c.restart(3, disk)
		assert.NoError(t, committed(t.Context()))

		c.elect(2, 1, 3)
		c.elect(1, 2, 3)
		c.wantCode(kerr.FencedLeaderEpoch, errorOf(one.AppendOwn(first, 0, plain("c"), records.Guard{})))
	})
}

func TestAMarkerStaysUntilTheReplicaThatLacksItIsBack(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		one, two, three := c.trio("cleanup.policy=compact", "delete.retention.ms=1000", "max.compaction.lag.ms=1000")
		require.NoError(t, errorOf(one.AppendOwn(first, 0, plain("w"), records.Guard{}))) // an epoch's first batch would stay
		sent := batchOf(batch.Header{Attributes: batch.Transactional, ProducerID: 7}, "x")
		guard, opens, err := one.Guard(first, batch.Batch(sent).Header())
		require.True(t, opens, err)
		guard.Verified = true
		require.NoError(t, errorOf(one.AppendOwn(first, 0, sent, guard)))
		disk := c.kill(three)
		marker := batch.NewMarker(7, 1, batch.Marker{Outcome: batch.Aborted}, time.Now().UnixMilli())
		require.NoError(t, errorOf(one.AppendOwn(first, 0, marker, records.Guard{})))
		c.elect(1, 2)
		require.NoError(t, errorOf(one.AppendOwn(first, 1, plain("y"), records.Guard{})))

		markers := func(b *broker) (count int) {
			time.Sleep(10 * time.Minute)
			log, _ := b.findLog(first)
			for at := int64(0); at < 3; {
				span, err := log.Read(at, 4, 1, true)
				require.NoError(t, err)
				bytes, err := span.AppendTo(nil)
				require.NoError(t, err)
				if at = span.End(); batch.Batch(bytes).Header().Marker.Outcome == batch.Aborted {
					count++
				}
			}
			return count
		}
		assert.Equal(t, []int{1, 1}, []int{markers(one), markers(two)})
		three = c.restart(3, disk)
		assert.EqualValues(t, 4, c.status(three).StableOffset)
		assert.Equal(t, []int{0, 0}, []int{markers(one), markers(two)})
	})
}
