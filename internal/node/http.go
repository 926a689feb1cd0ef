package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/raftlog"
)

const (
	httpTimeout        = 30 * time.Second
	maxHTTPConnections = 256
)

// serveHTTP serves metrics and health until ctx ends.
func (n *Node) serveHTTP(ctx context.Context) error {
	n.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(n.metrics, promhttp.HandlerOpts{}))
	routes.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "alive") })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if reason := n.whyNotReady(); reason != "" {
			http.Error(w, "not ready: "+reason, http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ready")
	})
	server := &http.Server{
		Handler:        routes,
		ReadTimeout:    httpTimeout,
		WriteTimeout:   httpTimeout,
		IdleTimeout:    4 * httpTimeout,
		MaxHeaderBytes: 16 << 10,
		ErrorLog:       slog.NewLogLogger(n.logger.Handler(), slog.LevelDebug),
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	socket := netutil.LimitListener(n.http.Socket(), maxHTTPConnections)
	if guard := n.config.Security.Guards[config.HTTPListenerName]; guard.HasTLS() {
		socket = tls.NewListener(socket, guard.TLS.ServerForClients())
	}
	if err := server.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving metrics and health: %w", err)
	}
	return nil
}

// whyNotReady is "" if the node should be sent clients. A broker stays ready while the quorum is
// down, because it goes on serving.
func (n *Node) whyNotReady() string {
	if phase := n.phase.Get(); phase != "" {
		return phase
	}
	if n.broker != nil {
		if self, _ := n.broker.Registration(n.cache.Image()); self.Fenced {
			return "the broker is fenced"
		}
	} else if n.controller.member.Leader().ID == raftlog.NoLeader {
		return "the quorum has no leader"
	}
	return ""
}
