package replica

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/vfs/vfstest"
	"github.com/balsa/balsa/proto/metadatapb"
)

// lastReport returns the latest report since the last call, or nil.
func (c *cluster) lastReport() *nodepb.LogReport {
	time.Sleep(2 * troubleInterval)
	if reports := drain(c, &c.reports); len(reports) > 0 {
		return reports[len(reports)-1].GetReports()[0]
	}
	return nil
}

// wantHealed lets time pass, and expects everything to be well.
func (c *cluster) wantHealed(want string, brokers ...*broker) {
	c.t.Helper()
	time.Sleep(5 * troubleInterval)
	assert.Len(c.t, c.isr(0), len(brokers))
	c.wantContents(want, brokers...)
	for _, b := range brokers {
		assert.Empty(c.t, c.status(b).Trouble)
		assert.Zero(c.t, c.metric(b, "troubled"))
	}
	drain(c, &c.reports)
	assert.Nil(c.t, c.lastReport())
}

func (c *cluster) folder(disk *vfstest.Disk) string {
	found, err := disk.List(logDir + "/partitions")
	require.NoError(c.t, err)
	return filepath.Join(logDir, "partitions", found[0].Name)
}

// spoil changes a byte of the first batch.
func (c *cluster) spoil(b *broker) {
	file, err := b.disk.Open(filepath.Join(c.folder(b.disk), "00000000000000000000.log"), os.O_RDWR)
	require.NoError(c.t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte{0xff}, 66)
	require.NoError(c.t, err)
}

func TestALeaderWhoseDiskIsFullHandsOverAndComesBack(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		one, two, three := c.trio()
		c.store(one, strings.Repeat("a", 10_000))
		one.disk.Leave(10)
		c.wantCode(kerr.KafkaStorageError, <-c.write(one, plain("refused")))
		report := c.lastReport()
		assert.True(t, report.GetWithdraw())
		assert.False(t, report.GetDamaged())
		read, err := one.Read(reading(0))
		require.NoError(t, err)
		assert.NotNil(t, read.Batches)

		c.elect(2, 3)
		time.Sleep(lagTime)
		assert.Equal(t, []int32{2, 3}, c.isr(0), "it has everything, but could not keep up")
		c.store(two, "b")
		one.disk.Leave(1 << 30)
		c.wantHealed("aaaaaaaaaa@0 b@1", one, two, three)
	})
}

func TestAFollowerWhoseDiskIsBrieflyFullCatchesUp(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		one, two, three := c.trio()
		three.disk.Leave(0)
		outcome := c.write(one, plain("a"))
		c.scribble(one, "b")
		three.disk.Leave(1 << 30)
		require.NoError(t, <-outcome)
		c.wantHealed("a@0 b@0", one, two, three)
	})
}

func TestTheLastReplicaInSyncStaysOnAFullDisk(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		c.commit(create(alone(1))...)
		one := c.start(1)
		c.store(one, "a")
		one.disk.Leave(0)
		c.wantCode(kerr.KafkaStorageError, <-c.write(one, plain("refused")))
		assert.Nil(t, c.lastReport())
		assert.Contains(t, c.status(one).Trouble, "is full")
		one.disk.Leave(1 << 30)
		c.wantHealed("a@0", one)
		c.store(one, "b")
	})
}

func TestAFailedLogIsOpenedAgainOnlyOnceItIsWithdrawn(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		one, two, three := c.trio()
		c.store(one, "a")
		three.disk.Fail(func(string, string) error { return syscall.EIO })
		outcome := c.write(one, plain("b"))
		time.Sleep(2 * troubleInterval)
		three.disk.Fail(nil)
		time.Sleep(5 * troubleInterval)
		report := c.lastReport()
		assert.True(t, report.GetWithdraw() && report.GetDamaged())
		assert.NotEmpty(t, c.status(three).Trouble)

		c.elect(1, 2)
		require.NoError(t, <-outcome)
		c.wantHealed("a@0 b@0", one, two, three)
	})
}

func TestAFailedLogStandsForElectionWhenItsDiskIsBack(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		c.commit(create(alone(1))...)
		one := c.start(1)
		c.store(one, "a")
		one.disk.Fail(func(string, string) error { return syscall.EIO })
		c.wantCode(kerr.KafkaStorageError, <-c.write(one, plain("refused")))
		c.commit(metatest.Patch(orders, &metadatapb.PartitionPatch{Leader: new(image.NoLeader), Isr: metatest.Brokers(), LastKnown: metatest.Brokers(1)}, 0))
		report := c.lastReport()
		assert.True(t, report.GetDamaged() && !report.GetWithdraw())

		one.disk.Fail(nil)
		time.Sleep(2 * troubleInterval)
		report = c.lastReport()
		assert.False(t, report.GetDamaged())
		assert.EqualValues(t, 1, report.GetEndOffset())
	})
}

