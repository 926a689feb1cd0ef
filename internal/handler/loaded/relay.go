package loaded

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/remote"
)

const (
	// restartWait is how long a new client is kept waiting for a process.
	restartWait = 5 * time.Second
	// stallTimeout is how long a client may take none of what the handler has sent. The broker cannot see meanwhile whether that has hung up.
	stallTimeout = 10 * time.Minute
	// relayBytes is a connection's buffer in each direction.
	relayBytes = 16 << 10
)

func (h *handler) Serve(ctx context.Context, client protocol.Conn) {
	if !h.relays.TryAcquire(1) { // it is draining
		return
	}
	defer h.relays.Release(1)
	if err := h.relay(ctx, client); err != nil && ctx.Err() == nil {
		h.config.Logger.Log(ctx, h.warnings.Level(), "turning a client away", "client", client.RemoteAddr().String(), "error", err)
	}
}

func (h *handler) relay(ctx context.Context, client protocol.Conn) error {
	free, reserved := h.transport.ReserveSocket()
	if !reserved {
		return errors.New("the connections' share of ulimit -n is reached, and each for a loaded handler counts twice")
	}
	defer free()
	in, socket, err := h.connect(ctx, client)
	if err != nil {
		return err
	}
	hangUp := func() { _, _ = socket.Close(), client.Close() }
	var inbound sync.WaitGroup
	defer inbound.Wait()
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	defer context.AfterFunc(in.life, hangUp)()
	inbound.Go(func() {
		pass(socket, client, 0)
		_ = socket.CloseWrite() // and no more, since a client that has said all may still be listening
	})
	pass(client, socket, stallTimeout)
	return nil
}

// connect tries again, because the process may have died a moment ago, or have more new clients than its socket queues.
func (h *handler) connect(ctx context.Context, client protocol.Conn) (*instance, *net.UnixConn, error) {
	ctx, cancel := context.WithTimeout(ctx, restartWait)
	defer cancel()
	err := errors.New("it is being started again")
	for pause := (notify.Backoff{Min: 5 * time.Millisecond, Max: time.Second}); ; {
		in, replaced := h.current.Watch()
		if in != nil {
			var socket net.Conn
			if socket, err = new(net.Dialer).DialContext(ctx, "unix", in.Socket(connectionSocket)); err == nil {
				if err = remote.Introduce(socket, client); err == nil {
					return in, socket.(*net.UnixConn), nil
				}
				_ = socket.Close()
			}
		}
		if pause.Sleep(ctx, replaced) != nil {
			return nil, nil, fmt.Errorf("the handler has not taken it in %s: %w", restartWait, err)
		}
	}
}

// pass copies until either side fails or ends. A patience of zero has no end.
func pass(to net.Conn, from io.Reader, patience time.Duration) {
	for buffer := make([]byte, relayBytes); ; {
		n, err := from.Read(buffer)
		if n > 0 {
			if patience > 0 {
				_ = to.SetWriteDeadline(time.Now().Add(patience))
			}
			if _, err := to.Write(buffer[:n]); err != nil {
				return
			}
		}
		if err != nil {
			return
		}
	}
}
