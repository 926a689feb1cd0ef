package storage

import (
	"context"
	"fmt"
	"math"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/disk"
)

// compacted gives each batch a segment of its own.
func compacted(s *Settings) {
	s.Compact, s.SegmentBytes, s.DeleteRetentionMs = true, 1, time.Hour.Milliseconds()
}

// commit appends and commits a batch for each list of records.
func (r *rig) commit(batches ...string) {
	for _, pairs := range batches {
		r.Commit(r.add(plain(nowMs(), strings.Fields(pairs)...)).End)
	}
}

// show lists the records with their offsets, and "()" for a batch that has none.
func (r *rig) show() string {
	var words []string
	for _, b := range split(r.all()) {
		if b.Header().Count == 0 {
			words = append(words, fmt.Sprint(b.Header().BaseOffset, ":()"))
		}
		for _, record := range recordsOf([]batch.Batch{b}, 0) {
			word := fmt.Sprint(record.Offset, ":", record.key)
			if !record.tombstone {
				word += "=" + record.value
			}
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}

// compact makes passes until none is due, and returns how many.
func (r *rig) compact() (passes int) {
	for must(r.clean(context.Background())) {
		passes++
		require.Less(r.t, passes, 1000)
	}
	return passes
}

func merging(s *Settings) { s.SegmentBytes = 1 << 20 }

func TestCompactionKeepsEachKeysLatestCommittedRecord(t *testing.T) {
	r := newRig(t, compacted)
	r.commit("a=1 b=1 c=1", "a=2 =keyless", "d=", "a=3 b=2", "b=3")
	r.add(plain(1, "c=2"))
	r.add(plain(1, "a=4"))
	before := must(r.Read(3, 5, 1000, true))
	r.configure(func(s *Settings) { s.SegmentBytes, s.DeleteDelayMs = 1<<20, 60_000 })
	require.Equal(t, 1, r.compact())
	const want = "2:c=1 5:d= 6:a=3 8:b=3 9:c=2 10:a=4"
	require.Equal(t, want, r.show())
	require.Len(t, recordsOf(split(must(before.AppendTo(nil))), 0), 2, "a reader may finish")
	r.cutPower(nil)
	require.Equal(t, want, r.show())
	require.Equal(t, []string{"00000000000000000000.1.log", "00000000000000000009.log", "00000000000000000010.log"}, r.names(r.folder, dataSuffix))
}

func TestCompactionKeepsCodecsAndTimestamps(t *testing.T) {
	for codec := batch.Uncompressed; codec <= batch.Zstd; codec++ {
		for _, attributes := range []batch.Attributes{0, batch.LogAppendTime} {
			r := newRig(t, compacted)
			r.add(build(batch.Header{ProducerID: batch.NoProducer, Attributes: attributes}, codec, 77, "a=1", "b", "a=2", "c=1"))
			r.commit("c=2", "end=")
			r.compact()
			require.Equal(t, "1:b 2:a=2 4:c=2 5:end=", r.show())
			h := split(r.all())[0].Header()
			require.Equal(t, attributes|batch.DeleteHorizon|batch.Attributes(codec), h.Attributes)
			require.Equal(t, []int64{4, 77}, []int64{h.End(), h.MaxTimestamp})
			require.Equal(t, []int64{1, 77}, []int64{must(r.FindTime(0)).Offset, must(r.FindTime(0)).Timestamp})
		}
	}
}

func TestTombstonesGoAtTheirHorizon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, compacted)
		r.commit("a=1 b=1", "a c=1", "end=")
		time.Sleep(5 * time.Hour) // the time runs from the first pass
		stop := r.run(t)
		time.Sleep(30 * time.Minute)
		stop()
		r.reopen()
		r.run(t)
		time.Sleep(29 * time.Minute)
		require.Equal(t, "1:b=1 2:a 3:c=1 4:end=", r.show())
		time.Sleep(2 * time.Minute)
		require.Equal(t, "1:b=1 3:c=1 4:end=", r.show())
	})
}

func TestCompactionLeavesHeadersForFollowers(t *testing.T) {
	r := newRig(t, compacted)
	r.commit("a=0", "a=1")
	r.add(sequenced(7, 0, 0, "a=2"))
	r.add(sequenced(7, 0, 1, "a=3", "a=4"))
	r.lead(3)
	r.commit("a=5", "a=6", "a=7", "=keyless", "end=")
	r.configure(merging)
	r.compact()
	require.Equal(t, "0:() 3:() 5:() 7:a=7 8:() 9:end=", r.show())

	follower := newRig(t)
	follower.follow(r, 1)
	require.Equal(t, r.all(), follower.all())
	require.EqualValues(t, 5, follower.EpochEnd(0).Offset)
	require.Equal(t, Appended{3, 5, 1, true}, follower.add(sequenced(7, 0, 1, "a=3", "a=4")))

	r.configure(func(s *Settings) { s.SegmentBytes, s.ProducerExpiryMs = 1, -1 })
	r.retain()
	r.commit("end=")
	r.configure(merging)
	r.compact()
	require.Equal(t, "0:() 5:() 7:a=7 9:end= 10:end=", r.show())
}

