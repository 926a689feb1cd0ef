package storage

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/vfs/vfstest"
)

func TestEmptyLogsTouchNoDisk(t *testing.T) {
	r := newRig(t)
	r.disk.Fail(func(op, path string) error {
		t.Errorf("%s %s", op, path)
		return nil
	})
	for i := range 1000 {
		l := must(r.store.Create(partition(i+1), "orders"))
		l.Fence(1)
		l.Configure(unconfigured)
		require.Nil(t, must(l.Read(0, 1, 100, true)))
		require.NoError(t, l.Truncate(1, 0))
		require.NoError(t, l.Copy(1, 0, nil))
		require.False(t, l.retain())
		require.NoError(t, l.close(true))
	}
}

func TestOpenFilesAreBounded(t *testing.T) {
	const logs, limit = 200, 8
	r := newRig(t, small)
	r.config.MaxOpenFiles = limit
	r.reopen()
	for round := range 12 {
		for i := 1; i <= logs; i++ {
			if round == 0 {
				l := must(r.store.Create(partition(i), "orders"))
				l.Fence(0)
				l.Configure(&r.settings)
			}
			must(r.store.Find(partition(i)).Append(0, plain(1, "a=1")))
			require.LessOrEqual(t, r.disk.OpenFiles(), limit)
		}
	}
	r.reopen()
	for i := 1; i <= logs; i++ {
		require.Len(t, split(must(readFrom(r.store.Find(partition(i)), 0, 1))), 12)
		require.LessOrEqual(t, r.disk.OpenFiles(), limit)
	}
	require.Equal(t, r.disk.OpenFiles(), r.store.OpenFiles())
}

func TestStraysAreSetAside(t *testing.T) {
	r, _ := stopped(t, 2)
	partitions, strays := r.dir.partitions(), filepath.Join(dataDir, straysName)
	require.NoError(t, r.disk.Mkdir(filepath.Join(partitions, "orders-1")))
	r.put(filepath.Join(partitions, "notes.txt"), []byte("mine"))
	r.open(true)
	require.True(t, r.intact)
	require.Len(t, r.names(strays, ""), 2)

	// The topic was deleted and made again while the broker was down (KAFKA-14616).
	reborn := records.Partition{Topic: [16]byte{9}}
	r.store.SetAsideStrays(func(id records.Partition) bool { return id == reborn })
	require.Nil(t, r.store.Find(partition(0)))
	require.Zero(t, must(r.store.Create(reborn, "orders")).Position().End.Offset)
	require.Empty(t, r.names(partitions, ""))
	require.Len(t, r.names(filepath.Join(strays, r.names(strays, "")[1]), dataSuffix), 3)
	r.reopen()
	require.True(t, r.intact)
}

func TestFolderIsNotAdoptedByItsName(t *testing.T) {
	r, _ := stopped(t, 2)
	require.NoError(t, r.disk.Rename(r.folder, filepath.Join(r.dir.partitions(), folderName(partition(1), "orders"))))
	r.open(true)
	require.False(t, r.intact)
	for _, l := range []*Log{r.Log, r.store.Find(partition(1))} {
		require.Equal(t, Health{Incomplete: true}, l.Health())
		require.Zero(t, l.Position().End.Offset)
	}
	require.Len(t, r.names(filepath.Join(dataDir, straysName), ""), 1)
}

func TestDeletedLogLeavesItsSuccessorAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.fill(3)
		old, span := r.Log, must(r.Read(0, 3, 1000, true))
		old.Delete()
		r.Log = must(r.store.Create(partition(0), "orders"))
		r.lead(0)
		r.fill(5)
		old.Delete()
		_, err := span.AppendTo(nil)
		require.ErrorIs(t, err, ErrMoved)
		_, err = old.Append(0, plain(1, "a=1"))
		require.ErrorIs(t, err, ErrFenced)

		stop := r.run(t)
		synctest.Wait()
		stop()
		require.Len(t, r.names(r.dir.partitions(), ""), 1)
		r.reopen()
		require.True(t, r.intact)
		require.Len(t, split(r.all()), 5)
	})
}

func TestLogsAreSpreadOverDirectories(t *testing.T) {
	config := Config{Dirs: []string{"/a", "/b"}, FS: vfstest.New("/a", "/b")}
	store := New(config)
	must(store.Open(false))
	for i := range 6 {
		l := must(store.Create(partition(i), strings.Repeat("n", 249)))
		l.Fence(0)
		must(l.Append(0, plain(1, "a=1")))
	}
	require.NoError(t, store.Close(true))
	store = New(config)
	require.True(t, must(store.Open(true)))
	for _, dir := range store.Directories() {
		require.Len(t, dir.Logs, 3)
	}

	first := store.Find(partition(0))
	require.NoError(t, config.FS.Mkdir(strings.Replace(first.folder, first.Directory(), "/b", 1)))
	_, err := New(config).Open(true)
	require.ErrorContains(t, err, "hold the same partition")
}

// onRealDisk returns a log that is led at epoch 0.
func onRealDisk(t *testing.T, dir string, settings *Settings) *Log {
	store := New(Config{Dirs: []string{dir}})
	must(store.Open(false))
	l := store.Find(partition(0))
	if l == nil {
		l = must(store.Create(partition(0), strings.Repeat("n", 249)))
	}
	t.Cleanup(func() { require.NoError(t, store.Close(false)) })
	l.Fence(0)
	l.Configure(settings)
	return l
}

func TestLongestNameFitsARealDisk(t *testing.T) {
	dir := t.TempDir()
	for _, retire := range []func(*Log){(*Log).Delete, func(l *Log) { l.retire(l.dir.setAside) }} {
		l := onRealDisk(t, dir, unconfigured)
		must(l.Append(0, plain(1, "a=1")))
		retire(l)
		_, err := os.Stat(l.folder)
		require.ErrorIs(t, err, os.ErrNotExist)
	}
}
