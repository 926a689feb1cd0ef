package handler

import (
	"net"
	"syscall"

	"github.com/balsa/balsa/internal/transport"
)

// ProxyConn is the connection of a node that acts for a user. It has proved that it is a node, and needs no login.
type ProxyConn struct {
	net.Conn
	// Principal and Address are the user's.
	Principal, Address string
}

// SyscallConn implements [syscall.Conn], for writing only.
func (c ProxyConn) SyscallConn() (syscall.RawConn, error) {
	return transport.Conn{Conn: c.Conn}.SyscallConn()
}
