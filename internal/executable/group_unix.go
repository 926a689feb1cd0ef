//go:build unix

package executable

import (
	"os"
	"syscall"
)

// OwnGroup keeps the signals of the node's terminal from a program, which is to stop when the node says so.
func OwnGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func killGroup(leader *os.Process) { _ = syscall.Kill(-leader.Pid, syscall.SIGKILL) }
