package kraft

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

func TestABatchIsOneStepAtItsLastOffset(t *testing.T) {
	r := readLog(t, []record{newTopic("a"), newPartition("a", 0, nil), newPartition("a", 1, nil)}, []record{noOp}).requireClean(t)
	assert.Equal(t, []int64{0, 3, 4}, r.offsets)
	assert.Equal(t, map[int64]string{0: "", 3: "topic a created, 2 new partitions", 4: ""}, r.summaries)
	assert.Equal(t, timeAt(4), r.Image().Provenance().Time.UnixMilli())
	assert.Equal(t, raftlog.Leader{ID: 1, Epoch: 1}, r.Image().Provenance().Controller)
	assert.True(t, Made(r.images[0]))
}

func TestACommittedTransactionIsOneStep(t *testing.T) {
	r := readLog(t, []record{newTopic("a"), begin, newTopic("b")}, []record{newTopic("c")}, []record{end, newTopic("d")}).requireClean(t)
	assert.Equal(t, []int64{0, 1, 5, 6}, r.offsets)
	assert.Equal(t, []string{"a"}, topicsOf(r.images[1]))
	assert.Equal(t, []string{"a", "b", "c"}, topicsOf(r.images[5]))
	assert.Equal(t, "a transaction with topic b created, topic c created", r.summaries[5])
}

func TestATransactionThatDoesNotEndWellIsReportedAndNotApplied(t *testing.T) {
	r := readLog(t, []record{newTopic("a"), begin, newTopic("b")}, []record{elected(2)}, []record{abort, newTopic("c")},
		[]record{begin, newTopic("d"), newTopic("e")})
	assert.Equal(t, []string{"a", "c"}, topicsOf(r.Image()))
	assert.Equal(t, []int64{0, 1, 5, 6}, r.offsets)
	assert.EqualValues(t, 2, r.Image().Provenance().Controller.ID)
	assert.Equal(t, []string{
		`the transaction "move" from offset 2 was aborted ("failover"); records not applied: 1`,
		`the transaction "move" from offset 7 has no end in this log; records not applied: 2`,
	}, r.notices)
	assert.Equal(t, r.notices[0], r.summaries[5])
	assert.Empty(t, r.faults)

	r = readLog(t, []record{end, begin, newTopic("a"), begin, newTopic("b"), end})
	assert.Equal(t, []string{"b"}, topicsOf(r.Image()))
	require.Len(t, r.faults, 2)
	assert.Contains(t, r.faults[0], "at offset 1 (no transaction is open)")
	assert.Contains(t, r.faults[1], "at offset 2 (another transaction begins before its end")
}

func TestASnapshotMayEndWithinABatch(t *testing.T) {
	r := read(t, folderOf(t, map[string][]byte{
		segmentAt(0):  segment(0, []record{elected(1)}, []record{newTopic("a"), newTopic("b")}),
		snapshotAt(1): snapshotOf(1, []record{newTopic("a")}),
	}), newest).requireClean(t)
	assert.Equal(t, []string{"a", "b"}, topicsOf(r.Image()))
}

// threeBatches creates topic a at offset 1 and topic b at offset 2, whose batch begins at the byte returned.
func threeBatches() (content []byte, lastAt int) {
	content = segment(0, []record{elected(1)}, []record{newTopic("a")})
	return append(content, segment(2, []record{newTopic("b")})...), len(content)
}

func TestATornTailIsReportedAndAllBeforeItFed(t *testing.T) {
	content, lastAt := threeBatches()
	tails := [][]byte{make([]byte, 500)}
	for size := 1; size < len(content)-lastAt; size++ {
		tails = append(tails, content[lastAt:lastAt+size])
	}
	for _, tail := range tails {
		r := read(t, folderOf(t, map[string][]byte{segmentAt(0): slices.Concat(content[:lastAt], tail)}), newest)
		require.NoError(t, r.err)
		require.Len(t, r.notices, 1)
		assert.Contains(t, r.notices[0], "the batch at offset 2 was not written whole")
		assert.Equal(t, []string{"a"}, topicsOf(r.Image()))
	}
}

func TestDamageEndsTheReadingAndIsNamed(t *testing.T) {
	for problem, spoil := range map[string]func(batch []byte){
		"does not match its checksum":                  func(b []byte) { b[len(b)-5] ^= 1 },
		"is at offset 3, where 2 is due":               func(b []byte) { b[7] = 3 },
		"no record batch begins here":                  func(b []byte) { b[16] = 0 },
		"claims a length of 2147483647 bytes":          func(b []byte) { binary.BigEndian.PutUint32(b[8:], 1<<31-1) },
		"claims more bytes than its records have":      func(b []byte) { b[10]++ },
		"is compressed":                                func(b []byte) { b[22] = 1; sealed(b) },
		"does not hold one record for each of its off": func(b []byte) { b[26] = 1; sealed(b) },
	} {
		content, lastAt := threeBatches()
		spoil(content[lastAt:])
		r := read(t, folderOf(t, map[string][]byte{segmentAt(0): content}), newest)
		require.ErrorIs(t, r.err, raftlog.ErrDamaged, problem)
		assert.ErrorContains(t, r.err, problem)
		assert.ErrorContains(t, r.err, segmentAt(0))
		assert.Equal(t, []string{"a"}, topicsOf(r.Image()), problem)
	}
}

