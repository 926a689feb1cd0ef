// Package brokerwiring says what a node gives to package broker, and what it gets back. Since the types are here, no other
// module can call what that package exports, and all of it may change between releases.
package brokerwiring

import (
	"context"
	"log/slog"
	"net"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/datadir"
	"github.com/balsa/balsa/internal/forward"
	"github.com/balsa/balsa/internal/handler"
	"github.com/balsa/balsa/internal/reconfig"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/internal/vfs"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/publisher"
)

// Config is what a broker and its frontend take from the node around them.
type Config struct {
	Node       *config.Node
	Settings   *reconfig.Settings
	Dirs       *datadir.Set
	Transport  *transport.Transport
	Loader     *loader.MetadataLoader
	Cache      *publisher.MetadataCache
	Controller *forward.Client
	Logger     *slog.Logger
	Metrics    prometheus.Registerer
	// Disk holds the logs. Nil is the real one.
	Disk vfs.FS
	// Previous loads the node's last image of an earlier generation, and Waiting is told why the broker cannot register
	// yet. They are called only in a cluster that has been recovered.
	Previous func() *image.MetadataImage
	Waiting  func(why string)
	// DialBroker connects the frontend to the NodeService behind an inter-broker address, which may be this broker's.
	DialBroker func(ctx context.Context, address string) (net.Conn, error)
}

// Broker is one start of a broker. Its owner installs its Publishers, calls Register, and starts
// Run; then Unfence when the handlers are up; and for a planned stop HandOver. After Run has returned
// comes MarkCleanStop, if the stop was planned, and Close in any case.
type Broker interface {
	Publishers() []loader.MetadataPublisher
	Register(ctx context.Context, protocols []image.Protocol) error
	Registration(img *image.MetadataImage) (image.Broker, bool)
	Run(ctx context.Context) error
	Unfence(ctx context.Context) error
	HandOver(ctx context.Context) error
	MarkCleanStop() error
	Close()

	ReplicaStatus(p records.Partition) (records.Status, error)
	Strays() ([]string, error)
}

// Frontend takes a node's protocol handlers through their life. A node that is only a controller has
// one too, so that any node can be asked. Its owner calls Start, Run, Open, Leave, Drain and Close in that
// order, and may leave out any but the last.
type Frontend interface {
	Start(ctx context.Context) error
	Run(ctx context.Context)
	Open()
	Leave(ctx context.Context) error
	Drain(ctx context.Context) error
	Close() error

	Publishers() []loader.MetadataPublisher
	Protocols() []image.Protocol
	Route(listener string) func(context.Context, net.Conn)
	Service() handler.Service
	NodeService() handler.Service
}
