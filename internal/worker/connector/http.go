package connector

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/balsa/balsa/function"
)

const (
	requestTimeout = 30 * time.Second
	// maxKeyHeaderBytes is about what servers take in one header.
	maxKeyHeaderBytes = 8000
	// turnTime is how long one Write goes on, so that a slow server does not run it out of time.
	turnTime = time.Second
)

// faultsOfTheBody are the statuses that another record would not get.
var faultsOfTheBody = []int{http.StatusBadRequest, http.StatusConflict, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity}

// httpSink sends each record's value in a request of its own, one at a time.
type httpSink struct {
	builtIn
	url, address, method string
	headers              http.Header
	tls                  *tls.Config
	client               *http.Client
}

func (s *httpSink) Configure(setup function.Setup) error {
	o := s.options(setup)
	s.url, s.method = o.required("url"), o.choice("method", http.MethodPost, http.MethodPut)
	s.headers = http.Header{"Content-Type": {o.text("content-type", "application/octet-stream")}, "User-Agent": {"balsa"}}
	if authorization := o.secret("authorization"); authorization != "" {
		s.headers.Set("Authorization", authorization)
	}
	if !httpguts.ValidHeaderFieldValue(s.headers.Get("Content-Type") + s.headers.Get("Authorization")) {
		o.note(errors.New("content-type and authorization must each be one line"))
	}
	parsed, err := url.Parse(s.url)
	switch {
	case err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "":
		o.note(errors.New("the option url must begin with http:// or https://, and a host"))
		parsed = new(url.URL)
	case parsed.User != nil:
		o.note(errors.New("the option url has a login, which belongs in the secret authorization"))
	}
	s.address = net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), map[string]string{"http": "80", "https": "443"}[parsed.Scheme]))
	o.note(s.policy.checkHost(s.address))
	if s.tls = o.tls(parsed.Scheme == "https"); s.tls != nil {
		s.tls.ServerName = parsed.Hostname()
	}
	s.client = &http.Client{
		Transport: &http.Transport{
			DialContext: s.policy.dial, TLSClientConfig: s.tls, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: 64 << 10,
		},
		Timeout: requestTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return o.done()
}

// Open only connects and checks the certificate, since any request might have an effect.
func (s *httpSink) Open(ctx context.Context) error {
	conn, err := s.policy.dial(ctx, "", s.address)
	if err != nil {
		return err
	}
	if s.tls != nil {
		if err := tls.Client(conn, s.tls).HandshakeContext(ctx); err != nil {
			err = fmt.Errorf("TLS with %s: %w", s.address, err)
			return cmp.Or(err, conn.Close())
		}
	}
	return conn.Close()
}

func (s *httpSink) Close() error {
	s.client.CloseIdleConnections()
	return nil
}

func (s *httpSink) Write(ctx context.Context, records []function.Record) (int, error) {
	began := time.Now()
	for i, record := range records {
		if err := s.send(ctx, record); err != nil {
			return i, err
		} else if time.Since(began) > turnTime {
			return i + 1, nil
		}
	}
	return len(records), nil
}

func (s *httpSink) send(ctx context.Context, r function.Record) error {
	request, err := http.NewRequestWithContext(ctx, s.method, s.url, bytes.NewReader(r.Value))
	if err != nil {
		return err
	}
	request.Header = s.headers.Clone()
	request.Header.Set("Balsa-Topic", r.Topic)
	request.Header.Set("Balsa-Partition", strconv.Itoa(int(r.Partition)))
	request.Header.Set("Balsa-Offset", strconv.FormatInt(r.Offset, 10))
	if key := url.PathEscape(string(r.Key)); len(key) > maxKeyHeaderBytes {
		return badRecord("its key takes %d bytes in a header, and the most is %d", len(key), maxKeyHeaderBytes)
	} else if r.Key != nil {
		request.Header.Set("Balsa-Key", key)
	}
	if r.Value == nil {
		request.Header.Set("Balsa-Null", "true")
	}
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)) // the status is what counts
	switch answer := fmt.Sprintf("the server has answered %d %.200q", response.StatusCode, body); {
	case response.StatusCode/100 == 2:
		return nil
	case slices.Contains(faultsOfTheBody, response.StatusCode):
		return badRecord("%s", answer)
	default:
		return errors.New(answer)
	}
}
