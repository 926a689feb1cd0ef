package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
)

// nodeProtocol is what a node offers in ALPN. It is then asked for its certificate, even where clients are not.
const nodeProtocol = "balsa-node"

// Settings is the TLS of one listener, or of a client.
type Settings struct {
	Stores
	MinVersion, MaxVersion uint16
	// CipherSuites narrows those of TLS 1.2.
	CipherSuites []uint16
	// ClientAuth is NoClientCert, VerifyClientCertIfGiven or RequireAndVerifyClientCert.
	ClientAuth tls.ClientAuthType
	// AnyHost lets a server's certificate be for any host.
	AnyHost bool
	Names   NameRules
}

// TLS makes configurations from settings, with the certificates that the stores hold at the time. It is safe for
// concurrent use.
type TLS struct {
	source
	settings Settings
}

// New reads the stores. Its error is a *[StoreError].
func New(settings Settings) (*TLS, error) {
	t := &TLS{settings: settings}
	return t, t.open(settings.Stores)
}

// Identifies reports whether every client must show a certificate.
func (t *TLS) Identifies() bool { return t.settings.ClientAuth == tls.RequireAndVerifyClientCert }

func (t *TLS) base() *tls.Config {
	return &tls.Config{MinVersion: t.settings.MinVersion, MaxVersion: t.settings.MaxVersion, CipherSuites: t.settings.CipherSuites}
}

// Server returns the configuration of a listener that gRPC and nodes share with others. See [IsNodeHandshake].
func (t *TLS) Server() *tls.Config { return t.server(nodeProtocol, "h2") }

// ServerForClients returns that of any other.
func (t *TLS) ServerForClients() *tls.Config { return t.server() }

func (t *TLS) server(protocols ...string) *tls.Config {
	return &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		config, m := t.base(), t.current()
		// A resumed session would outlive a change of the trust store.
		config.Certificates, config.SessionTicketsDisabled = []tls.Certificate{*m.own}, true
		config.ClientAuth, config.ClientCAs = t.settings.ClientAuth, m.trust
		// Go would refuse a client that offers only other protocols.
		config.NextProtos = slices.DeleteFunc(slices.Clone(protocols), func(p string) bool { return !slices.Contains(hello.SupportedProtos, p) })
		if slices.Contains(config.NextProtos, nodeProtocol) {
			// A node shows the certificate that it serves with, which need not be meant for clients too.
			config.ClientAuth = tls.RequireAnyClientCert
			config.VerifyConnection = func(state tls.ConnectionState) error {
				usages := []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
				return verify(state, x509.VerifyOptions{Roots: m.trust, KeyUsages: usages})
			}
		}
		return config, nil
	}}
}

// Client returns the configuration for one connection to a host.
func (t *TLS) Client(host string) *tls.Config {
	config, m := t.base(), t.current()
	config.ServerName, config.RootCAs = host, m.trust
	if m.own != nil { // Go would withhold one whose issuer the server does not name, which hides the cause of the failure
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return m.own, nil }
	}
	if t.settings.AnyHost { // Go checks both the chain and the name, or neither
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error { return verify(state, x509.VerifyOptions{Roots: m.trust}) }
	}
	return config
}

// Node is Client for a node that dials another, and proves who it is with its certificate.
func (t *TLS) Node(host string) *tls.Config {
	config := t.Client(host)
	config.NextProtos = []string{nodeProtocol}
	return config
}

// IsNodeHandshake reports whether the client's certificate was checked as a node's is, which will not do for a client.
func IsNodeHandshake(state tls.ConnectionState) bool { return state.NegotiatedProtocol == nodeProtocol }

func verify(state tls.ConnectionState, options x509.VerifyOptions) error {
	if len(state.PeerCertificates) == 0 {
		return errors.New("the peer has shown no certificate")
	}
	options.Intermediates = x509.NewCertPool()
	for _, certificate := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if _, err := state.PeerCertificates[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
	}
	return nil
}

// Peer returns the principal of a client after a handshake, or "" if it has shown no certificate.
func (t *TLS) Peer(state tls.ConnectionState) (string, error) {
	if len(state.PeerCertificates) == 0 {
		return "", nil
	}
	return t.settings.Names.Principal(state.PeerCertificates[0])
}

// Self returns the principal of the key store's certificate. It is "" if that has no name, as many of an issuer's may.
func (t *TLS) Self() string {
	if own := t.current().own; own != nil {
		if principal, _ := t.settings.Names.Principal(own.Leaf); principal != "User:" {
			return principal
		}
	}
	return ""
}

// CheckDates returns an error if the key store's certificate has expired.
func (t *TLS) CheckDates() error { return t.current().checkDates() }
