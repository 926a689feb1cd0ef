//go:build !linux

package freeport

import "net"

// reserve only finds a port that is free now. These systems hand out ports in rotation, so it is
// unlikely to be taken while its server is down.
func reserve() (Port, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return Port{}, err
	}
	return Port{Number: listener.Addr().(*net.TCPAddr).Port, release: func() {}}, listener.Close()
}
