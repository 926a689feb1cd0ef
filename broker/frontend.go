package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/handler"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/quota"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/internal/wiring/brokerwiring"
	"github.com/balsa/balsa/loader"
)

const (
	// earlyClientWait is how long a client that comes before the node is ready is kept waiting. It
	// is then hung up on, so that it tries another node.
	earlyClientWait = 2 * time.Second
	// maxAdvertisedBytes bounds what a handler adds to the broker's registration.
	maxAdvertisedBytes = 4 << 10
)

// frontend implements [brokerwiring.Frontend].
type frontend struct {
	config    brokerwiring.Config
	service   service
	handlers  []namedHandler
	protocols []image.Protocol
	// routes says who serves each listener. It is written by Start, and read once the door is open.
	routes map[string]protocol.Handler
	own    []ownListener
	door   notify.Value[door]
}

type namedHandler struct {
	protocol.Handler
	name string
}

// ownListener is one that was bound for a handler, and is not among the node's.
type ownListener struct {
	*transport.Listener
	name  string
	guard transport.Guard
}

type door int

const (
	notOpenYet door = iota
	open
	closed
)

// NewFrontend makes and initializes a handler of each definition. The broker is what [New] has returned, or nil on a
// node that has none.
func NewFrontend(config brokerwiring.Config, own brokerwiring.Broker, definitions ...protocol.Definition) (brokerwiring.Frontend, error) {
	f := &frontend{config: config, routes: map[string]protocol.Handler{}}
	security := config.Node.Security
	f.service = service{
		config: config, policy: security.Policy, meter: quota.NewMeter(security.QuotaWindow, security.QuotaSpan),
		tokens: &tokenIndex{secret: security.TokenSecret}, loginWarnings: new(notify.Warnings),
	}
	if own != nil {
		f.service.broker = own.(*broker)
		var err error
		if f.service.courier, err = newCourier(config); err != nil {
			return nil, err
		}
	}
	for _, definition := range definitions {
		if err := f.add(definition); err != nil {
			return nil, errors.Join(fmt.Errorf("the %s handler: %w", definition.Name, err), f.Close())
		}
	}
	return f, nil
}

func (f *frontend) add(definition protocol.Definition) error {
	handler := definition.New()
	if !handler.Accept(definition.Name) {
		return errors.New("it does not accept the protocol that it is defined for")
	}
	err := handler.Initialize(protocol.Config{
		NodeID:   f.config.Node.ID,
		Settings: f.config.Node.HandlerSettings(definition.Name),
		Logger:   f.config.Logger.With("handler", definition.Name),
	})
	if err != nil {
		return err
	}
	f.config.Logger.Debug("initialized a protocol handler", "handler", definition.Name, "description", definition.Description)
	f.handlers = append(f.handlers, namedHandler{handler, definition.Name})
	data := handler.Advertise()
	if len(data) > maxAdvertisedBytes {
		return fmt.Errorf("it advertises %d bytes, and the limit is %d", len(data), maxAdvertisedBytes)
	}
	f.protocols = append(f.protocols, image.Protocol{Name: definition.Name, Data: strings.ToValidUTF8(data, "?")})
	return nil
}

func (f *frontend) nodeListeners() (names []string) {
	for _, listener := range f.config.Node.Listeners {
		names = append(names, listener.Name)
	}
	return names
}

// Publishers returns those that the handlers' service needs.
func (f *frontend) Publishers() []loader.MetadataPublisher {
	return []loader.MetadataPublisher{f.service.tokens}
}

// Service returns what the handlers are started with.
func (f *frontend) Service() handler.Service { return f.service }

// NodeService returns the service for other brokers, which have held their callers to the ACLs and quotas.
func (f *frontend) NodeService() handler.Service {
	s := f.service
	s.policy, s.meter = acl.Policy{}, nil
	return s
}

// Protocols returns what the handlers advertise.
func (f *frontend) Protocols() []image.Protocol { return f.protocols }

// Start starts the handlers and binds their listeners. The node must have published an image.
func (f *frontend) Start(ctx context.Context) error {
	for _, handler := range f.handlers {
		if err := f.start(ctx, handler.Handler); err != nil {
			return fmt.Errorf("the %s handler: %w", handler.name, err)
		}
	}
	return nil
}

