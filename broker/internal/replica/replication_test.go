package replica

import (
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/vfs/vfstest"
	"github.com/balsa/balsa/proto/metadatapb"
)

func TestABatchIsCommittedWhenEveryInSyncReplicaHasIt(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		c.rackAware = true
		one, two, three := c.trio()
		news := notify.NewBell()
		defer two.Watch([]records.Partition{first}, news)()
		c.store(one, "a", strings.Repeat("b", 2*records.CopyBelow))
		c.wantContents("a@0 bbbbbbbbbb@0", one, two, three)
		assert.EqualValues(t, 2, c.status(three).HighWatermark)
		assert.Len(t, news, 1)

		c.kill(three)
		outcome := c.write(one, plain("c"))
		assert.Empty(t, outcome)
		read, err := one.Read(reading(2))
		require.NoError(t, err)
		assert.Nil(t, read.Batches, "it is not committed")
		c.wantCode(kerr.OffsetOutOfRange, errorOf(one.Read(reading(4))))
		c.wantCode(kerr.NotLeaderForPartition, <-c.write(two, plain("d")))
		assert.Equal(t, 1, c.metric(one, "max_lag_records"))
	})
}

func TestKAFKA13091AShrinkAloneFinishesTheWrites(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		one, _, three := c.trio()
		c.store(one, "a")
		c.kill(three)
		time.Sleep(5 * lagTime)
		began := time.Now()
		require.NoError(t, <-c.write(one, plain("b")))
		assert.Equal(t, []int32{1, 2}, c.isr(0))
		assert.Greater(t, time.Since(began), lagTime, "the time that it was idle does not count as lag")
	})
}

func TestAPendingShrinkCommitsNothing(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		one, _, three := c.trio()
		c.kill(three)
		c.answerAll(0, errSilence)
		c.wantCode(kerr.RequestTimedOut, <-c.write(one, plain("a")))
		assert.NotEmpty(t, drain(c, &c.proposals))
	})
}

func TestAPendingExpansionIsWaitedFor(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		c.answerAll(0, errSilence)
		one, _, three := c.trio()
		c.elect(1, 2)
		c.kill(three)
		time.Sleep(2 * holdWindow)
		outcome := c.write(one, plain("a"))
		time.Sleep(lagTime)
		assert.Empty(t, outcome, "the controller may have admitted broker 3")
		c.answerAll(kerr.IneligibleReplica.Code, nil)
		require.NoError(t, <-outcome)
	})
}

func TestBelowTheMinimumNothingIsCommitted(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		one, two, three := c.trio()
		c.kill(two)
		c.kill(three)
		c.elect(1)
		c.wantCode(kerr.NotEnoughReplicas, <-c.write(one, plain("refused")))
		c.scribble(one, "a")
		c.wantContents("a@1", one)
		assert.Zero(t, c.status(one).HighWatermark)
		c.set("min.insync.replicas=1")
		assert.EqualValues(t, 1, c.status(one).HighWatermark)
	})
}

func TestAFollowerOutsideTheISRHoldsProducersUpOnlyBriefly(t *testing.T) {
	for _, latency := range []time.Duration{0, holdWindow * 7 / 10} {
		withCluster(t, func(t *testing.T, c *cluster) {
			one, _, three := c.trio()
			c.store(one, "a")
			c.kill(three)
			c.elect(1, 2)
			c.with(func() {
				c.answer = func(*nodepb.AlterPartitionsRequest) ([]int32, error) {
					time.Sleep(latency)
					return []int32{int32(kerr.IneligibleReplica.Code)}, nil
				}
			})
			slow := c.openPuppet(one, 3, 3)
			slow.subscribe(0, 1, empty)
			c.store(one, "b")

			c.store(one, "c")
			slow.subscribe(0, 1, records.EpochEnd{Epoch: 1, Offset: 3})
			began := time.Now()
			require.NoError(t, <-c.write(one, plain("d")))
			assert.Positive(t, time.Since(began), "or it might never get in")
			assert.LessOrEqual(t, time.Since(began), 2*holdWindow)
		})
	}
}

func TestAWaitIsBoundToAnUnbrokenLeadership(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		one, two, three := c.trio()
		c.kill(three)
		kept := c.write(one, plain("a"))
		c.elect(1, 2)
		require.NoError(t, <-kept)

		c.stall(one, true)
		c.set("min.insync.replicas=1")
		c.elect(2)
		lost := c.write(one, plain("lost"))
		c.store(two, "b", "c")
		c.stall(one, false)
		c.wantCode(kerr.NotLeaderForPartition, <-lost)
		c.wantContents("a@0 b@2 c@2", one, two)
	})
}

