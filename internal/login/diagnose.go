package login

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/balsa/balsa/internal/config"
)

const (
	diagnosisTimeout = 2 * time.Second
	// verdictWait is for a server's word on a client's certificate, which in TLS 1.3 comes after the handshake.
	verdictWait = 300 * time.Millisecond
)

// Diagnose is for after a failure, which shows a mistake in TLS only as a broken connection. It returns that mistake, or
// nil if it finds none. It sends nothing but a handshake.
func Diagnose(ctx context.Context, c config.Client, address string) error {
	ctx, cancel := context.WithTimeout(ctx, diagnosisTimeout)
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil
	}
	defer raw.Close()
	host, _, _ := net.SplitHostPort(address)
	settings := &tls.Config{ServerName: host}
	if c.TLS != nil {
		settings = c.TLS.Client(host)
	}
	conn := tls.Client(raw, settings)
	err = conn.HandshakeContext(ctx)
	shook := err == nil
	if shook && conn.SetReadDeadline(time.Now().Add(verdictWait)) == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	failure, failed := errors.AsType[*net.OpError](err)
	switch alerted := failed && failure.Op == "remote error"; {
	case c.TLS == nil && (shook || untrusted || alerted):
		return errors.New("the listener wants TLS; give --command-config with security.protocol=SSL or SASL_SSL")
	case c.TLS == nil || ctx.Err() != nil:
		return nil
	case alerted:
		return fmt.Errorf("the node has refused this client's certificate or its TLS: %w", failure.Err)
	case untrusted:
		return fmt.Errorf("the node's certificate will not do: %w", err)
	case !shook:
		return fmt.Errorf("the TLS handshake failed, as it does on a listener without TLS: %w", err)
	}
	return nil
}
