package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/balsa/balsa/internal/security/certs"
	"github.com/balsa/balsa/internal/security/jaas"
	"github.com/balsa/balsa/internal/security/sasl"
)

// Client is how a program connects to a secured cluster. The zero value is PLAINTEXT.
type Client struct {
	// TLS may be nil.
	TLS *certs.TLS
	// Mechanism is "" without SASL.
	Mechanism string
	Login     Login
	// Token says that the login is a delegation token's id and HMAC.
	Token bool
	// Warnings name what has no effect.
	Warnings []string
}

// LoadClient reads the security settings in a Kafka client's properties file. They may refer to config providers.
func LoadClient(path string, environ []string) (Client, error) {
	const keyProtocol = "security.protocol"
	var c Client
	s := scope{settings: newSettings()}
	if err := s.readFile(path); err != nil {
		return c, fault{err: err}
	}
	s.resolveReferences(environ)
	_, protocol := s.consult(keyProtocol)
	switch protocol = strings.ToUpper(protocol); {
	case protocol == "" && slices.ContainsFunc(s.sortedKeys(), func(key string) bool { return strings.HasPrefix(key, "sasl.") || strings.HasPrefix(key, "ssl.") }):
		s.note(fmt.Errorf("%s has settings for TLS or SASL, and no %s: want one of %s", path, keyProtocol, strings.Join(securityProtocols, ", ")))
	case !slices.Contains(securityProtocols, cmp.Or(protocol, plaintext)):
		s.note(s.invalid(keyProtocol, protocol, "one of "+strings.Join(securityProtocols, ", ")))
	}
	if strings.HasSuffix(protocol, "SSL") {
		c.TLS = s.readTLS(false, false)
	}
	if strings.HasPrefix(protocol, "SASL") {
		s.readLogin(&c)
	}
	var unused []string
	for _, key := range s.sortedKeys() {
		if !s.consulted[key] && !s.configuresProvider(key) && key != keyProviders {
			unused = append(unused, s.label(key))
		}
	}
	if c.Warnings = s.warnings; len(unused) > 0 {
		c.Warnings = append(c.Warnings, printable("these keys have no effect here: "+strings.Join(unused, ", ")))
	}
	return c, s.refusal()
}

func (s scope) readLogin(c *Client) {
	key, mechanism := s.consult("sasl.mechanisms", "sasl.mechanism") // the first is librdkafka's
	if c.Mechanism = mechanism; !slices.Contains(sasl.Mechanisms, mechanism) {
		s.note(s.invalid(key, mechanism, "one of "+strings.Join(sasl.Mechanisms, ", ")))
	}
	key, text := s.consult(keyJAAS)
	modules, err := jaas.ParseModules(text)
	if len(modules) > 0 {
		options := modules[0].Options
		c.Login, c.Token = Login{options["username"], options["password"]}, strings.EqualFold(options["tokenauth"], "true")
	} else {
		_, c.Login.User = s.consult("sasl.username")
		_, c.Login.Password = s.consult("sasl.password")
	}
	if err != nil {
		s.note(s.errorf(key, "%w", err))
	} else if c.Login.User == "" || c.Login.Password == "" {
		s.note(s.errorf(key, `want one entry such as org.apache.kafka.common.security.scram.ScramLoginModule required username="..." password="...";`))
	}
}
