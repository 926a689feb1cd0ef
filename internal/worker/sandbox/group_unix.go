//go:build unix

package sandbox

import "syscall"

// ownGroup keeps the signals of the node's terminal from a sandbox.
func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
