//go:build faults && linux

package seam_test

import (
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/disk"
	"github.com/balsa/balsa/internal/seam"
	"github.com/balsa/balsa/internal/seam/rig"
	"github.com/balsa/balsa/internal/vfs"
)

func TestTheProductObeysARig(t *testing.T) {
	dir, root := t.TempDir(), t.TempDir()
	r, err := rig.New(dir, root)
	require.NoError(t, err)
	defer r.Close()
	t.Cleanup(seam.Reattach)
	t.Setenv(rig.Variable, dir)
	seam.Reattach()

	r.SetClock(time.Hour)
	assert.InDelta(t, 3600, seam.Now().Unix()-time.Now().Unix(), 60)

	data := filepath.Join(root, "data")
	whole, log := filepath.Join(data, "whole"), filepath.Join(data, "log")
	write := func(w io.Writer) error { _, err := io.WriteString(w, "whole"); return err }
	require.NoError(t, disk.MakeDir(data))
	file, err := vfs.OS.Open(log, os.O_CREATE)
	require.NoError(t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte("log"), 0)
	require.NoError(t, err)
	require.NoError(t, file.Sync())
	require.NoError(t, disk.WriteFile(whole, write))

	for state, want := range map[rig.Disk]error{rig.Full: syscall.ENOSPC, rig.Failing: syscall.EIO} {
		r.SetDisk(rig.Sound)
		assert.ErrorIs(t, disk.WriteFile(whole, func(w io.Writer) error { r.SetDisk(state); return write(w) }), want)
		assert.ErrorIs(t, disk.WriteFile(whole, write), want)
		assert.ErrorIs(t, vfs.OS.Mkdir(filepath.Join(data, "more")), want)
		assert.ErrorIs(t, seam.Commit(data), want)
		_, err = file.WriteAt([]byte("more"), 3)
		assert.ErrorIs(t, err, want)
		_, usable, err := vfs.OS.Space(data)
		require.NoError(t, err)
		assert.Equal(t, state == rig.Full, usable == 0)
	}

	for seed := range uint64(5) {
		require.NoError(t, r.CutPower(rand.New(rand.NewPCG(seed, 0))))
		for _, path := range []string{whole, log} {
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.Equal(t, filepath.Base(path), string(content))
		}
	}
}
