package socket

import (
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxTransfer bounds one system call, during which the goroutine cannot be preempted.
const maxTransfer = 1 << 20

type conn struct {
	net.Conn
	raw     syscall.RawConn
	in, out direction
}

// direction is the reading or the writing of a connection.
type direction struct {
	deadline

	// mu is held for a whole Read or Write. The rest is its state, which a closure would allocate each time.
	mu      sync.Mutex
	attempt func(fd uintptr) (done bool)
	bytes   []byte
	moved   int
	errno   syscall.Errno
}

func wrap(plain net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	raw, err := plain.(*net.TCPConn).SyscallConn()
	if err != nil {
		return nil, errors.Join(err, plain.Close())
	}
	c := &conn{Conn: plain, raw: raw}
	c.in.arm, c.in.attempt = plain.SetReadDeadline, c.in.readSome
	c.out.arm, c.out.attempt = plain.SetWriteDeadline, c.out.writeAll
	return c, nil
}

func (c *conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	n, err := c.transfer("read", &c.in, rawConn{c}.Read, p)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) { return c.transfer("write", &c.out, rawConn{c}.Write, p) }

// transfer gives the errors that package net would.
func (c *conn) transfer(op string, d *direction, retry func(func(uintptr) bool) error, p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.bytes, d.moved, d.errno = p, 0, 0
	err := retry(d.attempt)
	if d.bytes = nil; err != nil {
		if failure, ok := errors.AsType[*net.OpError](err); ok {
			failure.Op = op
		}
	} else if d.errno != 0 {
		err = &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: os.NewSyscallError(op, d.errno)}
	}
	return d.moved, err
}

func (d *direction) readSome(fd uintptr) (done bool) {
	for d.step(read, fd); d.errno == syscall.EINTR; {
		d.step(read, fd)
	}
	return d.errno != syscall.EAGAIN
}

func (d *direction) writeAll(fd uintptr) (done bool) {
	for d.moved < len(d.bytes) {
		if d.step(write, fd); d.errno != 0 && d.errno != syscall.EINTR {
			break
		}
	}
	return d.errno != syscall.EAGAIN
}

func (d *direction) step(call func(uintptr, []byte) (int, syscall.Errno), fd uintptr) {
	rest := d.bytes[d.moved:]
	n, errno := call(fd, rest[:min(len(rest), maxTransfer)])
	if d.errno = errno; errno == 0 {
		d.moved += n
	}
}

func (c *conn) SetReadDeadline(t time.Time) error  { return c.in.move(t) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.out.move(t) }
func (c *conn) SetDeadline(t time.Time) error      { return cmp.Or(c.in.move(t), c.out.move(t)) }

// SyscallConn implements [syscall.Conn].
func (c *conn) SyscallConn() (syscall.RawConn, error) { return rawConn{c}, nil }

// rawConn goes on after a timeout that came early.
type rawConn struct{ *conn }

func (c rawConn) TryWrite(p []byte) (n int) {
	if len(p) > 0 && c.out.mu.TryLock() {
		defer c.out.mu.Unlock()
		c.out.bytes, c.out.moved = p, 0
		_ = c.raw.Control(func(fd uintptr) { c.out.step(write, fd) })
		c.out.bytes, n = nil, c.out.moved
	}
	return n
}

func (c rawConn) Readable() (readable bool) {
	err := c.raw.Control(func(fd uintptr) {
		var first [1]byte
		_, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(&first)), 1, syscall.MSG_PEEK, 0, 0)
		readable = errno != syscall.EAGAIN
	})
	return readable || err != nil
}

func (c rawConn) Control(f func(uintptr)) error { return c.raw.Control(f) }

func (c rawConn) Read(f func(uintptr) bool) error {
	for {
		if err := c.raw.Read(f); !c.in.early(err) {
			return err
		}
	}
}

func (c rawConn) Write(f func(uintptr) bool) error {
	for {
		if err := c.raw.Write(f); !c.out.early(err) {
			return err
		}
	}
}
