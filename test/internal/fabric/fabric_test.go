package fabric

import (
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/test/internal/netns"
)

func TestMain(m *testing.M) { netns.Main(m, func() error { return nil }) }

// pair is hosts 1 and 2, each listening on port 7.
type pair struct {
	*Fabric
	t         *testing.T
	listeners map[int]net.Listener
}

func newPair(t *testing.T) pair {
	f, err := New(1)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, f.Close()) })
	p := pair{f, t, map[int]net.Listener{}}
	for number := 1; number <= 2; number++ {
		h, err := f.AddHost(number)
		require.NoError(t, err)
		require.NoError(t, h.Do(func() (err error) {
			p.listeners[number], err = net.Listen("tcp4", ":7")
			return err
		}))
		t.Cleanup(func() { _ = p.listeners[number].Close() })
	}
	return p
}

func (p pair) dial(from, to int, patience time.Duration) (conn net.Conn, err error) {
	err = p.hosts[from].Do(func() error {
		conn, err = net.DialTimeout("tcp4", p.address(to).String()+":7", patience)
		return err
	})
	return conn, err
}

func (p pair) connect(from, to int) (near, far net.Conn) {
	near, err := p.dial(from, to, time.Minute)
	require.NoError(p.t, err)
	far, err = p.listeners[to].Accept()
	require.NoError(p.t, err)
	p.t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	return near, far
}

func send(t *testing.T, conn net.Conn) {
	_, err := conn.Write([]byte{1})
	require.NoError(t, err)
}

func receive(conn net.Conn, patience time.Duration) error {
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	_, err := io.ReadFull(conn, make([]byte, 1))
	return err
}

func TestACutWorksOneWayUntilItIsLifted(t *testing.T) {
	p := newPair(t)
	one, two := p.connect(1, 2)
	lift := p.Impose(Rule{From: []int{1}, To: []int{2}})
	send(t, one)
	send(t, two)
	assert.NoError(t, receive(one, time.Minute))
	assert.ErrorIs(t, receive(two, 100*time.Millisecond), os.ErrDeadlineExceeded)
	lift()
	assert.NoError(t, receive(two, time.Minute))
}

func TestAFirewallStopsOnlyTheCallsOfOneSide(t *testing.T) {
	p := newPair(t)
	p.Impose(Rule{From: []int{1}, To: []int{2}, Ports: []uint16{7}})
	_, err := p.dial(1, 2, 100*time.Millisecond)
	assert.ErrorContains(t, err, "timeout")
	_, one := p.connect(2, 1)
	send(t, one)
}

func TestADelayHoldsPackets(t *testing.T) {
	p := newPair(t)
	one, two := p.connect(1, 2)
	p.Impose(Rule{From: []int{1}, To: []int{2}, Delay: 50 * time.Millisecond})
	began := time.Now()
	send(t, one)
	require.NoError(t, receive(two, time.Minute))
	assert.GreaterOrEqual(t, time.Since(began), 50*time.Millisecond)
}

func TestAHostWithoutAListenerRefuses(t *testing.T) {
	p := newPair(t)
	require.NoError(t, p.listeners[2].Close())
	_, err := net.Dial("tcp4", p.address(2).String()+":7")
	assert.ErrorIs(t, err, syscall.ECONNREFUSED)
}
