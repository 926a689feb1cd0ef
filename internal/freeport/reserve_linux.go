package freeport

import "syscall"

// reserve binds a socket that never listens. Go's listeners set SO_REUSEADDR, as this one does, and
// Linux lets two such sockets share a port as long as only one listens.
func reserve() (Port, error) {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return Port{}, err
	}
	release := func() { _ = syscall.Close(fd) }
	var bound syscall.Sockaddr
	err = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	if err == nil {
		err = syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	}
	if err == nil {
		bound, err = syscall.Getsockname(fd)
	}
	if err != nil {
		release()
		return Port{}, err
	}
	return Port{Number: bound.(*syscall.SockaddrInet4).Port, release: release}, nil
}
