package node

import (
	"errors"
	"net"
	"slices"

	"github.com/balsa/balsa/broker"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/datadir"
	"github.com/balsa/balsa/internal/forward"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/internal/wiring/brokerwiring"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/publisher"
	"github.com/balsa/balsa/raftlog"
)

// Open builds the parts, and takes the directories and the ports. What can be found wrong without
// reading the metadata or asking another node is found here, before any file changes.
func (n *Node) Open() error {
	for _, warning := range slices.Concat(n.config.Warnings, n.config.Exposures()) {
		n.logger.Warn(warning)
	}
	if err := n.open(); err != nil {
		return errors.Join(err, n.Close())
	}
	return nil
}

func (n *Node) open() (err error) {
	if n.dirs, err = datadir.Open(n.config.ID, n.config.ClusterID, n.config.MetadataDir, n.config.LogDirs); err != nil {
		return err
	}
	n.transport = transport.New(n.options.Network, n.config.ID, n.dirs.Cluster())
	n.transport.ShareFiles(n.config.FileShares())
	n.secure()
	if err := n.bind(); err != nil {
		return err
	}
	n.loader = loader.New(loader.Config{Gate: n.holdsRegistration, Logger: n.logger, Metrics: n.metrics})

	route := forward.Config{Transport: n.transport}
	if n.config.Controller {
		n.controller = newControllerRole(n)
		route.Controllers, route.Local = n.controller.member.Controllers, n.controller.submit
	} else {
		n.follower = raftlog.NewFollower(n.logConfig(), n.loader)
		route.Controllers = n.follower.Controllers
	}
	n.forwarder = forward.New(route)

	n.traffic = newTrafficMeter(n.metrics)
	parts := brokerwiring.Config{
		Node: n.config, Settings: n.settings, Dirs: n.dirs, Transport: n.transport, Loader: n.loader, Cache: n.cache,
		Controller: n.forwarder, Logger: n.logger, Metrics: n.traffic, Disk: n.options.Disk,
		Previous: n.previousImage, Waiting: n.phase.Set,
	}
	publishers := []loader.MetadataPublisher{n.cache, publisher.NewConfigs(n.config.ID, n.settings)}
	if n.config.Broker {
		n.broker = broker.New(parts)
		n.desk = courierDesk{n, transport.NewPublicRPCServer()}
		parts.DialBroker = n.desk.dial
		publishers = append(publishers, n.broker.Publishers()...)
	}
	if n.proxies = (proxyDesk{n, make(chan net.Conn)}); n.config.Worker.Enabled {
		n.worker = newWorkerRole(n)
		publishers = append(publishers, n.worker.Worker)
	}
	handlers, err := n.chooseHandlers()
	if err != nil {
		return err
	}
	if n.frontend, err = broker.NewFrontend(parts, n.broker, handlers...); err != nil {
		return err
	}
	// The forwarder is last, because it lets the reply to a write go.
	if err := n.loader.Install(append(slices.Concat(publishers, n.frontend.Publishers(), n.options.Publishers), n.forwarder)...); err != nil {
		return err
	}
	return n.dirs.Claim()
}

func (n *Node) bind() (err error) {
	for _, configured := range n.config.Listeners {
		listener, err := n.transport.Listen(configured.Name, configured.Bind)
		if err != nil {
			return err
		}
		n.listeners = append(n.listeners, listener)
	}
	if n.config.HTTPListener != "" {
		if n.http, err = n.transport.Listen("balsa.http.listener", n.config.HTTPListener); err != nil {
			return err
		}
	}
	if n.config.ConsoleListener != "" {
		n.console, err = n.transport.Listen("balsa.console.listener", n.config.ConsoleListener)
	}
	return err
}

// holdsRegistration is the loader's gate.
func (n *Node) holdsRegistration(img *image.MetadataImage) bool {
	if n.broker == nil {
		return true
	}
	_, found := n.broker.Registration(img)
	return found
}

// Close frees whatever Open took.
func (n *Node) Close() (err error) {
	if n.frontend != nil {
		err = n.frontend.Close()
	}
	if n.broker != nil {
		n.broker.Close()
	}
	if n.forwarder != nil {
		n.forwarder.Close()
	}
	if n.controller != nil {
		err = errors.Join(err, n.controller.member.Close())
	}
	for _, listener := range append(n.listeners, n.http, n.console) {
		if listener != nil {
			listener.Close()
		}
	}
	if n.dirs != nil {
		n.dirs.Close()
	}
	return err
}
