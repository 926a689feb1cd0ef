package vfstest

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/vfs"
)

func TestPowerCutKeepsOnlyWhatWasSynced(t *testing.T) {
	d := New("/d")
	left := func(survives func() bool) []vfs.Entry {
		entries, err := d.AfterCrash(survives).List("/d")
		require.NoError(t, err)
		return entries
	}
	file, err := d.Open("/d/f", os.O_CREATE)
	require.NoError(t, err)
	_, err = file.WriteAt(make([]byte, 10), 0)
	require.NoError(t, err)
	require.NoError(t, file.Sync())
	require.Empty(t, left(nil), "its name was not synced")

	require.NoError(t, d.SyncDir("/d"))
	require.NoError(t, file.Truncate(4))
	require.NoError(t, d.Rename("/d/f", "/d/g"))
	require.Equal(t, []vfs.Entry{{Name: "f", Size: 10}}, left(nil))
	require.Equal(t, []vfs.Entry{{Name: "g", Size: 4}}, left(func() bool { return true }))
}

func TestWriteThatFailsLeavesAPart(t *testing.T) {
	d := New("/d")
	file, err := d.Open("/d/f", os.O_CREATE)
	require.NoError(t, err)
	d.Leave(6)
	n, err := file.WriteAt(make([]byte, 10), 0)
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.Equal(t, 5, n)
}
