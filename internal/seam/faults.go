//go:build faults && linux

package seam

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/balsa/balsa/internal/seam/rig"
)

// machine is nil in a process without a rig.
var machine = attach()

func attach() *rig.Machine {
	dir := os.Getenv(rig.Variable)
	if dir == "" {
		return nil
	}
	m, err := rig.Attach(dir)
	if err != nil {
		panic(fmt.Sprintf("%s must name the directory of a rig: %v", rig.Variable, err))
	}
	return m
}

// Now is [time.Now] with the rig's skew.
func Now() time.Time {
	if machine == nil {
		return time.Now()
	}
	return machine.Now()
}

// Create fails if the rig's disk cannot take a new file or directory.
func Create(path string) error {
	if machine == nil {
		return nil
	}
	return machine.Create(path)
}

// WriteAt is [os.File.WriteAt], if the rig's disk takes it.
func WriteAt(file *os.File, p []byte, offset int64) (int, error) {
	if machine != nil {
		if err := machine.Write(file, offset+int64(len(p))); err != nil {
			return 0, err
		}
	}
	return file.WriteAt(p, offset)
}

// Appender returns a writer that fails unless the rig's disk is sound.
func Appender(file *os.File) io.Writer {
	if machine == nil {
		return file
	}
	return appender{file}
}

type appender struct{ file *os.File }

func (a appender) Write(p []byte) (int, error) {
	if err := machine.Grow(a.file.Name()); err != nil {
		return 0, err
	}
	return a.file.Write(p)
}

// Sync makes a file or a directory durable in the rig's eyes, and does not call sync.
func Sync(file *os.File, sync func(*os.File) error) error {
	if machine == nil {
		return sync(file)
	}
	return machine.Sync(file)
}

// Commit takes as long as a sync, and fails unless the rig's disk is sound.
func Commit(dir string) error {
	if machine == nil {
		return nil
	}
	machine.Delay()
	return machine.Grow(dir)
}

// Usable returns 0 if the rig's disk is full.
func Usable(bytes int64) int64 {
	if machine != nil && machine.Disk() == rig.Full {
		return 0
	}
	return bytes
}
