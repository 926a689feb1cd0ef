// Package protocol is the contract between a broker and the handlers that speak wire protocols
// for it. Kafka's protocol is one such handler; the broker's core knows none.
//
// A handler runs inside the broker, as in balsatest, or in a process of its own, for which there is package plugin.
package protocol

import (
	"context"
	"log/slog"
	"net"
)

// Definition describes a handler, and how to run it.
type Definition struct {
	// Name is the protocol's name, such as "kafka".
	Name        string
	Description string
	// New makes a handler that has not been initialized.
	New func() Handler
}

// Handler speaks one protocol. The broker calls its methods in the order in which they are listed,
// each once, apart from Serve. An error before Serve stops the broker's start, and the broker is
// ready only after all its handlers are.
type Handler interface {
	// Accept reports whether the handler speaks the protocol of this name.
	Accept(protocol string) bool
	// Initialize checks the settings and allocates. It starts nothing.
	Initialize(config Config) error
	// Advertise returns a short text for the broker's registration, from which the handler's peers
	// on other brokers can learn, say, its address.
	Advertise() string
	// Start is called once the broker has caught up with the metadata. The context bounds only the
	// call; the service works until Close. The broker leads no partition yet, so do not wait for records here.
	Start(ctx context.Context, service BrokerService) error
	// Listeners names what the broker should bind for this handler.
	Listeners() []Listener
	// Serve handles one connection, on a goroutine of the broker's, alongside any number of others.
	// The broker closes the connection when Serve returns, or when ctx ends.
	Serve(ctx context.Context, conn Conn)
	// Drain is called on a planned stop, when the broker's partitions have moved and it accepts no
	// more connections. It lets the requests in hand finish, for as long as ctx allows.
	Drain(ctx context.Context) error
	// Close frees everything, after the last Serve has returned. It is called whenever Initialize
	// succeeded, even if the steps between were not reached.
	Close() error
}

// Config is what a handler is initialized with.
type Config struct {
	NodeID int32
	// Settings are the handler's own: the node's balsa.protocol.NAME.KEY is here as KEY. Refuse those that you do not know.
	Settings map[string]string
	// Logger writes to the broker's log.
	Logger *slog.Logger
}

// Listener is a port on which a handler wants connections.
type Listener struct {
	Name string
	// Address is the HOST:PORT to bind. Only Kafka's handler leaves it empty, and so shares a listener of the node's.
	Address string
}

// Conn is a client's connection.
type Conn struct {
	net.Conn
	// Listener is the name of the listener that accepted it.
	Listener string
	// Principal is that of the client's certificate, or else [Anonymous]. TLS, if the listener has it, is done with.
	Principal string
}