func (f *frontend) start(ctx context.Context, handler protocol.Handler) error {
	if err := handler.Start(ctx, f.service); err != nil {
		return err
	}
	for _, wanted := range handler.Listeners() {
		name := strings.ToUpper(wanted.Name)
		shared := slices.Contains(f.nodeListeners(), name)
		switch {
		case name == "":
			return errors.New("it wants a listener that has no name")
		case f.routes[name] != nil, shared && wanted.Address != "":
			return fmt.Errorf("it wants a listener named %s, and that name is taken", name)
		case !shared && wanted.Address == "":
			return fmt.Errorf("it wants the node's listener %s, which is not in the setting \"listeners\"", name)
		case !shared:
			if err := f.bind(name, wanted.Address); err != nil {
				return err
			}
		}
		f.routes[name] = handler
	}
	return nil
}

func (f *frontend) bind(name, address string) error {
	own := ownListener{name: name}
	guard, err := f.config.Node.HandlerGuard(name)
	if err != nil {
		return err
	}
	if guard.HasTLS() {
		guard.TLS.LogTo(f.config.Logger.With("listener", name))
		own.guard = transport.Guard{TLS: guard.TLS, Timeout: f.config.Node.Security.HandshakeTimeout}
	}
	if own.Listener, err = f.config.Transport.Listen(name, address); err == nil {
		f.own = append(f.own, own)
	}
	return err
}

// Run serves the listeners that Start has bound, until ctx ends.
func (f *frontend) Run(ctx context.Context) {
	var listeners sync.WaitGroup
	defer listeners.Wait()
	for _, listener := range f.own {
		routes := transport.Routes{
			Other: f.Route(listener.name), Guard: listener.guard,
			Limits: f.config.Settings.ConnectionLimits(listener.name), Gate: f.config.Settings.Gate(listener.name, f.config.Cache.Image),
		}
		listeners.Go(func() { listener.Serve(ctx, routes, f.config.Logger) })
	}
}

// Open lets clients in.
func (f *frontend) Open() { f.door.Set(open) }

// Route returns the function that serves the clients of a listener. It may be used at any time.
func (f *frontend) Route(listener string) func(context.Context, net.Conn) {
	return func(ctx context.Context, conn net.Conn) {
		early, cancel := context.WithTimeout(ctx, earlyClientWait)
		state, _ := f.door.Await(early, func(d door) bool { return d != notOpenYet })
		cancel()
		if state == open && f.routes[listener] != nil {
			f.routes[listener].Serve(ctx, protocol.Conn{Conn: conn, Listener: listener, Principal: cmp.Or(transport.PrincipalOf(conn), protocol.Anonymous)})
		}
	}
}

// Leave is for the handlers that must part with their clients while the broker still has its partitions.
func (f *frontend) Leave(ctx context.Context) error {
	return f.each(func(h protocol.Handler) error {
		if leaver, is := h.(handler.Leaver); is {
			return leaver.Leave(ctx)
		}
		return nil
	})
}

// Drain turns new clients away, and lets the handlers finish the requests in hand.
func (f *frontend) Drain(ctx context.Context) error {
	wasOpen := f.door.Get() == open
	f.door.Set(closed)
	if !wasOpen {
		return nil
	}
	return f.each(func(handler protocol.Handler) error { return handler.Drain(ctx) })
}

// Close frees the handlers and their ports. No connection may be left.
func (f *frontend) Close() error {
	for _, listener := range f.own {
		listener.Close()
	}
	if f.service.courier != nil {
		defer f.service.courier.close()
	}
	return f.each(protocol.Handler.Close)
}

// each takes all handlers through a step, the last started first, whichever of them fail.
func (f *frontend) each(step func(protocol.Handler) error) error {
	var errs []error
	for _, handler := range slices.Backward(f.handlers) {
		if err := step(handler.Handler); err != nil {
			errs = append(errs, fmt.Errorf("the %s handler: %w", handler.name, err))
		}
	}
	return errors.Join(errs...)
}
