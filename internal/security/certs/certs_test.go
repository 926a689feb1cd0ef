package certs

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/balsa/balsa/internal/security/certstest"
)

const password, keyPassword = "store-secret", "key-secret"

// keyStores returns a holder's key with its chain, in each format.
func keyStores(tb testing.TB, holder, issuer certstest.Holder) map[string][]byte {
	p12, err := pkcs12.Modern.Encode(holder.Key, holder.Certificate, []*x509.Certificate{issuer.Certificate}, password)
	require.NoError(tb, err)
	der, err := x509.MarshalPKCS8PrivateKey(holder.Key)
	require.NoError(tb, err)
	jks, jksBytes := keystore.New(), new(bytes.Buffer)
	require.NoError(tb, jks.SetPrivateKeyEntry("node", keystore.PrivateKeyEntry{
		PrivateKey: der, CertificateChain: []keystore.Certificate{{Type: "X.509", Content: holder.Certificate.Raw}},
	}, []byte(keyPassword)))
	require.NoError(tb, jks.SetTrustedCertificateEntry("ca", keystore.TrustedCertificateEntry{
		Certificate: keystore.Certificate{Type: "X.509", Content: issuer.Certificate.Raw},
	}))
	require.NoError(tb, jks.Store(jksBytes, []byte(password)))
	encrypted, err := pkcs8.MarshalPrivateKey(holder.Key, []byte(keyPassword), nil)
	require.NoError(tb, err)
	return map[string][]byte{
		"PEM":             []byte(issuer.PEM() + holder.PEM() + holder.KeyPEM()),
		"PEM on one line": []byte(strings.ReplaceAll(holder.KeyPEM()+holder.PEM()+issuer.PEM(), "\n", " ")),
		"encrypted PEM":   append(pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: encrypted}), holder.PEM()+issuer.PEM()...),
		"PKCS#12":         p12,
		"JKS":             jksBytes.Bytes(),
	}
}

func TestAStoreIsKnownByItsBytes(t *testing.T) {
	authority := certstest.NewAuthority(t, "ca")
	node := authority.Issue("node")
	for format, data := range keyStores(t, node, authority) {
		store := Store{Path: certstest.File(t, data), Password: password, KeyPassword: keyPassword}
		own, err := store.identity()
		require.NoError(t, err, format)
		assert.Equal(t, [][]byte{node.Certificate.Raw, authority.Certificate.Raw}, own.Certificate, format)

		if _, err = (Store{Path: store.Path, Password: "hunter2"}).identity(); !strings.HasPrefix(format, "PEM") {
			require.ErrorContains(t, err, "password is wrong", format)
			assert.NotContains(t, err.Error(), "hunter2")
		}
		store.Path = certstest.File(t, data[:len(data)/2])
		_, err = store.identity()
		assert.ErrorContains(t, err, store.Path, format)
	}
}

func TestTrustStores(t *testing.T) {
	authority := certstest.NewAuthority(t, "ca")
	p12, err := pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{authority.Certificate}, password)
	require.NoError(t, err)
	for _, store := range []Store{
		{PEM: authority.PEM()}, {Path: certstest.File(t, p12), Password: password},
		{Path: certstest.File(t, keyStores(t, authority.Issue("node"), authority)["JKS"])}, // without its password
	} {
		pool, err := store.trusted()
		require.NoError(t, err)
		_, err = authority.Issue("client").Certificate.Verify(x509.VerifyOptions{Roots: pool})
		assert.NoError(t, err)
	}
}

func TestStoresThatWillNotDo(t *testing.T) {
	authority := certstest.NewAuthority(t, "ca")
	for content, want := range map[string]string{
		authority.PEM(): "holds no private key", authority.Issue("a").KeyPEM() + authority.PEM(): "no certificate for its private key",
		"\xce\xce\xce\xce": "keytool -importkeystore", "words": "not in PEM, PKCS#12 or JKS", strings.Repeat("x", maxStoreBytes+1): "larger than 4 MiB",
	} {
		assert.ErrorContains(t, Stores{Keys: Store{Path: certstest.File(t, content)}}.Check(), want)
	}
}

