package raftlog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
)

// errFrozen, as a link's fault, swallows replies without breaking any connection.
var errFrozen = errors.New("frozen")

type link struct{ from, to int32 }

// network is loopback with faults.
type network struct {
	// installs counts the snapshots sent between members; the replies to the first lostReplies are lost.
	installs, lostReplies atomic.Int32

	mu  sync.Mutex
	ids map[string]int32
	// aliases are addresses that lead to others.
	aliases map[string]string
	faults  map[link]error
	conns   map[link][]net.Conn
}

// fail makes dials fail with err from now on, and breaks what is open. Nil heals the link.
func (w *network) fail(l link, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.faults[l] = err; err != nil && !errors.Is(err, errFrozen) {
		for _, conn := range w.conns[l] {
			_ = conn.Close()
		}
	}
}

func (w *network) isolate(id int32) { w.failAll(id, syscall.EHOSTUNREACH) }
func (w *network) heal(id int32)    { w.failAll(id, nil) }

func (w *network) failAll(id int32, err error) {
	for other := range int32(10) {
		w.fail(link{id, other}, err)
		w.fail(link{other, id}, err)
	}
}

func (w *network) fault(l link) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.faults[l]
}

func (w *network) dials(l link) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.conns[l])
}

func (w *network) dialler(from int32) func(context.Context, string) (net.Conn, error) {
	return func(ctx context.Context, address string) (net.Conn, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		address = cmp.Or(w.aliases[address], address)
		l := link{from, w.ids[address]}
		if err := w.faults[l]; err != nil {
			return nil, err
		}
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return nil, err
		}
		w.conns[l] = append(w.conns[l], conn)
		return &faultyConn{Conn: conn, network: w, link: l}, nil
	}
}

type faultyConn struct {
	net.Conn
	network *network
	link    link
	doomed  atomic.Bool
}

func (c *faultyConn) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("SnapshotVersion")) && c.network.installs.Add(1) <= c.network.lostReplies.Load() {
		c.doomed.Store(true)
	}
	return c.Conn.Write(p)
}

func (c *faultyConn) Read(p []byte) (int, error) {
	for {
		n, err := c.Conn.Read(p)
		if c.doomed.Load() {
			return 0, syscall.ECONNRESET
		}
		if err != nil || !errors.Is(c.network.fault(c.link), errFrozen) {
			return n, err
		}
	}
}
