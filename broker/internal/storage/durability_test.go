package storage

import (
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/records"
)

// watch counts the operations of one kind on each segment's file of batches.
func (r *rig) watch(watched string) func() map[string]int {
	var mu sync.Mutex
	counts := map[string]int{}
	r.disk.Fail(func(op, path string) error {
		mu.Lock()
		defer mu.Unlock()
		if op == watched && strings.HasSuffix(path, dataSuffix) {
			counts[filepath.Base(path)]++
		}
		return nil
	})
	return func() map[string]int {
		r.disk.Fail(nil)
		return counts
	}
}

func (r *rig) failOn(failing, suffix string, err error) {
	r.disk.Fail(func(op, path string) error {
		if (op == failing || failing == "") && strings.HasSuffix(path, suffix) {
			return err
		}
		return nil
	})
}

func TestRecoveryReadsOnlyTheUnflushedTail(t *testing.T) {
	r := newRig(t, small)
	r.fill(22)
	require.NoError(t, r.flush())
	r.fill(5)
	want := r.all()
	require.NoError(t, r.store.Close(false))
	// Were the flushed part of the segment read, this would end the log.
	flushed := r.segmentPath(4, dataSuffix)
	r.flip(flushed, 70, 1)
	reads := r.watch("read")
	r.open(false)
	require.Equal(t, map[string]int{"00000000000000000020.log": 1, "00000000000000000025.log": 1}, reads())
	r.flip(flushed, 70, 1)
	require.Equal(t, want, r.all())

	r.stop()
	opens := r.watch("open")
	r.open(true)
	require.Empty(t, opens())
	require.True(t, r.intact)
}

func TestAppendsShareASync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var moves atomic.Int32
		r := newRig(t, func(s *Settings) { s.FlushMessages = 1 })
		r.config.Moved = func(records.Partition) { moves.Add(1) }
		r.reopen()
		syncs := r.watch("sync")
		r.fill(100)
		require.Zero(t, r.Position().Settled)
		r.run(t)
		synctest.Wait()
		require.EqualValues(t, 100, r.Position().Settled)
		require.Equal(t, map[string]int{"00000000000000000000.log": 1}, syncs())
		require.EqualValues(t, 1, moves.Load())
		r.cutPower(nil)
		require.EqualValues(t, 100, r.Position().End.Offset)
	})
}

func TestAppendsGoOnDuringASync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(s *Settings) { s.FlushMessages = 1 })
		gate := r.gate(dataSuffix)
		r.run(t)
		r.fill(1)
		synctest.Wait()
		for range 50 {
			r.fill(1)
			synctest.Wait() // which would never return if another syncer were waiting for the log
		}
		require.Zero(t, r.Position().Settled)
		for _, settled := range []int64{1, 51} {
			gate <- struct{}{}
			synctest.Wait()
			require.Equal(t, settled, r.Position().Settled)
		}
	})
}

func TestTimersSyncALog(t *testing.T) {
	for _, flushMs := range []int64{100, unconfigured.FlushMs} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, func(s *Settings) { s.FlushMs = flushMs })
			r.run(t)
			// A timer that fires while the log has failed must not be its last.
			r.fill(1)
			r.failOn("write", dataSuffix, syscall.EIO)
			_, err := r.Append(0, plain(1, "a=1"))
			require.ErrorIs(t, err, syscall.EIO)
			time.Sleep(2 * writeBackAfter)
			r.disk.Fail(nil)
			require.NoError(t, r.Mend(0, false))

			r.fill(2)
			time.Sleep(time.Duration(min(flushMs, writeBackAfter.Milliseconds())+1) * time.Millisecond)
			r.cutPower(nil)
			require.EqualValues(t, 3, r.Position().End.Offset)
		})
	}
}

func TestFullDiskTakesRecordsAgainWhenSpaceReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, small)
		r.run(t)
		r.fill(12)
		want := r.all()
		r.disk.Leave(40)
		_, err := r.Append(0, plain(1, "a=1"))
		require.ErrorIs(t, err, syscall.ENOSPC)
		time.Sleep(2 * writeBackAfter)
		require.Equal(t, Health{Full: r.store.Unusable()}, r.Health())
		require.ErrorContains(t, r.Health().Err(), "is full")
		require.True(t, r.store.Directories()[0].Full)
		require.Equal(t, want, r.all())
		_, err = r.store.Create(partition(1), "orders")
		require.ErrorContains(t, err, "is full")

		r.disk.Leave(1 << 30)
		time.Sleep(2 * writeBackAfter)
		require.Equal(t, Health{}, r.Health())
		r.cutPower(nil)
		require.Equal(t, want, r.all())
		r.fill(1)
	})
}