func TestDirtyRatioDelaysAPass(t *testing.T) {
	r := newRig(t, compacted, func(s *Settings) { s.MinDirtyRatio = 0.5 })
	r.commit("a=1", "b=1", "c=1", "a=2")
	require.Equal(t, 1, r.compact())
	r.reopen()
	r.commit("b=2", "c=2", "d=1")
	require.Zero(t, r.compact())
	r.commit("d=2")
	require.Equal(t, 1, r.compact())
}

func TestCompactionLags(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, compacted, func(s *Settings) { s.MinCompactionLagMs = time.Hour.Milliseconds() })
		r.run(t)
		r.commit("a=1 a=2", "end=")
		time.Sleep(59 * time.Minute)
		require.Equal(t, "0:a=1 1:a=2 2:end=", r.show())
		time.Sleep(2 * time.Minute)
		require.Equal(t, "1:a=2 2:end=", r.show())
	})
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, compacted, merging, func(s *Settings) { s.MinDirtyRatio, s.MaxCompactionLagMs = 1, time.Hour.Milliseconds() })
		r.run(t)
		r.commit("a=1 a=2")
		time.Sleep(59 * time.Minute)
		require.Equal(t, "0:a=1 1:a=2", r.show())
		time.Sleep(2 * time.Minute)
		require.Equal(t, "1:a=2", r.show())
	})
}

func TestPolicyTakesEffectAndIdleLogsCostNothing(t *testing.T) {
	for _, noCleaner := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, compacted, func(s *Settings) { s.Compact = false })
			r.config.NoCleaner = noCleaner
			r.reopen()
			r.run(t)
			r.commit("a=1 a=2", "end=")
			time.Sleep(time.Hour)
			require.Equal(t, "0:a=1 1:a=2 2:end=", r.show())
			r.configure(compacted)
			time.Sleep(time.Hour)
			require.Equal(t, noCleaner, strings.Contains(r.show(), "a=1"))

			r.failOn("", "", syscall.EIO)
			time.Sleep(24 * time.Hour)
			require.Equal(t, Health{}, r.Health())
			r.mu.Lock()
			require.Equal(t, cleanerWatch{}, r.cleanerWatch)
			r.mu.Unlock()

			r.disk.Fail(nil)
			r.configure(func(s *Settings) { s.RetentionMs = 1000 })
			time.Sleep(time.Hour)
			require.Empty(t, r.show())
		})
	}
}

func TestSmallKeyMapTakesSeveralPasses(t *testing.T) {
	r := newRig(t, compacted)
	r.config.CleanerBufferBytes = 3 * keyBytes
	r.reopen()
	r.commit("a=1 b=1 c=1 d=1 e=1 a=2 b=2 c=2 d=2 e=2", "end=")
	require.Equal(t, 4, r.compact())
	require.Equal(t, "5:a=2 6:b=2 7:c=2 8:d=2 9:e=2 10:end=", r.show())
}

func TestCleanSegmentsAreNotRewritten(t *testing.T) {
	r := newRig(t, compacted)
	r.commit("a=1", "b=1 b=2", "c=1", "end=")
	r.compact()
	require.Equal(t, []string{"00000000000000000001.1.log"}, r.names(r.folder, ".1"+dataSuffix))
}

func TestCrashAtAnyPointOfAPassLeavesTheOldOrTheNew(t *testing.T) {
	sound := newRig(t, compacted, func(s *Settings) { s.IndexInterval = 0 })
	sound.commit("a=1 b=1", "a=2", "c=1", "a=3 d=1", "b=2", "end=")
	sound.configure(merging)
	old := sound.show()
	sound.stop()
	const compacted = "0:() 3:c=1 4:a=3 5:d=1 6:b=2 7:end="
	for count, failed := 0, true; failed; count++ {
		// The power cut takes everything, nothing, or all but one thing, or only one.
		for choice := 0; choice < 24; choice += sweepStep() {
			r := sound.twin()
			r.open(true)
			left := count
			r.disk.Fail(func(string, string) error {
				if left--; left < 0 {
					return syscall.EIO
				}
				return nil
			})
			_, _ = r.clean(t.Context())
			asked := 0
			r.cutPower(func() bool {
				asked++
				return (asked == choice/2) == (choice%2 == 0)
			})
			failed = left < 0
			require.Contains(t, []string{old, compacted}, r.show())
			require.Equal(t, Health{}, r.Health())
			r.compact()
			require.Equal(t, compacted, r.show())
			require.Len(t, r.names(r.folder, dataSuffix), 2)
			require.Empty(t, r.names(r.folder, disk.TempSuffix))
			require.NoError(t, r.store.Close(false))
		}
	}
}

