package datadir

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
)

// formatted opens directories as node 4 of a cluster with the given history.
func formatted(t *testing.T, history byte, metadata string, logs ...string) *Set {
	t.Helper()
	s, err := Open(4, "", metadata, logs)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	require.NoError(t, s.Claim())
	require.NoError(t, s.Format(transport.Cluster{History: metadatapb.UUID{history}, Generation: 1, ID: "c"}))
	return s
}

func TestAStopIsCleanOnlyIfEveryDirectorySaysSo(t *testing.T) {
	root := t.TempDir()
	a, b := filepath.Join(root, "a"), filepath.Join(root, "deep", "b")
	s := formatted(t, 1, root, a, b)
	ids := s.LogDirIDs()
	assert.EqualValues(t, -1, s.CleanStop())
	require.NoError(t, s.MarkCleanStop(7))
	s.Close()

	s = formatted(t, 1, root, a, b)
	assert.Equal(t, ids, s.LogDirIDs())
	assert.EqualValues(t, 7, s.CleanStop())
	require.NoError(t, s.MarkInUse())
	assert.EqualValues(t, -1, s.CleanStop())

	require.NoError(t, s.MarkCleanStop(8))
	require.NoError(t, writeJSON(b, cleanStopName, cleanStop{formatVersion, 7}))
	assert.EqualValues(t, -1, s.CleanStop(), "one directory is from an earlier start")
	s.Close()

	require.NoError(t, os.RemoveAll(b))
	s = formatted(t, 1, root, a, b)
	assert.EqualValues(t, -1, s.CleanStop())
	assert.Equal(t, ids[0], s.LogDirIDs()[0])
	assert.NotEqual(t, ids[1], s.LogDirIDs()[1])
}

func TestFormEqualClusterIDsDoNotMakeOneCluster(t *testing.T) {
	a, b := t.TempDir(), t.TempDir()
	formatted(t, 1, a, a).Close()
	formatted(t, 2, b, b).Close()
	_, err := Open(4, "", a, []string{a, b})
	require.ErrorContains(t, err, b+" belongs to another cluster")
	formatted(t, 1, a, a) // a refusal leaves no lock behind
}

func TestTwoProcessesCannotClaimOneEmptyDirectory(t *testing.T) {
	dir := t.TempDir()
	late, err := Open(5, "", dir, nil)
	require.NoError(t, err)
	defer late.Close()
	first := formatted(t, 1, dir)
	require.ErrorContains(t, late.Claim(), "in use by another process")
	first.Close()
	require.ErrorContains(t, late.Claim(), "another process", "it is no longer empty")
}

func TestTheStoredIdentityOfFormatVersion1Opens(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, identityName), []byte(`{"version": 1, "node_id": 4,
		"directory_id": "AgAAAAAAAAAAAAAAAAAAAA", "history_id": "AQAAAAAAAAAAAAAAAAAAAA", "generation": 1, "cluster_id": "c"}`), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, cleanStopName), []byte(`{"version": 1, "broker_epoch": 3}`), 0o600))
	s := formatted(t, 1, dir, dir)
	assert.Equal(t, []metadatapb.UUID{{2}}, s.LogDirIDs())
	assert.EqualValues(t, 3, s.CleanStop())
}

func TestFormClusterIDThatTheDirectoryDoesNotHold(t *testing.T) {
	dir := t.TempDir()
	empty, err := Open(4, "d", dir, []string{dir})
	require.NoError(t, err)
	assert.Equal(t, transport.Cluster{ID: "d"}, empty.Cluster(), "the id to found a cluster with")
	empty.Close()

	formatted(t, 1, dir, dir).Close()
	_, err = Open(4, "d", dir, []string{dir})
	require.ErrorContains(t, err, `set to cluster id "d"`)
	formatted(t, 1, dir, dir) // a refusal leaves no lock behind
}

func TestFormLostAndFoundInTheDirectory(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "lost+found"), 0o000))
	assert.True(t, formatted(t, 1, dir, dir).Cluster().Founded())

	other := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(other, "found"), 0o700))
	_, err := Open(4, "", other, nil)
	require.ErrorContains(t, err, `has the folder "found"`)
}

func TestFormDirectoryHoldsKafkasOwnFiles(t *testing.T) {
	for _, name := range []string{"meta.properties", "__cluster_metadata-0", "bootstrap.checkpoint", "recovery-point-offset-checkpoint"} {
		root := t.TempDir()
		ours, kafkas := filepath.Join(root, "ours"), filepath.Join(root, "kafkas")
		require.NoError(t, os.Mkdir(kafkas, 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(kafkas, name), []byte("kafka's"), 0o600))

		_, err := Open(4, "", ours, []string{ours, kafkas})
		require.ErrorContains(t, err, kafkas+" holds Apache Kafka's own data ("+name+")")
		assert.NoDirExists(t, ours)
		left, err := os.ReadDir(kafkas)
		require.NoError(t, err)
		assert.Len(t, left, 1)
		content, err := os.ReadFile(filepath.Join(kafkas, name))
		require.NoError(t, err)
		assert.Equal(t, "kafka's", string(content))
	}
}
