//go:build !linux

package vfs

import "io"

func sendFile(io.Writer, File, int64, int64, func() error) (sent int64, handled bool, err error) {
	return 0, false, nil
}
