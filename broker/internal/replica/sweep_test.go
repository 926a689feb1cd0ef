package replica

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/records"
)

// put commits one record, written as KEY=VALUE, or KEY for a tombstone.
func (c *cluster) put(b *broker, record string) {
	now := time.Now().UnixMilli()
	key, value, lives := strings.Cut(record, "=")
	r := batch.Record{Timestamp: now, Key: []byte(key)}
	if lives {
		r.Value = []byte(value)
	}
	builder := batch.NewBuilder(batch.Header{ProducerID: batch.NoProducer, FirstTimestamp: now})
	builder.Add(r)
	built, err := builder.Finish(batch.Compression{})
	require.NoError(c.t, err)
	require.NoError(c.t, <-c.write(b, built))
}

// sweep has a leader write a tombstone and drop it again.
func (c *cluster) sweep(leader *broker, key string) {
	c.put(leader, key)
	c.put(leader, "other=kept")
	time.Sleep(10 * time.Minute)
	log, _ := leader.findLog(first)
	require.Positive(c.t, log.Position().Swept)
}

var sweeping = []string{"cleanup.policy=compact", "delete.retention.ms=1000", "max.compaction.lag.ms=60000"}

func TestAReplicaThatLostADroppedTombstoneLosesWhatItDeletedToo(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		one, two, three := c.trio(sweeping...)
		c.put(one, "key=deleted")
		before := three.disk.AfterCrash(func() bool { return true })
		c.sweep(one, "key")
		c.kill(three)
		c.elect(1, 2)
		three = c.restart(3, before)
		c.wantHealed("kept@0", one, two, three)

		log, _ := c.restart(3, c.kill(three)).findLog(first)
		assert.EqualValues(t, 2, log.Position().Swept, "when it leads, it must know what it never had")
	})
}

func TestACopyOfASweptLogGoesOnOnlyUnderTheLeaderThatBeganIt(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		one, _, three := c.trio(sweeping...)
		c.put(one, "key=deleted")
		c.sweep(one, "key")
		c.kill(three)
		c.elect(1, 2)
		follower := c.openPuppet(one, 3, 3)
		answer := func(leaderEpoch int32, end records.EpochEnd) frameKind {
			follower.subscribe(0, leaderEpoch, end)
			f, err := follower.in.receive(frameRecords, frameRestart)
			require.NoError(t, err)
			return f.kind
		}
		begun := records.EpochEnd{Offset: 1}
		assert.Equal(t, frameRestart, answer(1, begun))
		assert.Equal(t, frameRecords, answer(1, empty))
		assert.Equal(t, frameRecords, answer(1, begun))
		c.elect(1, 2)
		assert.Equal(t, frameRestart, answer(2, begun))
		assert.Equal(t, frameRecords, answer(2, records.EpochEnd{Offset: 2}))
	})
}
