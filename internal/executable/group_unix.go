//go:build unix

package executable

import (
	"os"
	"syscall"
)

// ownGroup keeps the signals of the node's terminal from a program, which is to stop when the node says so.
func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func killGroup(leader *os.Process) { _ = syscall.Kill(-leader.Pid, syscall.SIGKILL) }
