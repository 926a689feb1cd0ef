package socket

import (
	"bytes"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/nettest"
)

func pair(t *testing.T) (dialled, accepted net.Conn) {
	listener, err := Listen("127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	dialled, err = Dial(t.Context(), listener.Addr().String())
	require.NoError(t, err)
	accepted, err = listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = dialled.Close(), accepted.Close() })
	return dialled, accepted
}

func TestAConnectionBehavesAsPackageNetsDo(t *testing.T) {
	nettest.TestConn(t, func() (a, b net.Conn, stop func(), _ error) {
		a, b = pair(t)
		return a, b, func() { _, _ = a.Close(), b.Close() }, nil
	})
}

func TestADeadlineThatWasPutOffOrLiftedDoesNotFire(t *testing.T) {
	for _, later := range []time.Time{time.Now().Add(time.Hour), {}} {
		a, b := pair(t)
		require.NoError(t, a.SetDeadline(time.Now().Add(time.Millisecond)))
		require.NoError(t, a.SetDeadline(later))
		sent := bytes.Repeat([]byte("0123456789"), 2<<20) // more than the kernel takes at once
		echo := time.AfterFunc(20*time.Millisecond, func() {
			_, _ = io.CopyN(io.Discard, b, int64(len(sent)-3))
			_, _ = io.CopyN(b, b, 3)
		})
		defer echo.Stop()
		written := make(chan error, 1)
		go func() {
			_, err := a.Write(sent)
			written <- err
		}()
		last := make([]byte, 3)
		_, err := io.ReadFull(a, last)
		require.NoError(t, err)
		require.NoError(t, <-written)
		assert.Equal(t, "789", string(last))
	}
}

func TestAMovedDeadlineFiresAtItsNewTime(t *testing.T) {
	for _, first := range []time.Duration{time.Millisecond, time.Hour} {
		a, _ := pair(t)
		due := time.Now().Add(30 * time.Millisecond)
		require.NoError(t, a.SetReadDeadline(time.Now().Add(first)))
		require.NoError(t, a.SetReadDeadline(due))
		_, err := a.Read(make([]byte, 1))
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		assert.False(t, time.Now().Before(due))
	}
}

func TestErrorsAreThoseOfPackageNet(t *testing.T) {
	a, b := pair(t)
	require.NoError(t, b.(*conn).Conn.(*net.TCPConn).SetLinger(0))
	require.NoError(t, b.Close())
	_, err := a.Read(make([]byte, 1))
	require.ErrorIs(t, err, syscall.ECONNRESET)
	assert.Regexp(t, `^read tcp \S+->\S+: read: connection reset by peer$`, err.Error())
	_, err = a.Write([]byte{1})
	require.ErrorIs(t, err, syscall.EPIPE)
	_, err = b.Read(make([]byte, 1))
	require.ErrorIs(t, err, net.ErrClosed)
}

func TestAPromptNeverWaitsAndLosesNothing(t *testing.T) {
	a, b := pair(t)
	assert.False(t, PromptOf(b).Readable())
	piece, sent := make([]byte, 64<<10), 0
	for n := len(piece); n > 0; sent += n { // until the kernel's buffers are full
		n = PromptOf(a).TryWrite(piece)
	}
	require.Positive(t, sent)
	require.Eventually(t, PromptOf(b).Readable, time.Minute, time.Millisecond)
	require.NoError(t, a.Close())
	assert.Zero(t, PromptOf(a).TryWrite(piece))
	received, err := io.Copy(io.Discard, b)
	require.NoError(t, err)
	assert.EqualValues(t, sent, received)
}

func TestOtherConnectionsHaveNoPrompt(t *testing.T) {
	a, _ := pair(t)
	assert.Nil(t, PromptOf(a.(*conn).Conn))
	assert.Nil(t, PromptOf(struct{ net.Conn }{a}))
}
