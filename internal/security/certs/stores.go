// Package certs turns Kafka's TLS settings into Go's: it reads key stores and trust stores, notices when they change, and
// names the principal of a certificate.
package certs

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"
)

const maxStoreBytes = 4 << 20

// Store is where keys or certificates are, in PEM, PKCS#12 or JKS. The zero value is no store.
type Store struct {
	// Path names a file, unless the PEM is given.
	Path, PEM string
	Password  string
	// KeyPassword is for a key that has one of its own.
	KeyPassword string
}

// Given reports whether there is a store at all.
func (s Store) Given() bool { return s.Path != "" || s.PEM != "" }

// contents is what a store holds.
type contents struct {
	keys         []crypto.PrivateKey
	certificates []*x509.Certificate
}

func (s Store) read(withKeys bool) (c contents, err error) {
	if s.PEM != "" {
		return s.decode([]byte(s.PEM), withKeys)
	}
	file, err := os.Open(s.Path)
	if err != nil {
		return c, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxStoreBytes+1))
	if err == nil {
		c, err = s.decode(data, withKeys)
	}
	if err != nil {
		return c, fmt.Errorf("%s: %w", s.Path, err)
	}
	return c, nil
}

// decode goes by the bytes, because files are often not what their name or their stated type says.
func (s Store) decode(data []byte, withKeys bool) (contents, error) {
	switch {
	case len(data) > maxStoreBytes:
		return contents{}, fmt.Errorf("it is larger than %d MiB", maxStoreBytes>>20)
	case bytes.HasPrefix(data, []byte("\xfe\xed\xfe\xed")):
		return s.decodeJKS(data, withKeys)
	case bytes.HasPrefix(data, []byte("\xce\xce\xce\xce")):
		return contents{}, errors.New("it is in JCEKS; convert it with: keytool -importkeystore -srckeystore OLD -destkeystore NEW -deststoretype PKCS12")
	case bytes.Contains(data, []byte(pemBegin)):
		return s.decodePEM(string(data), withKeys)
	case bytes.HasPrefix(data, []byte{0x30}): // a sequence in ASN.1
		return s.decodePKCS12(data)
	}
	return contents{}, errors.New("it is not in PEM, PKCS#12 or JKS")
}

const pemBegin = "-----BEGIN "

// decodePEM also takes blocks whose line breaks have become blanks, as they do in a properties file.
func (s Store) decodePEM(text string, withKeys bool) (c contents, err error) {
	for _, piece := range strings.Split(text, pemBegin)[1:] {
		kind, rest, _ := strings.Cut(piece, "-----")
		body, _, ended := strings.Cut(rest, "-----END ")
		isKey := strings.HasSuffix(kind, "PRIVATE KEY")
		if kind != "CERTIFICATE" && (!isKey || !withKeys) {
			continue
		}
		if strings.Contains(body, "Proc-Type:") {
			return c, errors.New("its key is encrypted in OpenSSL's old way; convert it with: openssl pkcs8 -topk8 -in OLD -out NEW")
		}
		block, _ := pem.Decode([]byte(pemBegin + "X-----\n" + strings.Join(strings.Fields(body), "") + "\n-----END X-----\n"))
		switch {
		case block == nil || !ended:
			err = errors.New("a block of its PEM is damaged or cut short")
		case kind == "ENCRYPTED PRIVATE KEY":
			err = c.addEncryptedKey(block.Bytes, s.keyPassword())
		case isKey:
			err = c.addKey(block.Bytes)
		default:
			err = c.addCertificate(block.Bytes)
		}
		if err != nil {
			return c, err
		}
	}
	return c, nil
}

func (s Store) keyPassword() []byte {
	if s.KeyPassword != "" {
		return []byte(s.KeyPassword)
	}
	return []byte(s.Password)
}

func (s Store) decodePKCS12(data []byte) (contents, error) {
	key, first, others, err := pkcs12.DecodeChain(data, s.Password)
	if err == nil {
		return contents{[]crypto.PrivateKey{key}, append([]*x509.Certificate{first}, others...)}, nil
	}
	if errors.Is(err, pkcs12.ErrIncorrectPassword) {
		return contents{}, errors.New("the store's password is wrong, or is not set")
	}
	trusted, other := pkcs12.DecodeTrustStore(data, s.Password)
	if other != nil {
		return contents{}, fmt.Errorf("it is neither a PKCS#12 store with one key (%w) nor one of trusted certificates (%w)", err, other)
	}
	return contents{certificates: trusted}, nil
}

