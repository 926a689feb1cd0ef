//go:build !linux && !darwin && !freebsd

package vfs

// Space is not known here, so a full disk shows only when a write fails.
func (system) Space(string) (total, usable int64, err error) { return 0, 0, nil }

const quickOpen = 0

// maxOpenFiles returns how many files and sockets the process may have open.
func maxOpenFiles() int { return 1024 }
