package node

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/raftlog"
)

// errStopped ends a node's goroutines after a planned stop.
var errStopped = errors.New("the node was stopped")

// spawn runs a part for the rest of the node's life. Its failure ends that.
func (n *Node) spawn(run func(context.Context) error) {
	n.group.Go(func() error { return run(n.life) })
}

// serveRPC answers other nodes' calls on a channel, for the rest of the node's life.
func (n *Node) serveRPC(channel nodepb.Channel, register func(*transport.RPCServer)) {
	server := transport.NewNodeRPCServer()
	register(server)
	n.transport.Handle(channel, server.ServeNode)
	n.spawn(infallible(server.Run))
}

func infallible(run func(context.Context)) func(context.Context) error {
	return func(ctx context.Context) error {
		run(ctx)
		return nil
	}
}

// Run is the node's life. It returns nil after a Stop, and otherwise the reason why the node could
// not go on. If ctx ends, the node drops everything as a killed process would. Either way no
// goroutine is left.
func (n *Node) Run(ctx context.Context) error {
	n.group, n.life = errgroup.WithContext(ctx)
	n.serve()
	n.spawn(infallible(n.loader.Run))
	n.spawn(n.watchGeneration)
	n.spawn(func(ctx context.Context) error {
		if err := n.startUntilAsked(ctx); err != nil {
			return err
		}
		select {
		case <-n.asked:
			n.handOver(ctx)
			return errStopped
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
	err := n.group.Wait()
	if successor, met := n.transport.Successor(); met && ctx.Err() == nil { // whichever part it has made fail first
		return n.leaveGeneration(successor)
	} else if !errors.Is(err, errStopped) {
		return err
	}
	if n.registered {
		if err := n.broker.MarkCleanStop(); err != nil {
			return err
		}
	}
	n.logger.Info("stopped")
	return nil
}

// serve begins to answer on every port. Clients are kept waiting until the node is ready.
func (n *Node) serve() {
	public, clients := n.newPublicServer()
	lookups := httpLookups{n, clients, transport.NewQueue("http")}
	n.spawn(infallible(public.Run))
	n.spawn(infallible(lookups.run))
	for i, configured := range n.config.Listeners {
		routes := transport.Routes{
			Nodes:       n.config.ForNodes(configured),
			GRPC:        n.servePublic(public.ServeConn, configured.Name),
			HTTP:        n.servePublic(lookups.queue.Serve, configured.Name),
			Other:       n.frontend.Route(configured.Name),
			Limits:      n.settings.ConnectionLimits(configured.Name),
			Guard:       n.guard(configured),
			Gate:        n.settings.Gate(configured.Name, n.cache.Image),
			IdleTimeout: n.config.IdleTimeout,
		}
		n.spawn(infallible(func(ctx context.Context) { n.listeners[i].Serve(ctx, routes, n.logger) }))
	}
	if n.http != nil {
		n.spawn(n.serveHTTP)
	}
	if n.console != nil {
		n.spawn(n.serveConsole)
	}
}

// startUntilAsked is start, cut short without an error by a Stop.
func (n *Node) startUntilAsked(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	n.group.Go(func() error {
		select {
		case <-n.asked:
			cancel(errStopped)
		case <-ctx.Done():
		}
		return nil
	})
	if err := n.start(ctx); !errors.Is(context.Cause(ctx), errStopped) {
		return err
	}
	return nil
}

func (n *Node) start(ctx context.Context) error {
	if n.controller != nil {
		if err := n.controller.start(ctx); err != nil {
			return err
		}
	}
	if n.worker != nil {
		n.worker.answer()
	}
	if n.broker != nil || n.worker != nil {
		if err := n.register(ctx); err != nil {
			return err
		}
	}

	n.phase.Set("catching up with the metadata")
	img, err := n.loader.AwaitPublished(ctx, raftlog.Position{})
	if err != nil {
		return err
	}
	for _, warning := range []string{n.config.MinISRWarning(img), n.config.InitialUsersWarning(img)} {
		if warning != "" {
			n.logger.Warn(warning)
		}
	}
	if n.broker != nil {
		n.desk.open()
		n.transport.Handle(nodepb.Channel_CHANNEL_PROXY, func(ctx context.Context, conn transport.Conn) { n.proxies.serve(ctx, conn) })
		n.spawn(infallible(n.proxies.run))
		n.serveTraffic()
	}
	if err := n.frontend.Start(ctx); err != nil {
		return err
	}
	n.spawn(infallible(n.frontend.Run))
	if n.broker != nil {
		n.phase.Set("waiting to be unfenced")
		if err := n.broker.Unfence(ctx); err != nil {
			return err
		}
	}
	n.frontend.Open()
	if n.worker != nil {
		n.worker.started = true
		n.spawn(infallible(n.worker.Run))
	}
	if n.controller != nil {
		if err := n.controller.awaitVote(ctx); err != nil {
			return err
		}
	}
	n.announce()
	return nil
}

func (n *Node) announce() {
	n.phase.Set("")
	close(n.ready)
	var addresses []string
	for _, endpoint := range append(n.config.Endpoints(false), n.config.Endpoints(true)...) {
		addresses = append(addresses, endpoint.Listener+"://"+endpoint.Address())
	}
	message := "the controller is ready"
	if n.broker != nil {
		// Tools that start Kafka in a container wait for these words.
		message = "the broker is ready: Transitioning from RECOVERY to RUNNING"
	} else if n.controller == nil {
		message = "the worker is ready"
	}
	n.logger.Info(message, "cluster_id", n.transport.Cluster().ID, "listeners", addresses)
}

// register registers the broker, or else the worker. An empty directory is formatted only afterwards, so that a
// broker which is turned down leaves nothing behind.
func (n *Node) register(ctx context.Context) error {
	if limit := n.config.RegistrationTimeout; limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit,
			fmt.Errorf("the broker was not registered within initial.broker.registration.timeout.ms (%s)", limit))
		defer cancel()
	}
	if n.broker == nil {
		return n.worker.register(ctx)
	}
	if err := n.findQuorum(ctx); err != nil {
		return err
	}
	n.phase.Set("registering the broker")
	if err := n.broker.Register(ctx, n.frontend.Protocols()); err != nil {
		return err
	}
	if err := n.dirs.Format(n.transport.Cluster()); err != nil {
		return err
	}
	n.registered = true
	if n.follower != nil {
		n.spawn(n.follower.Run)
	}
	n.spawn(n.broker.Run)
	return nil
}

// findQuorum has nothing to do on a controller.
func (n *Node) findQuorum(ctx context.Context) error {
	if n.follower != nil {
		n.phase.Set("looking for the controllers")
		if err := n.follower.Join(ctx); err != nil && ctx.Err() != nil {
			return fmt.Errorf("%w: the controllers have no leader; start them, or check their addresses", err)
		} else if err != nil {
			return err
		}
		n.transport.Identify(n.transport.Cluster(), n.dirs.MetadataID())
	}
	return nil
}

// handOver is a planned stop. A step that fails costs clients a pause, and loses nothing.
func (n *Node) handOver(ctx context.Context) {
	n.phase.Set("stopping")
	n.logger.Info("stopping")
	step := func(what string, do func(context.Context) error) {
		ctx, cancel := context.WithTimeout(ctx, n.config.ShutdownTimeout)
		defer cancel()
		if err := do(ctx); err != nil {
			n.logger.Warn("stopping without having "+what, "error", err)
		}
	}
	if n.worker != nil {
		step("stopped the instances", n.worker.handOver)
	}
	step("stored the devices' sessions", n.frontend.Leave)
	if n.registered && n.config.ControlledShutdown {
		step("moved the partitions", n.broker.HandOver)
	}
	step("finished the requests in hand", n.frontend.Drain)
	if n.controller != nil {
		step("handed over the quorum's leadership", n.controller.member.HandOver)
	}
}
