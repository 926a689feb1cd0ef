package transport

import (
	"errors"
	"net"
	"syscall"
)

// The wrappers that leave what is written as it is show their socket, so that a file can be sent without a copy.

func socketOf(conn net.Conn) (syscall.RawConn, error) {
	if inner, ok := conn.(syscall.Conn); ok {
		return inner.SyscallConn()
	}
	return nil, errors.ErrUnsupported
}

// SyscallConn implements [syscall.Conn], for writing only.
func (c Conn) SyscallConn() (syscall.RawConn, error) { return socketOf(c.Conn) }

func (c *acceptedConn) SyscallConn() (syscall.RawConn, error) { return socketOf(c.Conn) }
