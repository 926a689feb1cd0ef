package node

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/security/basic"
	"github.com/balsa/balsa/internal/security/sasl"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/apipb"
)

const maxLookupBytes = 64 << 10

// httpLookups is the lookup service for the clients of a listener that speak HTTP.
type httpLookups struct {
	node    *Node
	service apipb.LookupServiceServer
	queue   *transport.Queue
}

func (h httpLookups) run(ctx context.Context) {
	routes := http.NewServeMux()
	routes.Handle("GET /v1/lookup", h)
	routes.Handle("POST /v1/lookup", h)
	var connections sync.WaitGroup
	defer connections.Wait()
	server := &http.Server{
		Handler:        routes,
		ReadTimeout:    2 * httpTimeout, // which outlasts the longest wait
		WriteTimeout:   2 * httpTimeout,
		IdleTimeout:    4 * httpTimeout,
		MaxHeaderBytes: 16 << 10,
		ErrorLog:       slog.NewLogLogger(h.node.logger.Handler(), slog.LevelDebug),
		ConnContext: func(_ context.Context, conn net.Conn) context.Context {
			return peer.NewContext(ctx, &peer.Peer{Addr: conn.RemoteAddr()})
		},
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				connections.Add(1)
			case http.StateClosed:
				connections.Done()
			}
		},
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	_ = server.Serve(h.queue) // fails only once it is closed
}

func (h httpLookups) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer, err := h.look(w, r)
	switch refusal := status.Convert(err); refusal.Code() {
	case codes.OK:
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(append(answer, '\n'))
	case codes.Unauthenticated:
		w.Header().Set("WWW-Authenticate", `Basic realm="balsa"`)
		http.Error(w, refusal.Message(), http.StatusUnauthorized)
	case codes.InvalidArgument:
		http.Error(w, refusal.Message(), http.StatusBadRequest)
	default:
		http.Error(w, refusal.Message(), http.StatusServiceUnavailable)
	}
}

func (h httpLookups) look(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if err := h.logIn(r); err != nil {
		return nil, err
	}
	if err := h.node.admit(r.Context(), apipb.LookupService_Lookup_FullMethodName); err != nil {
		return nil, err
	}
	request := &apipb.LookupRequest{Topics: r.URL.Query()["topic"]}
	if r.Method == http.MethodPost {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxLookupBytes))
		if err = errors.Join(err, protojson.Unmarshal(body, request)); err != nil {
			return nil, status.Errorf(codes.InvalidArgument, "the body is no LookupRequest in JSON of at most 64 KiB: %.300v", err)
		}
	}
	response, err := h.service.Lookup(r.Context(), request)
	if err != nil {
		return nil, err
	}
	answer, err := protojson.Marshal(response)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, "a topic's name is not UTF-8")
	}
	return answer, nil
}

// logIn takes a password only where the listener has PLAIN, since that too sends it as it is. Each request must have it,
// or a proxy's connection would lend one user's rights to the next.
func (h httpLookups) logIn(r *http.Request) error {
	n, client := h.node, clientOf(r.Context())
	if !client.guard.HasSASL() {
		return nil
	}
	user, password, given := r.BasicAuth()
	if !given || !slices.Contains(client.guard.Mechanisms, sasl.Plain) {
		return status.Error(codes.Unauthenticated, "this listener wants a login, which over HTTP is Basic, and needs PLAIN among its mechanisms")
	}
	img := n.cache.Image()
	from := protocol.Caller{Address: client.String(), Listener: client.listener}
	who, err := n.basicDoor().LogIn(r.Context(), n.config.Users(client.guard, img), from, user, password)
	if err != nil {
		return status.Error(codes.Unauthenticated, err.Error())
	}
	if err := client.begin(who, sasl.Plain, img, new(apipb.LoginResponse)); err != nil {
		return n.refuseLogin(r.Context(), client, sasl.Plain, user, err)
	}
	return nil
}

func (n *Node) basicDoor() basic.Door {
	return basic.Door{Node: n.config, Logger: n.logger, Warnings: &n.loginWarnings, Stopping: n.life.Done()}
}
