package storage

import (
	"bytes"
	"errors"
	"math"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/batch"
)

// stopped returns a log of three segments and two epochs that was closed cleanly, and its batches.
func stopped(t require.TestingT, stride int64) (*rig, []byte) {
	r := newRig(t, small, func(s *Settings) { s.SegmentBytes = 420 })
	for i := range int64(12) {
		r.lead(int32(i / 7 * 2))
		require.NoError(t, r.Copy(r.epoch, r.Position().End.Offset, placed(i*stride, r.epoch, "k=1", "l=2")))
	}
	r.Commit(math.MaxInt64)
	all := r.all()
	r.stop()
	return r, all
}

// twin returns a rig with a copy of a stopped one's disk.
func (r *rig) twin() *rig {
	twin := *r
	twin.disk = r.disk.AfterCrash(nil)
	return &twin
}

func TestNoFlippedBitIsServed(t *testing.T) {
	for name, stride := range map[string]int64{"dense": 2, "with gaps": 9} {
		t.Run(name, func(t *testing.T) {
			sound, want := stopped(t, stride)
			batches := split(want)
			for _, name := range sound.names(sound.folder, dataSuffix)[1:] {
				path := sound.path(name)
				for at := 0; at < len(sound.content(path)); at += sweepStep() {
					for _, bit := range []byte{1, 2 << (at % 7)} {
						r := sound.twin()
						r.flip(path, at, bit)
						r.open(true)
						for _, b := range batches { // a reader that seeks
							h := b.Header()
							if span, err := r.Read(h.End()-1, math.MaxInt64, 1, true); err == nil {
								require.NotNil(t, span, "%s, byte %d", name, at)
								require.Equal(t, []byte(b), must(span.AppendTo(nil)), "%s, byte %d", name, at)
							}
							if found, err := r.FindTime(h.MaxTimestamp); err == nil {
								require.Equal(t, h.BaseOffset, found.Offset, "%s, byte %d", name, at)
							}
						}
						served, err := readFrom(r.Log, 0, 1000)
						require.True(t, unsound(err), "%s, byte %d: %v", name, at, err)
						require.True(t, bytes.HasPrefix(want, served))
						require.ErrorContains(t, r.Health().Damage, name)
					}
				}
			}
		})
	}
}

func TestDamageIsFoundAndHealedFromALeader(t *testing.T) {
	cut := func(segment, size int) func(*rig) {
		return func(r *rig) {
			path := r.segmentPath(segment, dataSuffix)
			r.put(path, r.content(path)[:size])
		}
	}
	remove := func(segment int) func(*rig) {
		return func(r *rig) { must(0, r.disk.Remove(r.segmentPath(segment, dataSuffix))) }
	}
	flip := func(r *rig) { r.flip(r.segmentPath(1, dataSuffix), 150, 4) }
	spoilCheckpoint := func(r *rig) { r.flip(r.path(checkpointName), 30, 1) }
	one := len(placed(0, 0, "k=1", "l=2"))
	for name, c := range map[string]struct {
		spoil      []func(*rig)
		incomplete bool
	}{
		"a flipped bit":                {[]func(*rig){flip}, false},
		"no first segment":             {[]func(*rig){remove(0)}, false},
		"no middle segment":            {[]func(*rig){remove(1)}, false},
		"a short middle segment":       {[]func(*rig){cut(1, one)}, false},
		"no last segment":              {[]func(*rig){remove(2)}, true},
		"a short last segment":         {[]func(*rig){cut(2, one)}, true},
		"no folder":                    {[]func(*rig){func(r *rig) { must(0, r.disk.Remove(r.folder)) }}, true},
		"no checkpoint, and a hole":    {[]func(*rig){spoilCheckpoint, remove(1)}, true},
		"no checkpoint, and a bad bit": {[]func(*rig){spoilCheckpoint, flip}, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				leader, want := stopped(t, 2)
				r := leader.twin()
				leader.open(true)
				for _, spoil := range c.spoil {
					spoil(r)
				}
				r.open(true)
				served, err := readFrom(r.Log, 0, 1000)
				require.True(t, bytes.HasPrefix(want, served))
				require.Equal(t, c.incomplete, r.Health().Incomplete)
				require.Equal(t, c.incomplete, err == nil)
				require.Error(t, r.Health().Err())
				require.False(t, c.incomplete && r.intact)

				require.NoError(t, r.Mend(r.epoch, true))
				r.cutPower(nil)
				require.Equal(t, Health{Incomplete: true}, r.Health())
				r.follow(leader, 200)
				require.Equal(t, want, r.all())
				r.Accept()
				stop := r.run(t)
				synctest.Wait()
				stop()
				r.reopen()
				require.True(t, r.intact)
				require.Empty(t, r.names(r.folder, asideName))
			})
		})
	}
}