func TestDamageIsCutOffOnlyWhenNobodyCountsOnTheReplica(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		one, two, three := c.trio()
		c.store(one, "a")
		time.Sleep(time.Minute)
		c.spoil(one)
		c.wantCode(kerr.KafkaStorageError, errorOf(one.Read(reading(0))))
		report := c.lastReport()
		assert.True(t, report.GetWithdraw() && !report.GetDamaged())
		c.store(one, "b") // while the controller does nothing

		c.elect(2, 1, 3)
		assert.True(t, c.lastReport().GetWithdraw())
		assert.EqualValues(t, 2, c.status(one).End.Offset)
		c.elect(2, 3)
		c.wantHealed("a@0 b@0", one, two, three)
		aside, _ := one.disk.List(c.folder(one.disk) + "/damaged")
		assert.Empty(t, aside)
	})
}

func TestDamageIsNotCopiedAndCostsNoOtherPartitionItsStream(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		c.commit(create(alone(1, 2), alone(1, 2))...)
		one := c.start(1)
		c.store(one, "a")
		c.spoil(one) // while it is still trusted
		two := c.start(2)
		time.Sleep(lagTime)
		c.wantContents("", two)
		assert.Equal(t, []int32{1}, c.isr(0))
		assert.Equal(t, []int32{1, 2}, c.isr(1))
		assert.Contains(t, c.status(one).Trouble, "is damaged at offset 0")
		assert.Equal(t, 1, drain(c, &c.dials))
	})
}

func TestALostFolderIsNotTakenForAnEmptyLog(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		c.commit(create(alone(1))...)
		one := c.start(1)
		c.store(one, "a")
		time.Sleep(time.Minute)
		disk := c.kill(one)
		require.NoError(t, disk.Remove(c.folder(disk)))
		c.commit(metatest.Patch(orders, &metadatapb.PartitionPatch{Leader: new(image.NoLeader), Isr: metatest.Brokers(), LastKnown: metatest.Brokers(1)}, 0))
		one = c.restart(1, c.kill(c.restart(1, disk)))
		assert.True(t, c.lastReport().GetDamaged())

		c.elect(1) // uncleanly
		c.store(one, "b")
		c.wantHealed("b@2", one)
	})
}

func TestDeletingRecordsFreesTheFollowersWhoseDisksAreFull(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		one, two, three := c.trio()
		for range 10 {
			c.store(one, strings.Repeat("a", 600_000))
		}
		two.disk.Leave(100_000)
		three.disk.Leave(100_000)
		c.scribble(one, strings.Repeat("b", 600_000))
		c.elect(1)
		time.Sleep(time.Minute)
		assert.Equal(t, []int32{1}, c.isr(0))

		_, err := one.DeleteRecords(first, 10)
		require.NoError(t, err)
		c.wantHealed("bbbbbbbbbb@0", one, two, three)
		c.store(one, "c")
	})
}

func TestWhatCouldNotBeCopiedAgainIsKept(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		c.commit(create(metatest.Partition(1, 2))...)
		one, two := c.start(1), c.start(2)
		c.store(one, "a")
		c.store(one, "b")
		time.Sleep(time.Minute)
		c.spoil(one)
		c.spoil(two)
		c.wantCode(kerr.KafkaStorageError, errorOf(one.Read(reading(0))))
		c.elect(2)
		time.Sleep(lagTime)
		assert.Equal(t, []int32{2}, c.isr(0))

		_, err := two.DeleteRecords(first, 2)
		require.NoError(t, err)
		c.wantHealed("", one, two)
		strays, err := one.disk.List(logDir + "/strays")
		require.NoError(t, err)
		require.Len(t, strays, 1)
		assert.Contains(t, strays[0].Name, ".damaged.")
	})
}

func TestALoneLeaderGivesWayIfItsUncommittedDamageHoldsTheOthersBack(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		one, two, three := c.trio()
		disk := c.kill(two)
		c.kill(three)
		c.scribble(one, "a")
		c.commit(metatest.Patch(orders, &metadatapb.PartitionPatch{Isr: metatest.Brokers(1), Elr: metatest.Brokers(2)}, 0))
		time.Sleep(time.Minute)
		c.spoil(one)
		log, _ := one.findLog(first)
		require.Error(t, errorOf(log.Read(0, 1, 1, true)))
		assert.Nil(t, c.lastReport(), "nobody could take over")

		c.restart(2, disk)
		report := c.lastReport()
		assert.True(t, report.GetWithdraw() && report.GetDamaged())
	})
}

func TestAFollowerDropsABatchWhoseEpochDamageHasRaised(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		one, two, three := c.trio()
		c.store(one, "a")
		disk := c.kill(three)
		c.scribble(one, "b")
		c.elect(1, 2)
		c.store(one, "c")
		file, err := disk.Open(filepath.Join(c.folder(disk), "00000000000000000000.log"), os.O_RDWR)
		require.NoError(t, err)
		require.NoError(t, errors.Join(errorOf(file.WriteAt([]byte{1}, 15)), file.Close()))
		c.wantHealed("a@0 b@0 c@1", one, two, c.restart(3, disk))
	})
}
