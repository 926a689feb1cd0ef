// Package freeport reserves loopback ports for servers that stop and start again.
package freeport

import (
	"fmt"
	"net"
	"strconv"
)

// Port is a reserved port. Until it is released the system gives it to nobody who asks for any free
// one, a server can listen on it by its number, and while none does, connections to it are refused.
type Port struct {
	Number  int
	release func()
}

// Reserve takes a free port.
func Reserve() (Port, error) {
	port, err := reserve()
	if err != nil {
		return Port{}, fmt.Errorf("reserving a loopback port: %w", err)
	}
	return port, nil
}

// Address returns the port as HOST:PORT.
func (p Port) Address() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(p.Number)) }

// Release gives the port up.
func (p Port) Release() { p.release() }