func TestLogChangesDuringAPass(t *testing.T) {
	for want, change := range map[string]func(*rig){
		"0:() 2:a=3 3:end= 4:new=": func(r *rig) { r.commit("new=") },
		"0:a=1 1:new=": func(r *rig) {
			must(0, r.Truncate(0, 1))
			r.commit("new=")
		},
		"2:a=3 3:end=": func(r *rig) { must(0, r.MoveStart(0, 2)) },
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, compacted)
			r.commit("a=1", "a=2", "a=3", "end=")
			r.configure(merging)
			gate := r.gate(dataSuffix + disk.TempSuffix)
			stop := r.run(t)
			synctest.Wait()
			require.Len(t, r.names(r.folder, disk.TempSuffix), 1)
			change(r)
			close(gate)
			time.Sleep(time.Second)
			stop()
			require.Equal(t, want, r.show())
			require.Empty(t, r.names(r.folder, disk.TempSuffix))
			r.reopen()
			require.Equal(t, want, r.show())
		})
	}
}

func TestAppendsGoOnWhileASwapIsSynced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, compacted)
		r.commit("a=1 a=2", "end=")
		require.NoError(t, r.flush())
		gate := r.gate(checkpointName + disk.TempSuffix)
		r.run(t)
		synctest.Wait()
		r.commit("new=")
		require.Equal(t, "1:a=2 2:end= 3:new=", r.show())
		close(gate)
	})
}

func TestCompactionWaitsForSpace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, compacted)
		r.commit("a=1 a="+strings.Repeat("x", 200<<10), "end=")
		r.disk.Leave(200 << 10)
		r.run(t)
		time.Sleep(time.Hour)
		require.Equal(t, Health{}, r.Health())
		require.True(t, strings.HasPrefix(r.show(), "0:a=1"))
		r.disk.Leave(1 << 20)
		time.Sleep(2 * cleanerRetry)
		require.True(t, strings.HasPrefix(r.show(), "1:a=x"))
	})
}

func TestCompactionDoesNotLaunderDamage(t *testing.T) {
	r := newRig(t, compacted)
	r.commit("a=1 a=2 b=1", "end=")
	path := r.segmentPath(0, dataSuffix)
	r.flip(path, len(r.content(path))-2, 1)
	_, err := r.clean(t.Context())
	require.ErrorIs(t, err, batch.ErrCorrupt)
	require.Error(t, r.Health().Damage)
	require.Equal(t, path, r.segmentPath(0, dataSuffix))
}

func TestCompactedLogIsRebuiltWithoutItsCheckpoint(t *testing.T) {
	r := newRig(t, compacted)
	r.commit("a=1", "a=2", "a=3", "end=")
	old := r.content(r.segmentPath(0, dataSuffix))
	r.configure(merging)
	r.compact()
	r.stop()
	r.put(r.path(segmentID{}.name(dataSuffix)), old)
	require.NoError(t, r.disk.Remove(r.path(checkpointName)))
	r.open(false)
	require.Equal(t, "0:() 2:a=3 3:end=", r.show())
	require.Equal(t, Health{}, r.Health())
}

func TestLongestHorizonDoesNotOverflow(t *testing.T) {
	r := newRig(t, compacted, func(s *Settings) { s.DeleteRetentionMs = math.MaxInt64 })
	r.commit("a", "end=")
	require.Equal(t, 1, r.compact())
	require.Equal(t, "0:a 1:end=", r.show())
}

func TestAProducersLastBatchStaysUntilALaterOneCannotBeCutOff(t *testing.T) {
	for name, later := range map[string]struct {
		batch     batch.Batch
		committed int64
	}{
		"of a new epoch": {sequenced(7, 1, 0, "x=1"), 3},
		"half committed": {sequenced(7, 0, 1, "x=1", "y=1"), 4},
	} {
		r := newRig(t, compacted)
		r.commit("first=1")
		r.add(sequenced(7, 0, 0, "a=1"))
		r.commit("a=2")
		r.add(later.batch)
		r.Commit(later.committed)
		r.configure(merging)
		r.compact()
		require.Contains(t, r.show(), " 1:() 2:a=2", name)
		r.stop()
	}
}
