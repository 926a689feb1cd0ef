//go:build !linux

package sandbox

import (
	"os"
	"syscall"
)

func ownExecutable() (string, error) { return os.Executable() }
func ownGroup() *syscall.SysProcAttr { return nil }
func demote(int)                     {}
func widen(...*os.File) func()       { return func() {} }