func TestDiskCountsAsFullBeforeItIs(t *testing.T) {
	r := newRig(t, func(s *Settings) { s.SegmentBytes = 1 })
	r.disk.Leave(24 << 20)
	b := plain(1, "a="+strings.Repeat("x", 200<<10))
	for range 250 {
		if _, err := r.Append(0, b); err != nil {
			require.ErrorContains(t, err, "is full")
			break
		}
	}
	require.Error(t, r.Health().Full)
	r.stop() // the reserve has room for a checkpoint
}

func TestDeletingRecordsFreesAFullDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(s *Settings) { s.SegmentBytes, s.DeleteDelayMs = 1, 60_000 })
		r.run(t)
		for range 10 {
			r.Commit(r.add(plain(1, "a="+strings.Repeat("x", 50<<10))).End)
		}
		time.Sleep(2 * writeBackAfter)
		r.disk.Leave(0)
		require.NoError(t, r.MoveStart(0, 1))
		time.Sleep(2 * tendPause)
		r.disk.Leave(0)
		require.NoError(t, r.MoveStart(0, 8))
		time.Sleep(2 * tendPause)
		require.Equal(t, Health{}, r.Health())
		r.cutPower(nil)
		require.Equal(t, Health{}, r.Health())
		require.EqualValues(t, 8, r.Position().Start)
		require.Len(t, split(r.all()), 2)
	})
}

func TestFailedDiskTakesItsLogsOfflineUntilItWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, small)
		other := must(r.store.Create(partition(1), "orders"))
		other.Fence(0)
		r.run(t)
		r.fill(12)
		want := r.all()
		r.failOn("", "", syscall.EIO)
		_, err := r.Append(0, plain(1, "a=1"))
		require.ErrorIs(t, err, syscall.EIO)
		time.Sleep(2 * tendPause)
		require.ErrorIs(t, other.Health().Failure, syscall.EIO)
		require.ErrorIs(t, r.store.Directories()[0].Failure, syscall.EIO)
		require.Len(t, r.store.HealthChanged, 1)
		_, err = r.Read(0, 12, 1000, true)
		require.ErrorIs(t, err, syscall.EIO)
		require.ErrorIs(t, r.Mend(0, false), syscall.EIO)

		r.disk.Fail(nil)
		time.Sleep(2 * tendPause)
		require.ErrorIs(t, r.Mend(1, false), ErrFenced)
		for _, l := range []*Log{r.Log, other} {
			require.NoError(t, l.Mend(0, false))
			require.Equal(t, Health{}, l.Health())
		}
		require.Equal(t, want, r.all())

		must(other.Append(0, plain(1, "a=1")))
		time.Sleep(2 * writeBackAfter)
		r.cutPower(nil)
		require.Equal(t, want, r.all())
		require.EqualValues(t, 1, r.store.Find(partition(1)).Position().End.Offset)
	})
}

func TestFailedSyncSettlesNothingAndFailsOneLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(s *Settings) { s.FlushMessages = 1 })
		r.failOn("sync", dataSuffix, syscall.EIO)
		r.fill(3)
		r.run(t)
		time.Sleep(2 * tendPause)
		require.ErrorIs(t, r.Health().Failure, syscall.EIO)
		require.Zero(t, r.Position().Settled)
		require.NoError(t, r.store.Unusable())

		writes := r.watch("write")
		require.NoError(t, r.Mend(0, false))
		require.NotEmpty(t, writes(), "the kernel may have dropped what it failed to sync")
		synctest.Wait()
		require.EqualValues(t, 3, r.Position().Settled)
	})
}

func TestLogThatComesBackShorterIsIncomplete(t *testing.T) {
	r := newRig(t)
	r.fill(3)
	r.failOn("sync", dataSuffix, syscall.EIO)
	require.Error(t, r.flush())
	r.disk.Fail(nil)
	r.put(r.segmentPath(0, dataSuffix), nil)
	require.NoError(t, r.Mend(0, false))
	require.Equal(t, Health{Incomplete: true}, r.Health())
}

func TestRunningOutOfFilesFailsOnlyTheAppend(t *testing.T) {
	r := newRig(t)
	r.failOn("open", dataSuffix, syscall.EMFILE)
	_, err := r.Append(0, plain(1, "a=1"))
	require.ErrorIs(t, err, syscall.EMFILE)
	r.disk.Fail(nil)
	r.reopen()
	require.True(t, r.intact)
	r.fill(1)
}
