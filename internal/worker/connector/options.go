package connector

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/balsa/balsa/function"
)

// options reads a connector's, and remembers which it knows, so that it can refuse the others.
type options struct {
	builtIn
	setup          function.Setup
	known, secrets []string
	fault          error
}

func (b builtIn) options(setup function.Setup) *options { return &options{builtIn: b, setup: setup} }

func (o *options) note(err error) { o.fault = cmp.Or(o.fault, err) }

func (o *options) text(key, fallback string) string {
	o.known = append(o.known, key)
	return cmp.Or(o.setup.Options[key], fallback)
}

func (o *options) required(key string) string {
	value := o.text(key, "")
	if value == "" {
		o.note(fmt.Errorf("it needs the option %s", key))
	}
	return value
}

func (o *options) list(key string) (members []string) {
	for member := range strings.SplitSeq(o.required(key), ",") {
		members = append(members, strings.TrimSpace(member))
	}
	return slices.Compact(slices.Sorted(slices.Values(members)))
}

// choice has the first for its default.
func (o *options) choice(key string, choices ...string) string {
	value := o.text(key, choices[0])
	if !slices.Contains(choices, value) {
		o.note(fmt.Errorf("the option %s is %.100q, and must be one of %s", key, value, strings.Join(choices, ", ")))
	}
	return value
}

func (o *options) secret(key string) string {
	o.secrets = append(o.secrets, key)
	return o.setup.Secrets[key]
}

func (o *options) place(key string) place {
	found, err := o.policy.locate(o.required(key))
	o.note(err)
	return found
}

// tls returns nil unless it is on. The secret ca takes the place of the system's authorities.
func (o *options) tls(on bool) *tls.Config {
	config, authorities := &tls.Config{MinVersion: tls.VersionTLS12}, o.secret("ca")
	if authorities != "" {
		if config.RootCAs = x509.NewCertPool(); !on || !config.RootCAs.AppendCertsFromPEM([]byte(authorities)) {
			o.note(errors.New("the secret ca needs TLS to be on, and must hold certificates in PEM"))
		}
	}
	if !on {
		return nil
	}
	return config
}

// done names an unknown option first, since that is often why another is missing.
func (o *options) done() error {
	for _, key := range slices.Sorted(maps.Keys(o.setup.Options)) {
		if slices.Contains(o.secrets, key) {
			return fmt.Errorf("%s is a secret, and no option: anyone who may see the metadata could read it", key)
		} else if !slices.Contains(o.known, key) {
			return fmt.Errorf("it has no option %.100q; it has %s", key, strings.Join(slices.Sorted(slices.Values(o.known)), ", "))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(o.setup.Secrets)) {
		if !o.sharesSecrets && !slices.Contains(o.secrets, key) {
			return fmt.Errorf("it has no secret %.100q; it has %s", key, cmp.Or(strings.Join(o.secrets, ", "), "none"))
		}
	}
	return o.fault
}

func badRecord(format string, args ...any) error {
	return fmt.Errorf("%w: %s", function.ErrBadRecord, fmt.Sprintf(format, args...))
}
