// Package connector has the sources and sinks that are built in, and finds those that the operator has installed.
package connector

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/balsa/balsa/function"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/executable"
	"github.com/balsa/balsa/internal/remoteconnector"
	"github.com/balsa/balsa/internal/spec"
)

// Catalog is the connectors of one worker.
type Catalog struct {
	// Policy binds those that are built in.
	Policy Policy
	// Dir has the definitions of the others, or is "". It is read for each start.
	Dir string
}

var (
	sources = map[string]func(builtIn) function.Source{
		"file":  func(b builtIn) function.Source { return &fileSource{builtIn: b} },
		"kafka": func(b builtIn) function.Source { return &kafkaSource{builtIn: b} },
	}
	sinks = map[string]func(builtIn) function.Sink{
		"file":     func(b builtIn) function.Sink { return &fileSink{builtIn: b} },
		"http":     func(b builtIn) function.Sink { return &httpSink{builtIn: b} },
		"postgres": func(b builtIn) function.Sink { return &postgresSink{builtIn: b} },
	}
)

// builtIn is what each of those is made with.
type builtIn struct {
	policy Policy
	// sharesSecrets says that there is a module, which may be what a secret is for.
	sharesSecrets bool
}

// Source returns the one that a spec names, not yet configured.
func (c Catalog) Source(s image.FunctionSpec) (function.Source, error) {
	return find(c, s, sources, remoteconnector.Source)
}

// Sink returns the one that a spec names, not yet configured.
func (c Catalog) Sink(s image.FunctionSpec) (function.Sink, error) {
	return find(c, s, sinks, remoteconnector.Sink)
}

func find[T any](c Catalog, s image.FunctionSpec, own map[string]func(builtIn) T, load func(executable.Definition) T) (none T, err error) {
	if create := own[s.Connector]; create != nil {
		return create(builtIn{c.Policy, s.Wasm != ""}), nil
	}
	var installed, named []executable.Definition
	if c.Dir != "" {
		if installed, err = executable.ReadFolder(c.Dir); err != nil {
			return none, fmt.Errorf("looking for the connector %.100q: %w", s.Connector, err)
		}
	}
	names := slices.Collect(maps.Keys(own))
	for _, d := range installed {
		if names = append(names, d.Name); d.Name == s.Connector {
			named = append(named, d)
		}
	}
	switch slices.Sort(names); {
	case len(named) == 0:
		return none, fmt.Errorf("there is no connector %.100q for a %s; there are %s", s.Connector, spec.KindName(s.Kind), strings.Join(names, ", "))
	case len(named) > 1:
		return none, fmt.Errorf("both %s and %s define the connector %s", named[0].File, named[1].File, s.Connector)
	case named[0].Fault != nil:
		return none, named[0].Fault
	}
	return load(named[0]), nil
}
