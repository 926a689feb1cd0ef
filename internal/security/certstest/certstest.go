// Package certstest issues certificates for tests.
package certstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Holder is a key with its certificate. One from NewAuthority can issue others.
type Holder struct {
	tb          testing.TB
	Key         *ecdsa.PrivateKey
	Certificate *x509.Certificate
}

// NewAuthority returns a holder that has signed its own certificate.
func NewAuthority(tb testing.TB, name string) Holder {
	return Holder{tb: tb}.Sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
}

// Issue returns a holder whose principal is User:CN=name, and that can serve on loopback.
func (h Holder) Issue(name string) Holder {
	return h.Sign(&x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}})
}

// Sign issues a certificate with a new key, for a day unless the template has an end.
func (h Holder) Sign(template *x509.Certificate) Holder {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(h.tb, err)
	if h.Key == nil {
		h.Key, h.Certificate = key, template
	}
	if template.NotAfter.IsZero() {
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	}
	der, err := x509.CreateCertificate(rand.Reader, template, h.Certificate, key.Public(), h.Key)
	require.NoError(h.tb, err)
	certificate, err := x509.ParseCertificate(der)
	require.NoError(h.tb, err)
	return Holder{h.tb, key, certificate}
}

// PEM returns the certificate alone.
func (h Holder) PEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: h.Certificate.Raw}))
}

// KeyPEM returns the key alone.
func (h Holder) KeyPEM() string {
	der, err := x509.MarshalPKCS8PrivateKey(h.Key)
	require.NoError(h.tb, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

// KeyStore returns the path of a file with the key and the certificate.
func (h Holder) KeyStore() string { return File(h.tb, h.KeyPEM()+h.PEM()) }

// TrustStore returns the path of a file with the certificate.
func (h Holder) TrustStore() string { return File(h.tb, h.PEM()) }

// ClientConfig trusts this authority, and shows the certificates of the holders.
func (h Holder) ClientConfig(own ...Holder) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(h.Certificate)
	for _, holder := range own {
		config.Certificates = append(config.Certificates, tls.Certificate{Certificate: [][]byte{holder.Certificate.Raw}, PrivateKey: holder.Key})
	}
	return config
}

// File returns the path of a new file.
func File[T string | []byte](tb testing.TB, content T) string {
	path := filepath.Join(tb.TempDir(), "file")
	require.NoError(tb, os.WriteFile(path, []byte(content), 0o600))
	return path
}
