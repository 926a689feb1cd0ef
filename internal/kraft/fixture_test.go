package kraft

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// These tests read the folders that Kafka itself wrote. docs/kafka-metadata.md says how to make them again.

var releases = []string{"3.9.1", "4.4.0"}

// eachFixture runs a test on a copy of each fixture, and gives it what that copy's whole log comes to.
func eachFixture(t *testing.T, test func(t *testing.T, dir string, whole *reading)) {
	for _, release := range releases {
		t.Run(release, func(t *testing.T) {
			dir := t.TempDir()
			require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", release))))
			dir = filepath.Join(dir, folderName)
			test(t, dir, read(t, dir, oldest).requireClean(t))
		})
	}
}

func filesOf(tb testing.TB, dir string) *files {
	all, err := openFiles(dir)
	require.NoError(tb, err)
	tb.Cleanup(all.Close)
	return all
}

func recordsOf(img *image.MetadataImage) (all []string) {
	for record := range img.Records() {
		all = append(all, prototext.Format(record))
	}
	return all
}

func requireSame(t *testing.T, want, got *image.MetadataImage) {
	t.Helper()
	require.Equal(t, recordsOf(want), recordsOf(got))
	require.Equal(t, want.Provenance(), got.Provenance())
}

// Kafka's snapshots state what its log leaves to replay, the leader epochs and partition epochs above all.
func TestTheLogLeadsToEachOfKafkasSnapshots(t *testing.T) {
	eachFixture(t, func(t *testing.T, dir string, whole *reading) {
		snapshots := filesOf(t, dir).snapshots
		require.GreaterOrEqual(t, len(snapshots), 3)
		for _, snapshot := range snapshots {
			at := snapshot.offset - 1
			r := read(t, dir, func(h *metadatapb.SnapshotHeader) bool { return h.GetPosition().GetOffset() <= at }).requireClean(t)
			require.Equal(t, []int64{at}, r.restored)
			requireSame(t, whole.images[at], r.images[at])
			requireSame(t, whole.Image(), r.Image())
		}

		var covered []string
		for offset, summary := range whole.summaries {
			if offset < snapshots[len(snapshots)-1].offset {
				covered = append(covered, summary)
			}
		}
		want := []string{"a transaction with", "broker 3 fenced", "began a controlled shutdown", "directory assignment"}
		if whole.Image().Features().Level("eligible.leader.replicas.version") > 0 {
			want = append(want, "eligible leader replicas cleared", "log directories cordoned")
		}
		for _, happening := range want {
			assert.Contains(t, strings.Join(covered, "\n"), happening, "the fixture has to put this to the test")
		}
	})
}

func TestNoSecretReachesTheImage(t *testing.T) {
	eachFixture(t, func(t *testing.T, dir string, whole *reading) {
		const secret = "not-to-be-shown" // a password, and every salt
		snapshots := filesOf(t, dir).snapshots
		stored, err := os.ReadFile(snapshots[len(snapshots)-1].Name())
		require.NoError(t, err)
		require.Contains(t, string(stored), secret)
		assert.NotContains(t, strings.Join(recordsOf(whole.Image()), ""), secret)
	})
}

func TestASnapshotsLeaderIsFoundWithoutTheQuorumState(t *testing.T) {
	eachFixture(t, func(t *testing.T, dir string, _ *reading) {
		require.NoError(t, os.Remove(filepath.Join(dir, "quorum-state")))
		assert.EqualValues(t, 1, read(t, dir, newest).Image().Provenance().Controller.ID)
		require.NoError(t, os.Remove(filepath.Join(dir, segmentAt(0))))
		assert.EqualValues(t, -1, read(t, dir, newest).Image().Provenance().Controller.ID)
	})
}

func TestTheHistoryBeginsAtTheOldestSnapshotOnceSegmentsArePruned(t *testing.T) {
	eachFixture(t, func(t *testing.T, dir string, whole *reading) {
		all := filesOf(t, dir)
		require.NoError(t, os.Rename(all.segments[0].Name(), all.segments[0].Name()+".deleted"))
		r := read(t, dir, oldest).requireClean(t)
		assert.Equal(t, all.snapshots[0].offset-1, r.offsets[0])
		requireSame(t, whole.Image(), r.Image())
	})
}

func TestFilesMayVanishWhileTheyAreRead(t *testing.T) {
	eachFixture(t, func(t *testing.T, dir string, whole *reading) {
		r := &reading{onStep: func() { require.NoError(t, os.RemoveAll(dir)) }}
		assert.Equal(t, whole.offsets, r.run(t, dir, oldest).requireClean(t).offsets)
	})
}

func TestADamagedSnapshotIsPassedOver(t *testing.T) {
	eachFixture(t, func(t *testing.T, dir string, whole *reading) {
		snapshots := filesOf(t, dir).snapshots
		last := snapshots[len(snapshots)-1]
		sound, err := os.ReadFile(last.Name())
		require.NoError(t, err)
		flipped := slices.Clone(sound)
		flipped[len(flipped)/2] ^= 1
		footer := len(encodeBatch(0, 1, []record{control(snapshotFooter, tagged{})}))
		for problem, content := range map[string][]byte{
			"does not match its checksum": flipped, "was not written whole": sound[:len(sound)/2],
			"ends before its footer": sound[:len(sound)-footer], "does not begin as a snapshot does": nil,
		} {
			require.NoError(t, os.WriteFile(last.Name(), content, 0o600))
			r := read(t, dir, newest)
			require.NoError(t, r.err)
			require.Len(t, r.faults, 1)
			assert.Regexp(t, "a snapshot cannot be used: .*"+filepath.Base(last.Name())+".*"+problem, r.faults[0])
			requireSame(t, whole.Image(), r.Image())

			folder, err := Open(dir)
			require.NoError(t, err)
			checked := new(reading)
			require.NoError(t, folder.CheckSnapshots(checked.report))
			assert.Equal(t, r.faults, checked.faults)
		}
	})
}

func TestOpenTellsKafkasDirectoriesFromOthers(t *testing.T) {
	for _, dir := range []string{"testdata/4.4.0", "testdata/4.4.0/" + folderName, "testdata/4.4.0/" + folderName + "/"} {
		folder, err := Open(dir)
		require.NoError(t, err)
		assert.EqualValues(t, 1, folder.NodeID)
		assert.Equal(t, "q1Sh-9_ISia_zwGINzRvyQ", folder.clusterID)
	}

	dir := filepath.Join(t.TempDir(), "orders-0")
	require.NoError(t, os.Rename(folderOf(t, map[string][]byte{segmentAt(0): nil}), dir))
	_, err := Open(dir)
	require.ErrorIs(t, err, ErrNotKafka, "a topic's partition")

	require.NoError(t, os.WriteFile(filepath.Join(dir, snapshotAt(5)), nil, 0o600))
	folder, err := Open(dir)
	require.NoError(t, err, "a copy under another name")
	assert.Equal(t, NoNode, folder.NodeID)

	require.NoError(t, os.WriteFile(filepath.Join(dir, "../meta.properties"), []byte("node.id=one\n"), 0o600))
	_, err = Open(dir)
	require.ErrorContains(t, err, `has "one" for a node id`)
	_, err = Open(filepath.Dir(dir))
	require.ErrorContains(t, err, "metadata.log.dir")
}
