package balsatest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/node"
)

var errCrashed = errors.New("the test crashed it")

// Node is one node of a cluster, through all its starts.
type Node struct {
	cluster *Cluster
	id      int32
	dir     string
	// The addresses of the roles that it has.
	controller, broker string

	mu  sync.Mutex
	run *run // nil while it is stopped
}

// run is one start of a node.
type run struct {
	*node.Node
	abort context.CancelCauseFunc
	done  chan struct{}
	err   error // once done
}

// ID returns the node's id.
func (n *Node) ID() int32 { return n.id }

// Address returns the HOST:PORT of the node's broker, or else of its controller.
func (n *Node) Address() string { return cmp.Or(n.broker, n.controller) }

// Dir returns the node's data directory. Removing it while the node is stopped wipes its disk.
func (n *Node) Dir() string { return n.dir }

func (n *Node) current() *run {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.run
}

// Running reports whether the node has been started, and has not stopped since.
func (n *Node) Running() bool {
	r := n.current()
	if r == nil {
		return false
	}
	select {
	case <-r.done:
		return false
	default:
		return true
	}
}

// Image returns the metadata that the node has published. That of a stopped node is empty.
func (n *Node) Image() *image.MetadataImage {
	if r := n.current(); r != nil {
		return r.Image()
	}
	return image.Empty()
}

// Metrics returns the metrics of the node's current start. A stopped node has none.
func (n *Node) Metrics() prometheus.Gatherer {
	if r := n.current(); r != nil {
		return r.Metrics()
	}
	return prometheus.NewRegistry()
}

// Start starts a stopped node, on its ports and its directory, and waits until it is ready. If it
// stops instead, the error is the one that the balsa command would print.
func (n *Node) Start() error { return n.cluster.StartNodes(n) }

func (n *Node) start(ctx context.Context) error {
	for {
		if err := n.startOnce(ctx); !errors.Is(err, node.ErrRecovered) {
			return err
		}
	}
}

func (n *Node) startOnce(ctx context.Context) error {
	r, err := n.launch()
	if err != nil {
		return fmt.Errorf("node %d: %w", n.id, err)
	}
	select {
	case <-r.Ready():
		return nil
	case <-r.done:
	case <-ctx.Done():
		r.abort(context.Cause(ctx))
	}
	return cmp.Or(n.finish(r), fmt.Errorf("node %d was stopped before it was ready", n.id))
}

// settings refuses what a node would only warn of, because nobody reads the log of a test that passes.
func (n *Node) settings() (*config.Node, error) {
	c := n.cluster
	settings := map[string]string{"broker.heartbeat.interval.ms": "250", "broker.session.timeout.ms": "3000"}
	if len(c.config.Handlers) > 0 && n.broker != "" {
		settings["balsa.protocols"] = config.KafkaProtocol
		for _, handler := range c.config.Handlers {
			settings["balsa.protocols"] += "," + handler.Name
		}
	}
	maps.Copy(settings, c.config.Settings)
	maps.Copy(settings, c.config.NodeSettings[n.id])
	layout := config.Shorthand{ID: n.id, Dir: n.dir, Quorum: c.quorum, Controller: n.controller, Listen: n.broker}.Settings()
	for _, key := range append(slices.Sorted(maps.Keys(layout)), "log.dir", "metadata.log.dir") {
		if _, set := settings[key]; set {
			return nil, fmt.Errorf("%s cannot be set: balsatest chooses the ids, roles, ports and directories", key)
		}
	}
	maps.Copy(settings, layout)
	parsed, err := config.FromSettings(settings)
	if err == nil && len(parsed.UnknownKeys) > 0 {
		return nil, fmt.Errorf("unknown settings: %s", strings.Join(parsed.UnknownKeys, ", "))
	}
	return parsed, err
}

func (n *Node) launch() (*run, error) {
	c := n.cluster
	parsed, err := n.settings()
	if err != nil {
		return nil, err
	}
	options := node.Options{
		Config:   parsed,
		Logger:   slog.New(slog.NewTextHandler(&c.log, &slog.HandlerOptions{Level: parsed.LogLevel})),
		Network:  c.network.of(n.id),
		Handlers: c.config.Handlers,
	}
	if c.config.Publishers != nil {
		options.Publishers = c.config.Publishers(n.id)
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	if n.run != nil {
		return nil, errors.New("it has been started already; stop or crash it first")
	}
	ctx, abort := context.WithCancelCause(context.Background())
	r := &run{Node: node.New(options), abort: abort, done: make(chan struct{})}
	n.run = r
	go func() { // finish waits for it
		defer close(r.done)
		r.err = r.Serve(ctx)
	}()
	return r, nil
}

// finish waits for a start to end, and returns its error unless the test caused that.
func (n *Node) finish(r *run) error {
	defer r.abort(errCrashed)
	select {
	case <-r.done:
	case <-time.After(patience):
		return fmt.Errorf("node %d does not stop; is a publisher or a handler stuck?", n.id)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.run == r {
		n.run = nil
	}
	if r.err == nil || errors.Is(r.err, errCrashed) {
		return nil
	}
	return fmt.Errorf("node %d: %w", n.id, r.err)
}

// Stop stops the node as SIGTERM would: it hands over what it leads. If the node had stopped by
// itself, the error says why.
func (n *Node) Stop() error { return n.end(func(r *run) { r.Stop() }) }

// Crash stops the node as SIGKILL would: its sockets close, nothing is handed over, and its next
// start counts as unclean. What it had written stays on disk. The error is as for Stop.
func (n *Node) Crash() error { return n.end(func(r *run) { r.abort(errCrashed) }) }

func (n *Node) end(how func(*run)) error {
	r := n.current()
	if r == nil {
		return nil
	}
	how(r)
	return n.finish(r)
}

// CutOff breaks the node's connections to all other nodes, and lets no new ones through, so they
// notice only by timeout. Clients still reach it. The cut outlasts a restart.
func (n *Node) CutOff() { n.cluster.network.cut(n.id, true) }

// Reconnect undoes CutOff.
func (n *Node) Reconnect() { n.cluster.network.cut(n.id, false) }
