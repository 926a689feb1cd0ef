// Package socket makes TCP connections cheap for a server that is woken for one small message at a time.
//
// Such a server spends less on its messages than on the threads that Go's runtime wakes beside it: one to look at
// its timers whenever a deadline moves, and one to watch over each system call in case it blocks. A connection of
// this package causes neither, and otherwise behaves as a [net.TCPConn] does.
//
// That watcher also polls the network when no other thread does. So if a message wakes a process that was wholly idle, and its
// handler computes for long without a system call or a wake-up, other messages wait for that or for the process's next timer.
package socket

import (
	"context"
	"net"
	"syscall"
)

// Dial connects to an address.
func Dial(ctx context.Context, address string) (net.Conn, error) {
	return wrap(new(net.Dialer).DialContext(ctx, "tcp", address))
}

// Listen binds an address.
func Listen(address string) (net.Listener, error) {
	bound, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return listener{bound}, nil
}

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) { return wrap(l.Listener.Accept()) }

// Prompt is the use of a connection that never waits.
type Prompt interface {
	// TryWrite returns how much the kernel has taken. It leaves errors for the next Write to find.
	TryWrite(p []byte) int
	// Readable reports whether a Read would return at once.
	Readable() bool
}

// PromptOf returns nil unless a connection is one of this package's, or shows the socket of one as a [syscall.Conn].
func PromptOf(c net.Conn) Prompt {
	if shown, ok := c.(syscall.Conn); ok {
		raw, _ := shown.SyscallConn() // nil after an error
		if prompt, ok := raw.(Prompt); ok {
			return prompt
		}
	}
	return nil
}