func TestAChangedFileIsReadAgainAndABadOneIsNot(t *testing.T) {
	authority := certstest.NewAuthority(t, "ca")
	path, log := authority.Issue("first").KeyStore(), new(bytes.Buffer)
	synctest.Test(t, func(t *testing.T) {
		source, err := New(Settings{Stores: Stores{Keys: Store{Path: path}}})
		require.NoError(t, err)
		source.LogTo(slog.New(slog.NewTextHandler(log, nil)))
		replace := func(content string) string {
			require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
			time.Sleep(lookInterval)
			return source.Self()
		}
		second := authority.Issue("the second")
		assert.Equal(t, "User:CN=first", replace(second.KeyPEM()))
		assert.Contains(t, log.String(), "going on with what they held before")
		expired := authority.Sign(&x509.Certificate{NotAfter: time.Now().Add(-time.Hour)})
		assert.Equal(t, "User:CN=first", replace(expired.KeyPEM()+expired.PEM()))
		assert.Contains(t, log.String(), "its certificate expired at")
		assert.Equal(t, "User:CN=the second", replace(second.KeyPEM()+second.PEM()))

		source.Use(Stores{Keys: Store{Path: authority.Issue("third").KeyStore()}})
		assert.Equal(t, "User:CN=third", source.Self())
	})
}

func TestPrincipals(t *testing.T) {
	subject, err := asn1.Marshal(pkix.RDNSequence{
		{{Type: asn1.ObjectIdentifier{2, 5, 4, 11}, Value: "Sales, East"}},
		{{Type: asn1.ObjectIdentifier{2, 5, 4, 10}, Value: " Shop"}},
		{{Type: asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 1}, Value: asn1.RawValue{Tag: asn1.TagIA5String, Bytes: []byte("a@b")}}},
		{{Type: asn1.ObjectIdentifier{2, 5, 4, 3}, Value: "Till/1"}},
	})
	require.NoError(t, err)
	const whole = `User:CN=Till/1,1.2.840.113549.1.9.1=#1603614062,O=\ Shop,OU=Sales\, East`
	for text, want := range map[string]string{
		"": whole, "RULE:CN=x/y/, DEFAULT": whole, `RULE:^CN=(.*?)\/(\d),.*$/$1x$2\/\$/L`: "User:tillx1/$", "RULE:CN=(T.{1,3}).*/$1/U,DEFAULT": "User:TILL",
		"RULE:CN=Till/x/": "none of ssl.principal.mapping.rules matches", "RULE:a/b": "rule 1 is malformed", "DEFAULT,RULE:(?=a)/b/": "rule 2 is not in RE2",
	} {
		rules, err := ParseNameRules(text)
		if err == nil {
			var principal string
			if principal, err = rules.Principal(&x509.Certificate{RawSubject: subject}); err == nil {
				assert.Equal(t, want, principal)
				continue
			}
		}
		assert.ErrorContains(t, err, want)
	}
}

func FuzzPEM(f *testing.F) {
	authority := certstest.NewAuthority(f, "ca")
	for _, data := range keyStores(f, authority.Issue("node"), authority) {
		f.Add(string(data))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := (Store{}).decodePEM(strings.ReplaceAll(text, "ENCRYPTED", ""), true); err == nil { // whose rounds could take for ever
			assert.LessOrEqual(t, len(c.keys)+len(c.certificates), strings.Count(text, "BEGIN"))
		}
	})
}

func FuzzNames(f *testing.F) {
	f.Add(`RULE:^CN=(.*)$/$1\//L,DEFAULT`, certstest.NewAuthority(f, "a, b").Certificate.RawSubject)
	f.Fuzz(func(t *testing.T, text string, subject []byte) {
		rules, _ := ParseNameRules(text)
		if principal, err := rules.Principal(&x509.Certificate{RawSubject: subject}); err == nil {
			assert.True(t, strings.HasPrefix(principal, "User:"))
		}
	})
}
