// Command balsa-http is a protocol handler for balsa: a POST stores a record, and a GET streams a topic as server-sent events.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/broker/protocol/plugin"
)

// patience is how long a client may take to send a request, or to take an event.
const patience = 30 * time.Second

func main() { plugin.Serve(new(handler)) }

// handler implements [protocol.Handler].
type handler struct {
	address, advertised string
	anonymous           bool

	service protocol.BrokerService
	server  *http.Server
	inbox   *inbox
	serving sync.WaitGroup
	// streaming ends with the drain, since a stream would never end by itself.
	streaming  context.Context
	endStreams context.CancelFunc
}

func (*handler) Accept(name string) bool { return name == "http" }

func (h *handler) Initialize(config protocol.Config) error {
	h.address = "localhost:8080"
	for key, value := range config.Settings {
		var err error
		switch key {
		case "listener":
			h.address = value
			_, _, err = net.SplitHostPort(value)
		case "advertised":
			h.advertised = value
			_, _, err = net.SplitHostPort(value)
		case "anonymous":
			if h.anonymous, err = strconv.ParseBool(value); err != nil {
				err = errors.New("want true or false")
			}
		default:
			err = errors.New("there is no such key, only listener, advertised and anonymous")
		}
		if err != nil {
			return fmt.Errorf("balsa.protocol.http.%s: %w", key, err)
		}
	}
	if h.advertised == "" {
		h.advertised = h.address
	}
	routes := http.NewServeMux()
	routes.Handle("POST /topics/{topic}", h.route(h.produce))
	routes.Handle("GET /topics/{topic}", h.route(h.consume))
	h.inbox = newInbox()
	h.streaming, h.endStreams = context.WithCancel(context.Background())
	h.server = &http.Server{
		Handler:        http.NewCrossOriginProtection().Handler(routes), // or any web page could post with a browser's login
		ReadTimeout:    patience,
		IdleTimeout:    2 * patience,
		MaxHeaderBytes: 64 << 10,
		ConnContext:    withConn,
		ErrorLog:       slog.NewLogLogger(config.Logger.Handler(), slog.LevelWarn),
	}
	return nil
}

func (h *handler) Advertise() string { return h.advertised }

func (h *handler) Start(_ context.Context, service protocol.BrokerService) error {
	h.service = service
	h.serving.Go(func() { _ = h.server.Serve(h.inbox) }) // which fails only once it is closed
	return nil
}

func (h *handler) Listeners() []protocol.Listener {
	return []protocol.Listener{{Name: "HTTP", Address: h.address}}
}

func (h *handler) Serve(ctx context.Context, conn protocol.Conn) { h.inbox.lend(ctx, conn) }

func (h *handler) Drain(ctx context.Context) error {
	h.endStreams()
	h.inbox.dropSilent()
	return h.server.Shutdown(ctx)
}

func (h *handler) Close() error {
	h.endStreams()
	defer h.serving.Wait()
	return h.server.Close()
}