func (s Store) decodeJKS(data []byte, withKeys bool) (c contents, _ error) {
	store, rest := keystore.New(keystore.WithOrderedAliases()), bytes.NewReader(data)
	// Java reads a store without its password, and then does not check the digest at its end.
	if err := store.Load(rest, []byte(s.Password)); err != nil && (s.Password != "" || rest.Len() > 0 || len(store.Aliases()) == 0) {
		return c, fmt.Errorf("the store's password is wrong, or the store is damaged: %w", err)
	}
	for _, alias := range store.Aliases() {
		chain, _ := store.GetPrivateKeyEntryCertificateChain(alias)
		if entry, err := store.GetTrustedCertificateEntry(alias); err == nil {
			chain = append(chain, entry.Certificate)
		} else if withKeys {
			entry, err := store.GetPrivateKeyEntry(alias, s.keyPassword())
			if err != nil {
				return c, errors.New("the key's password is wrong, or is not set")
			}
			if err := c.addKey(entry.PrivateKey); err != nil {
				return c, err
			}
		} else {
			chain = chain[:min(len(chain), 1)] // which is all that Java trusts of such an entry
		}
		for _, certificate := range chain {
			if err := c.addCertificate(certificate.Content); err != nil {
				return c, err
			}
		}
	}
	return c, nil
}

func (c *contents) addCertificate(der []byte) error {
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return fmt.Errorf("a certificate cannot be read: %w", err)
	}
	c.certificates = append(c.certificates, certificate)
	return nil
}

func (c *contents) addKey(der []byte) error {
	key, err := x509.ParsePKCS8PrivateKey(der)
	if err != nil {
		key, err = x509.ParsePKCS1PrivateKey(der)
	}
	if err != nil {
		key, err = x509.ParseECPrivateKey(der)
	}
	if err != nil {
		return errors.New("a private key is damaged, or is not for RSA, ECDSA or Ed25519")
	}
	c.keys = append(c.keys, key)
	return nil
}

func (c *contents) addEncryptedKey(der, password []byte) (err error) {
	defer func() {
		if recover() != nil { // as the library does at a length that is no multiple of the cipher's block
			err = errors.New("its encrypted key is damaged")
		}
	}()
	key, _, err := pkcs8.ParsePrivateKey(der, password)
	if err != nil {
		return errors.New("the key's password is wrong or is not set, or the key is not encrypted with PBES2")
	}
	c.keys = append(c.keys, key)
	return nil
}

// identity returns the first key of a store with its chain, whatever the order of the certificates.
func (s Store) identity() (*tls.Certificate, error) {
	c, err := s.read(true)
	if err != nil {
		return nil, err
	}
	if len(c.keys) == 0 {
		return nil, errors.New("the store holds no private key")
	}
	signer, canSign := c.keys[0].(crypto.Signer)
	next := slices.IndexFunc(c.certificates, func(candidate *x509.Certificate) bool {
		public, canCompare := candidate.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return canSign && canCompare && public.Equal(signer.Public())
	})
	if next < 0 {
		return nil, errors.New("the store holds no certificate for its private key")
	}
	chain := &tls.Certificate{PrivateKey: signer, Leaf: c.certificates[next]}
	for next >= 0 {
		link := c.certificates[next]
		chain.Certificate, c.certificates = append(chain.Certificate, link.Raw), slices.DeleteFunc(c.certificates, link.Equal)
		next = slices.IndexFunc(c.certificates, func(candidate *x509.Certificate) bool { return bytes.Equal(candidate.RawSubject, link.RawIssuer) })
	}
	return chain, nil
}

func (s Store) trusted() (*x509.CertPool, error) {
	c, err := s.read(false)
	if err != nil {
		return nil, err
	}
	if len(c.certificates) == 0 {
		return nil, errors.New("the store holds no certificate")
	}
	if len(c.keys) > 0 { // a PKCS#12 key store, of which Java trusts the holder alone
		c.certificates = c.certificates[:1]
	}
	pool := x509.NewCertPool()
	for _, certificate := range c.certificates {
		pool.AddCert(certificate)
	}
	return pool, nil
}
