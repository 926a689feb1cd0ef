// Package kafka is the handler that speaks Kafka's protocol.
//
// Each connection has one goroutine, which reads a request, answers it, and only then reads the next. Only
// Produce is pipelined: its waiting and its answer are left to a second goroutine, unless the client has shown that it
// sends one at a time. A request is checked against its API's layout before it is decoded, and whatever memory it
// takes is counted against one budget. Nothing that a client sends costs more than its connection.
//
// To add an API, give it a file that holds its [api] and its function, and list it in apis.go.
package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/handler"
	"github.com/balsa/balsa/internal/notify"
)

// allConnections is more than there can be.
const allConnections = math.MaxInt32

// Definition describes the handler for a node with these settings. The registerer may be nil.
func Definition(node *config.Node, metrics prometheus.Registerer) protocol.Definition {
	shared := newMetrics(metrics)
	return protocol.Definition{
		Name:        config.KafkaProtocol,
		Description: "Apache Kafka's wire protocol",
		New:         func() protocol.Handler { return &server{node: node, metrics: shared, apis: apis} },
	}
}

// server implements [protocol.Handler].
type server struct {
	node        *config.Node
	metrics     *metrics
	apis        []api
	logger      *slog.Logger
	service     handler.Service
	memory      *budget
	loginMemory *budget
	wishes      *wishList
	sessions    *fetchSessions
	// creating has the coordinators' topics that are being created.
	creating singleflight.Group
	// background has the goroutine that creates wished topics. It ends with draining.
	background sync.WaitGroup

	// draining ends when no more requests are to be read.
	draining    context.Context
	beginDrain  context.CancelFunc
	connections *semaphore.Weighted // each Serve holds 1, so that Drain can wait for them all
	warnings    notify.Warnings
}

func (s *server) Accept(name string) bool { return strings.EqualFold(name, config.KafkaProtocol) }

func (s *server) Initialize(cfg protocol.Config) error {
	if len(cfg.Settings) > 0 {
		return fmt.Errorf("it has no setting balsa.protocol.kafka.%s: its keys are Kafka's, without a prefix", slices.Min(slices.Collect(maps.Keys(cfg.Settings))))
	}
	s.logger = cfg.Logger
	if s.logger == nil {
		s.logger = slog.New(slog.DiscardHandler)
	}
	s.memory = newBudget(max(minBudgetBytes, 4*int64(s.node.MaxRequestBytes)))
	s.loginMemory = newBudget(loginBudgetBytes)
	s.wishes = newWishList()
	s.sessions = &fetchSessions{slots: s.node.FetchSessions, sessions: map[int32]*fetchSession{}}
	s.connections = semaphore.NewWeighted(allConnections)
	s.draining, s.beginDrain = context.WithCancel(context.Background())
	return nil
}

// Advertise has nothing to add to the endpoints in the broker's registration.
func (s *server) Advertise() string { return "" }

func (s *server) Start(_ context.Context, service protocol.BrokerService) error {
	extended, ok := service.(handler.Service)
	if !ok {
		return fmt.Errorf("the Kafka handler must run inside a node, but was started with a %T", service)
	}
	s.service = extended
	s.background.Go(func() { s.createWished(s.draining) })
	return nil
}

// Listeners includes the controller's, so that the command line can be pointed at any node.
func (s *server) Listeners() []protocol.Listener {
	listeners := make([]protocol.Listener, len(s.node.Listeners))
	for i, listener := range s.node.Listeners {
		listeners[i] = protocol.Listener{Name: listener.Name}
	}
	return listeners
}

func (s *server) Serve(ctx context.Context, conn protocol.Conn) {
	if !s.connections.TryAcquire(1) {
		return
	}
	defer s.connections.Release(1)
	newConnection(s, conn).serve(ctx)
}

func (s *server) Drain(ctx context.Context) error {
	s.beginDrain()
	if err := s.connections.Acquire(ctx, allConnections); err != nil {
		return fmt.Errorf("waiting for Kafka requests to finish: %w", err)
	}
	s.connections.Release(allConnections)
	return nil
}

func (s *server) Close() error {
	s.beginDrain()
	s.background.Wait()
	return nil
}
