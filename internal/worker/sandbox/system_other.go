//go:build !linux

package sandbox

import "os"

func ownExecutable() (string, error) { return os.Executable() }
func demote(int)                     {}
func widen(...*os.File) func()       { return func() {} }
