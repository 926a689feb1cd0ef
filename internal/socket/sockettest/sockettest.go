// Package sockettest gives a pipe a [socket.Prompt], for tests that run on a fake clock.
package sockettest

import (
	"net"
	"sync/atomic"
	"syscall"
)

// Conn is a connection whose prompt does as a test says.
type Conn struct {
	net.Conn
	// Room is the most that one TryWrite takes, and Tried counts what all have taken.
	Room, Tried atomic.Int64
	// Waiting is what Readable reports.
	Waiting atomic.Bool
}

// SyscallConn implements [syscall.Conn].
func (c *Conn) SyscallConn() (syscall.RawConn, error) { return prompt{conn: c}, nil }

type prompt struct {
	syscall.RawConn
	conn *Conn
}

func (p prompt) Readable() bool { return p.conn.Waiting.Load() }

// TryWrite does wait, for the other end to read.
func (p prompt) TryWrite(b []byte) (n int) {
	if b = b[:min(len(b), int(p.conn.Room.Load()))]; len(b) > 0 {
		n, _ = p.conn.Write(b) // the next Write finds the error
	}
	p.conn.Tried.Add(int64(n))
	return n
}