func TestWhatDamageCostsIsKeptAside(t *testing.T) {
	for _, withCheckpoint := range []bool{true, false} {
		r, want := stopped(t, 2)
		r.flip(r.segmentPath(1, dataSuffix), 150, 4)
		if !withCheckpoint {
			require.NoError(t, r.disk.Remove(r.path(checkpointName)))
		}
		r.open(true)
		_, _ = readFrom(r.Log, 0, 1000)
		require.NoError(t, r.Mend(r.epoch, true))
		kept := len(r.all())
		for _, name := range r.names(r.path(asideName), "") {
			kept += len(r.content(filepath.Join(r.path(asideName), name)))
		}
		require.Equal(t, len(want), kept)

		r.stop()
		r.flip(r.path(checkpointName), 30, 1)
		r.open(true)
		require.True(t, r.Health().Incomplete, "a second fault must not hide the first")
	}
}

func TestDerivedFilesCanBeDoneWithout(t *testing.T) {
	for _, stride := range []int64{2, 9} {
		sound, want := stopped(t, stride)
		for name, spoil := range map[string]func(r *rig, path string){
			"missing":   func(r *rig, path string) { must(0, r.disk.Remove(path)) },
			"short":     func(r *rig, path string) { r.put(path, r.content(path)[:9]) },
			"flipped":   func(r *rig, path string) { r.flip(path, 11, 8) },
			"another's": func(r *rig, path string) { r.put(path, sound.content(sound.segmentPath(0, indexSuffix))) },
		} {
			r := sound.twin()
			for _, file := range slices.Concat(r.names(r.folder, indexSuffix), r.names(r.folder, producersSuffix)) {
				spoil(r, r.path(file))
			}
			r.open(true)
			require.Equal(t, want, must(readFrom(r.Log, 0, 1)), name)
			require.Equal(t, 7*stride, must(r.FindTime(7*stride)).Offset, name)
			require.NoError(t, r.Truncate(r.epoch, 7*stride), name)
			require.Equal(t, join(split(want)[:7]), r.all(), name)
			require.Equal(t, Health{}, r.Health(), name)
		}
	}
}

func TestLogIsRebuiltWithoutItsCheckpoint(t *testing.T) {
	for _, stride := range []int64{2, 9} {
		sound, want := stopped(t, stride)
		path := sound.path(checkpointName)
		for at := -1; at < len(sound.content(path)); at += 7 {
			r := sound.twin()
			if at < 0 {
				require.NoError(t, r.disk.Remove(path))
			} else {
				r.flip(path, at, 16)
			}
			r.open(true)
			require.False(t, r.intact, "nothing says that the log is as long as it was")
			require.Equal(t, Health{}, r.Health())
			require.Equal(t, want, r.all())
			require.Equal(t, 7*stride, r.EpochEnd(1).Offset)
			r.reopen()
			require.True(t, r.intact)
		}
	}
}

