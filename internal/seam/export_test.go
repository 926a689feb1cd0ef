//go:build faults && linux

package seam

// Reattach reads the environment again.
func Reattach() { machine = attach() }
