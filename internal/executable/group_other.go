//go:build !unix

package executable

import (
	"os"
	"syscall"
)

// OwnGroup does nothing where there are no process groups.
func OwnGroup() *syscall.SysProcAttr { return nil }

func killGroup(leader *os.Process) { _ = leader.Kill() }