func TestTheHistoryGoesOnFromTheSnapshotAfterDamageOrAGap(t *testing.T) {
	content, lastAt := threeBatches()
	files := map[string][]byte{
		segmentAt(0): content[:len(content)-1], // which is damage, where it is not the last
		segmentAt(3): segment(3, []record{noOp}, []record{newTopic("c")}),
	}
	require.ErrorIs(t, read(t, folderOf(t, files), oldest).err, raftlog.ErrDamaged)

	files[snapshotAt(3)] = snapshotOf(3, []record{newTopic("a"), newTopic("b")})
	r := read(t, folderOf(t, files), oldest)
	require.NoError(t, r.err)
	assert.Equal(t, []int64{0, 1, 3, 4}, r.offsets)
	assert.Equal(t, []string{"a", "b", "c"}, topicsOf(r.Image()))
	require.Len(t, r.faults, 1)
	assert.Contains(t, r.faults[0], "the log is damaged, and the history goes on from a later snapshot")

	files[segmentAt(0)] = content[:lastAt]
	assert.Equal(t, []int64{0, 3}, read(t, folderOf(t, files), oldest).requireClean(t).restored)

	delete(files, snapshotAt(3))
	r = read(t, folderOf(t, files), oldest)
	require.ErrorIs(t, r.err, raftlog.ErrDamaged)
	assert.ErrorContains(t, r.err, "offsets 2 to 2, which come before it, are missing")
}

func TestDamageBeforeTheSnapshotDoesNotMatter(t *testing.T) {
	content, lastAt := threeBatches()
	content[lastAt-5] ^= 1
	r := read(t, folderOf(t, map[string][]byte{segmentAt(0): content, snapshotAt(1): snapshotOf(1, []record{newTopic("a")})}), newest)
	assert.Equal(t, []string{"a", "b"}, topicsOf(r.requireClean(t).Image()))
}

func TestAFolderWithNothingToReadSaysSo(t *testing.T) {
	formatted := map[string][]byte{segmentAt(0): nil, "00000000000000000000-0000000000.checkpoint": snapshotOf(-1)}
	assert.ErrorContains(t, read(t, folderOf(t, formatted), newest).err, "holds no metadata that can be read")

	dir := folderOf(t, nil)
	require.NoError(t, os.Mkdir(filepath.Join(dir, segmentAt(0)), 0o700))
	assert.ErrorContains(t, read(t, dir, newest).err, "is not a regular file")
}

type refusingFeed struct{ err error }

func (refusingFeed) Restore(raftlog.Snapshot) error                     { return nil }
func (f refusingFeed) Commit(raftlog.Position, *metadatapb.Batch) error { return f.err }

func TestAFeedThatStopsIsToldOfWhatWasSkippedSoFar(t *testing.T) {
	folder, err := Open(folderOf(t, map[string][]byte{segmentAt(0): segment(0, []record{elected(1)}, []record{metadata(99, 0)})}))
	require.NoError(t, err)
	enough, r := errors.New("enough"), new(reading)
	require.ErrorIs(t, folder.Replay(oldest, refusingFeed{enough}, r.report), enough)
	assert.Len(t, r.faults, 1)
}

func BenchmarkReplay(b *testing.B) {
	const count = 1_000_000
	idle, partitions := [][]record{{elected(1)}}, [][]record{}
	for i := range count {
		idle = append(idle, []record{noOp})
		topic := string(rune('a' + i/(count/10)))
		if i%(count/10) == 0 {
			partitions = append(partitions, []record{newTopic(topic)})
		}
		if i%1000 == 0 {
			partitions = append(partitions, nil)
		}
		partitions[len(partitions)-1] = append(partitions[len(partitions)-1], newPartition(topic, i%(count/10), nil))
	}
	for name, files := range map[string]map[string][]byte{
		"a million idle batches":             {segmentAt(0): segment(0, idle...)},
		"a snapshot of a million partitions": {snapshotAt(5): snapshotOf(5, partitions...)},
	} {
		folder, err := Open(folderOf(b, files))
		require.NoError(b, err)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, folder.Replay(newest, loader.New(loader.Config{}), func(err error) { b.Error(err) }))
			}
		})
	}
}
