package config

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/balsa/balsa/internal/security/certs"
)

// secretsDir is where Kafka's container image looks for the files that the keys *.filename and *.credentials name.
var secretsDir = "/etc/kafka/secrets"

// imageKeys matches those keys.
var imageKeys = regexp.MustCompile(`^ssl\.((key|trust)store\.filename|(key|keystore|truststore)\.credentials)$`)

// readTLS returns nil after a fault.
func (s scope) readTLS(needsKey, hasSASL bool) *certs.TLS {
	s.refuseClass("ssl.engine.factory.class")
	settings := certs.Settings{Stores: s.stores()}
	s.readVersions(&settings)
	s.readCipherSuites(&settings)

	// As in Kafka, a listener with SASL asks for certificates only if its own key says so.
	if own := s.prefix() + "ssl.client.auth"; !hasSASL || s.has(own) {
		_, auth := s.get("ssl.client.auth")
		settings.ClientAuth = map[string]tls.ClientAuthType{"required": tls.RequireAndVerifyClientCert, "requested": tls.VerifyClientCertIfGiven}[auth]
	}
	key, algorithm := s.get("ssl.endpoint.identification.algorithm")
	if settings.AnyHost = algorithm == ""; algorithm != "" && !strings.EqualFold(algorithm, "https") {
		s.note(s.invalid(key, algorithm, "https, or nothing to leave host names unchecked"))
	}
	var err error
	key, rules := s.get("ssl.principal.mapping.rules")
	if settings.Names, err = certs.ParseNameRules(rules); err != nil {
		s.note(s.errorf(key, "%w", err))
	}

	if needsKey && !settings.Keys.Given() {
		s.note(s.errorf("ssl.keystore.location", "listener %s uses TLS, and has no key store: set this key, or %sssl.keystore.location", s.listener, s.prefix()))
		return nil
	}
	made, err := certs.New(settings)
	if err != nil {
		s.note(s.blameStore(err))
		return nil
	}
	if err := made.CheckDates(); err != nil {
		s.warnf("%v; peers will refuse it", s.blameStore(err))
	}
	return made
}

func (s scope) blameStore(err error) error {
	names := []string{"ssl.keystore.key", "ssl.keystore.filename", "ssl.keystore.location"}
	if failure, ok := errors.AsType[*certs.StoreError](err); ok && failure.Trust {
		names = []string{"ssl.truststore.certificates", "ssl.truststore.filename", "ssl.truststore.location"}
	}
	key, _ := s.consult(slices.Concat([]string{s.prefix() + names[0], s.prefix() + names[2]}, names)...)
	return s.errorf(key, "%w", err)
}

func (s scope) stores() certs.Stores {
	value := func(key string) string {
		_, value := s.get(key)
		return value
	}
	for _, name := range []string{"ssl.keystore.type", "ssl.truststore.type"} {
		if key, kind := s.get(name); !slices.Contains([]string{"JKS", "PKCS12", "PEM", "JCEKS", ""}, strings.ToUpper(kind)) {
			s.note(s.invalid(key, kind, "JKS, PKCS12 or PEM"))
		}
	}
	stores := certs.Stores{
		Keys: certs.Store{
			Path: s.storePath("ssl.keystore"), PEM: strings.TrimSpace(value("ssl.keystore.key") + "\n" + value("ssl.keystore.certificate.chain")),
			Password: s.password("ssl.keystore"), KeyPassword: s.password("ssl.key"),
		},
		Trust: certs.Store{Path: s.storePath("ssl.truststore"), PEM: value("ssl.truststore.certificates"), Password: s.password("ssl.truststore")},
	}
	for _, store := range []struct {
		*certs.Store
		location, inline string
	}{{&stores.Keys, "ssl.keystore.location", "ssl.keystore.key"}, {&stores.Trust, "ssl.truststore.location", "ssl.truststore.certificates"}} {
		switch ownPath, ownPEM := s.has(s.prefix()+store.location), s.has(s.prefix()+store.inline); {
		case store.Path == "" || store.PEM == "":
		case ownPath == ownPEM:
			key, _ := s.get(store.location)
			s.note(s.errorf(key, "%s is set too: keep one", store.inline))
		case ownPath:
			store.PEM = ""
		default:
			store.Path = ""
		}
	}
	return stores
}

func (s scope) storePath(store string) string {
	key, value := s.consult(s.prefix()+store+".location", store+".filename", store+".location")
	if imageKeys.MatchString(key) && value != "" {
		return filepath.Join(secretsDir, value)
	}
	return value
}