func TestKAFKA6361FastFailoversLeaveIdenticalLogs(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		one, two, three := c.trio()
		c.store(one, "a")
		c.kill(three)
		// Each leads while the other is down, in turn.
		disks := map[int32]*vfstest.Disk{1: c.kill(one), 2: c.kill(two)}
		for _, id := range []int32{1, 2, 1, 2} {
			c.elect(id)
			b := c.restart(id, disks[id])
			c.scribble(b, "x")
			c.scribble(b, "y")
			disks[id] = c.kill(b)
		}
		c.elect(1)
		one, two = c.restart(1, disks[1]), c.restart(2, disks[2])
		c.wantContents("a@0 x@1 y@1 x@3 y@3", one, two)
		assert.Equal(t, []int32{1, 2}, c.isr(0))
	})
}

func TestKAFKA14704ATruncationTakesNoHighWatermark(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		one, two, three := c.trio()
		c.store(one, "a")
		c.kill(two)
		c.kill(three)
		c.scribble(one, "b")
		c.scribble(one, "c")
		c.elect(2, 3)
		one.mu.Lock()
		one.partitions.find(first).spoke = true
		one.mu.Unlock()
		one.obey(&outbound{leaderID: 2}, frame{kind: frameTruncate, standings: []standing{
			{id: first, leaderEpoch: 1, end: records.EpochEnd{Offset: 2}, safe: 9},
		}})
		c.wantContents("a@0 b@0", one)
		assert.EqualValues(t, 1, c.status(one).HighWatermark)

		one.obey(&outbound{leaderID: 2}, frame{kind: frameTruncate, standings: []standing{{id: first, leaderEpoch: 0}}})
		c.wantContents("a@0 b@0", one) // KAFKA-7786: that belongs to an earlier epoch
	})
}

func TestKAFKA10706AnEpochWithoutRecordsLeavesNoTrace(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		one, two, three := c.trio()
		c.store(one, "a")
		c.kill(three)
		c.stall(one, true)
		c.elect(2, 1)
		c.scribble(one, "b")
		c.elect(1, 2)
		c.stall(one, false)
		c.store(one, "c")
		c.elect(2, 1)
		c.wantContents("a@0 b@0 c@2", one, two)
		end, err := two.EpochEnd(first, 3, 1)
		require.NoError(t, err)
		assert.Equal(t, records.EpochEnd{Epoch: 0, Offset: 2}, end)
	})
}

func TestKAFKA6975ANewReplicaBeginsInsideABatch(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		c.commit(create(metatest.Partition(1, 2))...)
		one, two := c.start(1), c.start(2)
		c.store(one, "a")
		c.store(one, "b", "c", "d")
		c.store(one, "e")
		wait, err := one.DeleteRecords(first, 2)
		require.NoError(t, err)
		start, err := wait(t.Context())
		require.NoError(t, err)
		assert.EqualValues(t, 2, start)

		three := c.start(3)
		c.commit(metatest.Patch(orders, &metadatapb.PartitionPatch{Replicas: metatest.Brokers(1, 2, 3)}, 0))
		c.wantContents("c@0 d@0 e@0", one, two, three)
		assert.Equal(t, []int32{1, 2, 3}, c.isr(0))
	})
}

func TestAFollowerBehindRetentionBeginsAgain(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		one, two, three := c.trio("retention.ms=60000")
		c.store(one, "a")
		disk := c.kill(three)
		c.elect(1, 2)
		c.store(one, "b")
		time.Sleep(6 * time.Minute)
		three = c.restart(3, disk)
		assert.Equal(t, []int32{1, 2, 3}, c.isr(0))
		c.store(one, "c")
		c.wantContents("c@1", one, two, three)
		assert.EqualValues(t, 2, c.status(three).StartOffset)
	})
}

func TestKAFKA14616ARecreatedTopicHasNoneOfTheOldRecords(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		one, two, three := c.trio()
		c.store(one, "old")
		disk, again := c.kill(three), records.Partition{Topic: metatest.ID(2)}
		c.commit(append([]*metadatapb.Record{metatest.RemoveTopic(orders)}, metatest.CreateTopic(again.Topic, "orders", metatest.Partition(3, 1, 2))...)...)
		three = c.restart(3, disk)
		for _, b := range []*broker{one, two, three} {
			status, err := b.Status(again)
			require.NoError(t, err)
			assert.Zero(t, status.End.Offset)
			left, err := b.disk.List(logDir + "/partitions")
			require.NoError(t, err)
			assert.Empty(t, left)
		}
		strays, err := disk.List(logDir + "/strays")
		require.NoError(t, err)
		assert.Len(t, strays, 1)
	})
}

