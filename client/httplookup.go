package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/balsa/balsa/proto/apipb"
)

// overHTTP returns a way to ask that keeps one connection, since the client asks one thing at a time.
func (l *lookupService) overHTTP() func(context.Context, string, *apipb.LookupRequest) (*apipb.LookupResponse, error) {
	c := l.client
	transport := &http.Transport{
		DialContext:  func(ctx context.Context, _, address string) (net.Conn, error) { return c.dial(ctx, address) }, // with any TLS
		MaxIdleConns: 1, IdleConnTimeout: c.options.IdleTimeout,
	}
	c.spawn(func() {
		<-c.ctx.Done()
		transport.CloseIdleConnections()
	})
	return func(ctx context.Context, address string, asked *apipb.LookupRequest) (*apipb.LookupResponse, error) {
		body, err := protojson.Marshal(asked)
		if err != nil {
			return nil, err
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+"/v1/lookup", bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		if request.Header.Set("Content-Type", "application/json"); c.options.Login != nil {
			request.SetBasicAuth(c.options.Login.User, c.options.Login.Password)
		}
		response, err := transport.RoundTrip(request)
		if err != nil {
			return nil, fmt.Errorf("the broker at %s: %w", address, err)
		}
		defer func() { _ = response.Body.Close() }()
		answer, err := readLookup(response)
		if err != nil {
			return nil, fmt.Errorf("the broker at %s: %w", address, err)
		}
		return answer, nil
	}
}

func readLookup(response *http.Response) (*apipb.LookupResponse, error) {
	body, err := io.ReadAll(io.LimitReader(response.Body, maxResponseBytes))
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode == http.StatusUnauthorized:
		return nil, fmt.Errorf("%w: %.300s", ErrDenied, bytes.TrimSpace(body))
	case response.StatusCode != http.StatusOK:
		return nil, errors.New(strings.TrimSpace(fmt.Sprintf("%s: %.300s", response.Status, body)))
	}
	answer := new(apipb.LookupResponse)
	return answer, protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(body, answer)
}
