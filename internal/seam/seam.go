// Package seam is where a node meets the wall clock and its disks, so that tests can put faults into a real process.
//
// In an ordinary build each function only does what it stands for. Built on Linux with "-tags faults", and with
// BALSA_FAULT_RIG naming a rig's directory, they obey that rig: see package rig.
package seam

import (
	"io/fs"
	"os"
)

// OpenFile is [os.OpenFile], for a file that may have to be created.
func OpenFile(path string, flags int, mode fs.FileMode) (*os.File, error) {
	if flags&os.O_CREATE != 0 {
		if err := Create(path); err != nil {
			return nil, err
		}
	}
	return os.OpenFile(path, flags, mode)
}

// Mkdir is [os.Mkdir].
func Mkdir(path string, mode fs.FileMode) error {
	if err := Create(path); err != nil {
		return err
	}
	return os.Mkdir(path, mode)
}
