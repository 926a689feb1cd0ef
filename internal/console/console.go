// Package console is the web console: embedded pages, and the private JSON API that they read. It shows a running node or a
// directory, and changes nothing. Every answer is bounded, is given with its caller's rights, and holds no secret.
package console

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/worker/manage"
	"github.com/balsa/balsa/internal/worker/store"
)

const (
	maxConnections = 256
	// socketTimeout outlasts the slowest request.
	socketTimeout = time.Minute
)

// Node is what the console needs of a running node.
type Node struct {
	ID int32
	// Dir is the data directory that holds its metadata.
	Dir string
	// Hosts are its names, beside localhost, the machine's own and any IP address.
	Hosts []string
	Image func() *image.MetadataImage
	// Phase says what it is waiting for, or is "".
	Phase func() string
	// Identify fails for a request that needs a login and has none that is good.
	Identify func(*http.Request) (protocol.Caller, error)
	Policy   acl.Policy
	Quorum   func(context.Context) (*nodepb.DescribeQuorumResponse, error)
	// Brokers is nil on a node that cannot call them.
	Brokers *Brokers
}

// Brokers is a node's way to the brokers.
type Brokers struct {
	Traffic func(context.Context, image.Broker) (*nodepb.Traffic, error)
	// As and Functions have a caller's rights.
	As        func(protocol.Caller) store.Cluster
	Functions func(protocol.Caller) manage.Config
}

// Console is an [http.Handler]. It is safe for concurrent use.
type Console struct {
	node Node
	// pulse is nil for a directory, and warning may then say what is wrong with that.
	pulse   *pulse
	warning error

	routes *http.ServeMux
	// walks are through the image, replays through the history, and calls to the brokers. Reads are of records, and
	// few, since each may hold a whole batch decompressed.
	walks, replays, calls, reads budget
	past                         pastViews
}

// ForNode returns the console of a running node.
func ForNode(node Node) *Console {
	c := newConsole(node)
	c.pulse = newPulse(node)
	return c
}

// ForDir returns the console of a directory or a backup, whose image has been read. It is open to whoever reaches it.
func ForDir(dir string, view inspect.View, hosts ...string) *Console {
	c := newConsole(Node{
		ID: view.NodeID, Dir: dir, Hosts: hosts,
		Image: func() *image.MetadataImage { return view.Image },
		Phase: func() string { return "" },
		Identify: func(*http.Request) (protocol.Caller, error) {
			return protocol.Caller{Principal: protocol.Anonymous}, nil
		},
	})
	c.warning = view.Warning
	return c
}

func newConsole(node Node) *Console {
	if name, err := os.Hostname(); err == nil {
		node.Hosts = append(node.Hosts, name)
	}
	c := &Console{
		node: node, walks: newBudget(4, 10*time.Second), replays: newBudget(2, 30*time.Second),
		calls: newBudget(8, 10*time.Second), reads: newBudget(2, 10*time.Second),
	}
	c.route()
	return c
}

// Serve answers on a listener until ctx ends. It speaks TLS unless secure is nil, and leaves no goroutine.
func (c *Console) Serve(ctx context.Context, listener net.Listener, secure *tls.Config, logger *slog.Logger) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if c.pulse != nil {
		running.Go(func() { c.pulse.run(ctx) })
	}
	server := &http.Server{
		Handler:           c,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       socketTimeout,
		WriteTimeout:      socketTimeout,
		IdleTimeout:       socketTimeout,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelDebug),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				running.Add(1)
			case http.StateClosed:
				running.Done()
			}
		},
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if listener = netutil.LimitListener(listener, maxConnections); secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving the console: %w", err)
	}
	return nil
}