func (s scope) password(of string) string {
	key, value := s.consult(s.prefix()+of+".password", of+".credentials", of+".password")
	if !imageKeys.MatchString(key) || value == "" {
		return value
	}
	text, err := readText(filepath.Join(secretsDir, value))
	if err != nil { // whose text has the value, which may be the password by mistake
		s.note(s.errorf(key, "it must name a file in %s that holds the password, and that cannot be read", secretsDir))
	}
	return strings.TrimRight(text, "\r\n")
}

func (s scope) readVersions(settings *certs.Settings) {
	key, value := s.get("ssl.enabled.protocols")
	for _, name := range members(value) {
		switch version := map[string]uint16{"TLSv1.2": tls.VersionTLS12, "TLSv1.3": tls.VersionTLS13}[name]; {
		case version != 0:
			settings.MinVersion, settings.MaxVersion = min(cmp.Or(settings.MinVersion, version), version), max(settings.MaxVersion, version)
		case name == "TLSv1" || name == "TLSv1.1":
			s.warnf("%s names %s, which is no longer safe and stays off", s.name(key), name)
		default:
			s.note(s.invalid(key, name, "TLSv1.2 or TLSv1.3"))
		}
	}
	if value != "" && settings.MaxVersion == 0 {
		s.note(s.invalid(key, value, "TLSv1.2 or TLSv1.3"))
	}
}

// readCipherSuites turns off a version of TLS that the list has no suite for.
func (s scope) readCipherSuites(settings *certs.Settings) {
	key, value := s.get("ssl.cipher.suites")
	if value == "" {
		return
	}
	var modern, listed []string
	for _, suite := range tls.CipherSuites() {
		isModern := slices.Contains(suite.SupportedVersions, tls.VersionTLS13)
		if isModern {
			modern = append(modern, suite.Name)
		}
		if !slices.Contains(members(value), suite.Name) {
			continue
		}
		if listed = append(listed, suite.Name); !isModern {
			settings.CipherSuites = append(settings.CipherSuites, suite.ID)
		}
	}
	if lacking := slices.DeleteFunc(members(value), func(name string) bool { return slices.Contains(listed, name) }); len(lacking) > 0 {
		s.warnf("%s names suites that balsa does not offer: %.300s", s.name(key), strings.Join(lacking, ", "))
	}
	settings.MinVersion, settings.MaxVersion = max(settings.MinVersion, tls.VersionTLS12), cmp.Or(settings.MaxVersion, tls.VersionTLS13)
	if len(settings.CipherSuites) == 0 {
		settings.MinVersion = tls.VersionTLS13
	}
	if count := len(listed) - len(settings.CipherSuites); count == 0 {
		settings.MaxVersion = tls.VersionTLS12
	} else if count < len(modern) && settings.MaxVersion == tls.VersionTLS13 {
		s.note(s.errorf(key, "the suites of TLS 1.3 cannot be narrowed: list all of %s, or none", strings.Join(modern, ", ")))
	}
	if settings.MinVersion > settings.MaxVersion {
		s.note(s.errorf(key, "it has no suite that balsa offers in the enabled versions of TLS"))
	}
}

// storeKeys matches the keys that can give a listener other stores at run time, and captures the listener.
var storeKeys = regexp.MustCompile(`^listener\.name\.([^.]+)\.ssl\.((key|trust)store\.(location|password|type)|` +
	`keystore\.(key|certificate\.chain)|truststore\.certificates|key\.password)$`)

// ChangesStores reports whether a key is about the stores of one of the node's listeners.
func (n *Node) ChangesStores(key string) bool {
	parts := storeKeys.FindStringSubmatch(key)
	return parts != nil && n.Security.Guards[strings.ToUpper(parts[1])].HasTLS()
}

// StoresOf returns the stores that some settings give a listener. It does not read them.
func StoresOf(listener string, given map[string]string) (certs.Stores, error) {
	s := settingsOf(given)
	stores := scope{s, listener}.stores()
	return stores, s.refusal()
}

// CheckStores reads the stores that a change at run time would give the node's listeners.
func (n *Node) CheckStores(current, proposed map[string]string) error {
	for name, guard := range n.Security.Guards {
		before, _ := StoresOf(name, current)
		after, err := StoresOf(name, proposed)
		if !guard.HasTLS() || before == after {
			continue
		}
		if before.Keys.Given() && !after.Keys.Given() {
			err = errors.New("it would have no key store")
		}
		if err = cmp.Or(err, after.Check()); err != nil {
			return fmt.Errorf("listener %s: %w", name, err)
		}
	}
	return nil
}
