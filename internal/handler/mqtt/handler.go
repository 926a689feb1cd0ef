// Package mqtt is the handler for MQTT 3.1.1 and 5.
//
// A connection has one goroutine, which reads. It stores all the messages that one read has brought, acknowledges them, and reads again
// (inbound.go). A second runs only while there is something to send (outbound.go), which comes from the broker's hub and its retained
// messages. The connection holds its session on a lease from a coordinator, and stores it there (state.go).
//
// The handler has a broker's rights to the logs, and so holds its clients to the ACLs and quotas itself.
package mqtt

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/handler"
	"github.com/balsa/balsa/internal/mqtt/hub"
	"github.com/balsa/balsa/internal/mqtt/packet"
	"github.com/balsa/balsa/internal/mqtt/retained"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/topicname"
)

// Name is the protocol's, and by default that of its topic.
const Name = config.MQTTProtocol

const (
	// allConnections is more than there can be.
	allConnections = math.MaxInt32
	// leaveWait is how long a broker that stops gives the connections to store their sessions.
	leaveWait = 3 * time.Second
)

var (
	errShuttingDown = packet.Errorf(packet.ShuttingDown, "the broker is stopping")
	errFenced       = packet.Errorf(packet.Busy, "the broker has lost touch with the cluster")
	errTakenOver    = packet.Errorf(packet.TakenOver, "another connection has the session")
)

// Definition describes the handler for a node with these settings.
func Definition(node *config.Node, metrics prometheus.Registerer) protocol.Definition {
	return protocol.Definition{
		Name: Name, Description: "MQTT 3.1.1 and 5",
		New: func() protocol.Handler { return &server{node: node, registerer: metrics} },
	}
}

// server implements [protocol.Handler] and [handler.Leaver].
type server struct {
	node       *config.Node
	registerer prometheus.Registerer
	settings
	logger   *slog.Logger
	warnings notify.Warnings
	// needed has the topics that must exist, and creating is held while some are being created.
	needed   []string
	creating *semaphore.Weighted
	topics   atomic.Pointer[ownTopics]

	// Set by Start.
	service  handler.RelayService
	hub      *hub.Hub
	retained *retained.Store
	metrics  *metrics

	// storing ends when connections are to give up on their sessions, and life with Close.
	storing, life     context.Context
	endStoring, close context.CancelFunc
	background        sync.WaitGroup
	serving           *semaphore.Weighted // each Serve holds 1

	mu sync.Mutex
	// connections is by their leases.
	connections map[uint64]*connection
	leaving     bool
}

func (s *server) Accept(name string) bool { return strings.EqualFold(name, Name) }

func (s *server) Initialize(cfg protocol.Config) (err error) {
	if s.settings, err = readSettings(cfg.Settings, s.node); err != nil {
		return err
	}
	s.logger, s.connections = cfg.Logger, map[uint64]*connection{}
	s.needed = append(s.routes.Logs(), topicname.Sessions, topicname.Retained)
	s.creating, s.serving = semaphore.NewWeighted(1), semaphore.NewWeighted(allConnections)
	s.life, s.close = context.WithCancel(context.Background())
	s.storing, s.endStoring = context.WithCancel(s.life)
	return nil
}

// Advertise lets brokers see whether they have the same routes.
func (s *server) Advertise() string {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q", s.routes))
	return fmt.Sprintf("routes=%x", digest[:8])
}

func (s *server) Start(_ context.Context, service protocol.BrokerService) error {
	var inNode bool
	if s.service, inNode = service.(handler.RelayService); !inNode {
		return fmt.Errorf("the MQTT handler must run inside a node, but was started with a %T", service)
	}
	s.metrics = newMetrics(s)
	s.hub = hub.New(hub.Config{
		Logs: s.service.Logs(), Watch: s.service.Watch, Routes: s.routes, MaxQueued: s.maxQueued, Logger: s.logger, Missed: s.metrics.gaps.Inc,
	})
	s.retained = retained.New(retained.Config{Logs: s.service.Logs(), Watch: s.service.Watch, Routes: s.routes, MaxBytes: s.maxRetainedBytes, Logger: s.logger})
	s.metrics.showSizes(s)
	s.service.Sessions().OnEviction(s.evict)
	for _, run := range []func(context.Context){s.hub.Run, s.retained.Run, s.watchCluster} {
		s.background.Go(func() { run(s.life) })
	}
	return nil
}

func (s *server) Listeners() []protocol.Listener { return s.listeners }

func (s *server) Serve(ctx context.Context, conn protocol.Conn) {
	if !s.serving.TryAcquire(1) {
		return
	}
	defer s.serving.Release(1)
	c := newConnection(ctx, s, conn)
	s.mu.Lock()
	if s.connections[c.lease] = c; s.leaving {
		c.stop(errShuttingDown)
	}
	s.mu.Unlock()
	c.run()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.connections, c.lease)
}

func (s *server) evict(ctx context.Context, lease uint64) {
	s.mu.Lock()
	c := s.connections[lease]
	if s.mu.Unlock(); c == nil {
		return
	}
	// A client that comes back at once may be ahead of its own last packets, and of the DISCONNECT that cancels its will.
	c.evicted.Store(true)
	_ = c.conn.SetReadDeadline(time.Now().Add(lastPacketsWait))
	_ = notify.Sleep(ctx, 10*lastPacketsWait, c.released)
	c.stop(errTakenOver)
	_ = notify.Sleep(ctx, clusterWait, c.released)
}

func (s *server) stopAll(why *packet.Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leaving = s.leaving || why == errShuttingDown
	for _, c := range s.connections {
		c.stop(why)
	}
}

// watchCluster closes the connections once the broker is fenced, since the coordinators then take them for gone.
func (s *server) watchCluster(ctx context.Context) {
	warned := map[int32]int64{}
	for own := s.Advertise(); ctx.Err() == nil; {
		img, changed := s.service.Watch()
		for b := range img.Cluster().Brokers() {
			differs := slices.ContainsFunc(b.Protocols, func(p image.Protocol) bool { return p.Name == Name && p.Data != own })
			if b.ID == s.node.ID && b.Fenced {
				s.stopAll(errFenced)
			} else if differs && !b.Fenced && warned[b.ID] != b.Epoch {
				warned[b.ID] = b.Epoch
				s.logger.Warn("another broker has other values for "+SettingsPrefix+"routes or .topic, so its devices and these may miss each other's messages", "broker", b.ID)
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// Leave is not held up by a coordinator that cannot store, as when all brokers stop together. The sessions are then as last stored.
func (s *server) Leave(ctx context.Context) error {
	s.stopAll(errShuttingDown)
	ctx, cancel := context.WithTimeout(ctx, leaveWait)
	defer cancel()
	defer s.endStoring()
	if s.serving.Acquire(ctx, allConnections) != nil {
		return errors.New("some could not be stored in time, so their devices may get messages of QoS 1 again")
	}
	s.serving.Release(allConnections)
	return nil
}

// Drain has nothing left to do after Leave.
func (*server) Drain(context.Context) error { return nil }

func (s *server) Close() error {
	s.close()
	s.background.Wait()
	return nil
}