func TestAProducerStaysDeduplicatedThroughFailoverAndRestart(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		one, two, three := c.trio()
		send := func(b *broker, sequence int32, values ...string) error {
			return <-c.write(b, batchOf(batch.Header{ProducerID: 7, BaseSequence: sequence}, values...))
		}
		require.NoError(t, send(one, math.MaxInt32-1, "a"))
		require.NoError(t, send(one, math.MaxInt32, "b", "c")) // KAFKA-7692
		c.elect(2, 1, 3)
		require.NoError(t, send(two, math.MaxInt32, "b", "c"))
		three = c.restart(3, c.kill(three))
		c.elect(3, 1, 2)
		require.NoError(t, send(three, math.MaxInt32-1, "a"))
		c.wantCode(kerr.OutOfOrderSequenceNumber, send(three, 2, "e"))
		require.NoError(t, send(three, 1, "d"))
		c.wantContents("a@0 b@0 c@0 d@2", one, two, three)
	})
}

func TestWithFlushMessagesWhatIsCommittedSurvivesAPowerCut(t *testing.T) {
	withCluster(t, func(_ *testing.T, c *cluster) {
		one, two, three := c.trio()
		c.store(one, "a")
		c.set("flush.messages=1")
		c.store(one, "b")
		c.set("flush.messages=100")
		c.store(one, "unsynced")
		for _, b := range []*broker{one, two, three} {
			c.kill(b)
		}
		for _, b := range []*broker{one, two, three} {
			b = c.restart(b.config.BrokerID, b.disk.AfterCrash(nil))
			c.wantContents("a@0 b@0", b)
			c.kill(b)
		}
	})
}

func TestANewLeaderNamesNoEndThatMightGoBack(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		one, two, three := c.trio()
		c.store(one, "a")
		c.kill(three)
		c.scribble(one, "b")
		c.elect(2, 1, 3)
		c.wantCode(kerr.OffsetNotAvailable, errorOf(two.FindOffset(first, 1, records.Latest)))
		c.wantCode(kerr.FencedLeaderEpoch, errorOf(two.FindOffset(first, 0, records.Earliest)))
		c.wantCode(kerr.UnknownLeaderEpoch, errorOf(two.FindOffset(first, 2, records.Earliest)))
		c.elect(2, 1)
		found, err := two.FindOffset(first, 2, records.Latest)
		require.NoError(t, err)
		assert.EqualValues(t, 2, found.Offset)
	})
}

func TestAReaderIsSentToItsRack(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		c.rackAware = true
		for id, rack := range map[int32]string{1: "east", 2: "east", 3: "west"} {
			c.commit(image.Broker{ID: id, Epoch: int64(id), Incarnation: metatest.ID(int(id)), Rack: rack}.Record())
		}
		one, _, three := c.trio()
		c.store(one, "a")
		read := func(b *broker, rack string) (records.Read, error) {
			synctest.Wait()
			request := reading(0)
			request.FromFollower, request.Rack = true, rack
			return b.Read(request)
		}
		for rack, want := range map[string]int32{"east": image.NoLeader, "west": 3, "south": image.NoLeader} {
			got, err := read(one, rack)
			require.NoError(t, err)
			assert.Equal(t, want, got.Preferred, rack)
			assert.Equal(t, want == image.NoLeader, got.Batches != nil, rack)
		}
		got, err := read(three, "west")
		require.NoError(t, err)
		assert.NotNil(t, got.Batches)

		c.answerAll(0, errSilence)
		c.elect(1, 2)
		got, _ = read(one, "west")
		assert.Equal(t, image.NoLeader, got.Preferred)
		c.wantCode(kerr.NotLeaderForPartition, errorOf(read(three, "west")))
	})
}

func TestAnIdlePartitionCostsNoTrafficOnceItIsCommitted(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		tap := c.tap(0)
		one, _, _ := c.trio()
		c.store(one, "a")
		time.Sleep(2 * lagTime)
		c.commit()
		tap.written.Store(0)
		time.Sleep(50 * pingInterval)
		c.commit()
		assert.EqualValues(t, 2*50*headerSize, tap.written.Load(), "only pings")
		assert.Zero(t, one.leading.unsettled.count)
	})
}