func TestBadManifestMakesTheStartUnclean(t *testing.T) {
	sound, want := stopped(t, 2)
	path := filepath.Join(dataDir, manifestName)
	for _, spoil := range []func(*rig){func(r *rig) { r.flip(path, 14, 1) }, func(r *rig) { must(0, r.disk.Remove(path)) }} {
		r := sound.twin()
		spoil(r)
		r.open(true)
		require.False(t, r.intact)
		require.Equal(t, want, r.all())
		r.reopen()
		require.True(t, r.intact)
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	sound, _ := stopped(t, 2)
	for _, path := range []string{filepath.Join(dataDir, manifestName), sound.path(checkpointName)} {
		r := sound.twin()
		content := r.content(path)
		be.PutUint32(content[8:], formatVersion+1)
		content = seal(content[:len(content)-sealBytes])
		r.put(path, content)
		_, err := r.newStore().Open(true)
		require.ErrorIs(t, err, errFormat)
		require.ErrorContains(t, err, path+", version 2")
		require.Equal(t, content, r.content(path))
	}
}

// FuzzRecovery opens a log that has any checkpoint with a good checksum, and any last segment.
func FuzzRecovery(f *testing.F) {
	sound, _ := stopped(f, 9)
	checkpointPath, lastPath := sound.path(checkpointName), sound.segmentPath(2, dataSuffix)
	checkpoint, last := sound.content(checkpointPath), sound.content(lastPath)
	checkpoint = checkpoint[len(beginSealed(checkpointKind)) : len(checkpoint)-sealBytes]
	f.Add(checkpoint, last)
	f.Add(checkpoint, slices.Concat[[]byte](last, placed(200, 2, "a=1"), placed(100, 2, "a=1")))
	f.Add(checkpoint[:50], last[:100])
	for at := range checkpoint {
		changed := slices.Clone(checkpoint)
		changed[at] ^= 0x81
		f.Add(changed, last)
	}
	f.Fuzz(func(t *testing.T, checkpoint, last []byte) {
		r := sound.twin()
		r.t = t
		r.put(checkpointPath, seal(append(beginSealed(checkpointKind), checkpoint...)))
		r.put(lastPath, last)
		r.open(false)
		at := r.Position()
		require.True(t, 0 <= at.Start && at.Start <= at.HighWatermark && at.HighWatermark <= at.End.Offset, "%+v", at)
		served, err := readFrom(r.Log, at.Start, 100)
		require.Equal(t, err != nil, r.Health().Damage != nil, "%v", err)
		var end int64
		for _, b := range split(served) {
			require.GreaterOrEqual(t, b.Header().BaseOffset, end)
			end = b.Header().End()
		}
		if _, err := r.FindTime(50); err != nil {
			require.True(t, r.Health().Damage != nil || unsound(err) || errors.Is(err, batch.ErrBadRecord), "%v", err)
		}
		require.NoError(t, r.Mend(r.epoch, true))
		at = r.Position()
		r.reopen()
		require.Equal(t, at.End.Offset, r.Position().End.Offset)
	})
}

func TestARaisedEpochAfterTheCheckpointIsNotTakenForATornEnd(t *testing.T) {
	const lastByteOfEpoch = 15
	r := newRig(t)
	r.fill(3)
	r.cutPower(func() bool { return true })
	r.flip(r.segmentPath(0, dataSuffix), lastByteOfEpoch, 4)
	r.cutPower(func() bool { return true })
	require.Equal(t, Health{Incomplete: true}, r.Health())
	require.Len(t, r.names(r.path(asideName), dataSuffix), 1)
}

func TestFirstSegmentOutlivesAPowerCutIfTheSecondDoes(t *testing.T) {
	for lost := range 40 {
		r := newRig(t, small)
		r.fill(12)
		want := r.all()
		r.cutPower(func() bool {
			lost--
			return lost != -1
		})
		require.Equal(t, Health{}, r.Health())
		require.Zero(t, r.Position().Start)
		require.True(t, bytes.HasPrefix(want, r.all()))
	}
}

func TestScrubFindsDamageThatNobodyReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, small)
		r.config = Config{ScrubInterval: 100 * time.Hour, ScrubBytesPerSecond: checkWindow / 60}
		r.fill(50)
		restartAfter := func(d time.Duration) {
			r.reopen()
			stop := r.run(t)
			time.Sleep(d)
			stop()
		}
		restartAfter(102 * time.Hour)
		require.Equal(t, Health{}, r.Health())
		r.flip(r.segmentPath(9, dataSuffix), 100, 1)
		restartAfter(98 * time.Hour)
		require.Equal(t, Health{}, r.Health())
		// It is due at the first look, and each of the ten segments takes a minute.
		restartAfter(time.Hour + 8*time.Minute)
		require.Equal(t, Health{}, r.Health())
		restartAfter(time.Hour + 10*time.Minute)
		require.ErrorContains(t, r.Health().Damage, "at offset 46")
	})
}
