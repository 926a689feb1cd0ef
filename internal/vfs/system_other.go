//go:build !linux

package vfs

import (
	"io"

	"github.com/balsa/balsa/internal/disk"
)

func (f systemFile) Sync() error { return disk.Sync(f.File) }

// Release does nothing here.
func Release(File, int64) {}

func sendFile(io.Writer, File, int64, int64, func() error) (sent int64, handled bool, err error) {
	return 0, false, nil
}
