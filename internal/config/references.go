package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// maxProvidedBytes bounds what providers read for all references together.
const maxProvidedBytes = 64 << 20

// reference matches ${PROVIDER:KEY} and ${PROVIDER:PATH:KEY}.
var reference = regexp.MustCompile(`\$\{([^}:]*):(?:([^}:]*):)?([^}]*)}`)

// resolveReferences puts what providers supply into the values. As in Kafka, it does not look for
// references in what they supply, nor in their own settings.
func (s *settings) resolveReferences(environ []string) {
	s.readProviders(environ)
	budget := maxProvidedBytes
	for _, key := range s.sortedKeys() {
		if key != keyProviders && !strings.HasPrefix(key, providerKeyPrefix) {
			s.resolve(key, &budget)
		}
	}
}

func (s *settings) resolve(key string, budget *int) {
	given := s.given[key]
	var used []string
	var failure error
	resolved := reference.ReplaceAllStringFunc(given.value, func(text string) string {
		parts := reference.FindStringSubmatch(text)
		name := parts[1]
		if _, listed := s.providers[name]; failure != nil || (!listed && !honoured(key)) {
			return text // a password may look like a reference
		}
		value, err := s.provide(name, parts[2], parts[3], budget)
		if err == nil {
			if !slices.Contains(used, name) {
				used = append(used, name)
			}
			return value
		}
		err = fmt.Errorf("its reference to the config provider %.200q cannot be resolved: %w", name, err)
		// Kafka goes on with the reference itself, which is never what was meant by a key that has an effect.
		if _, isAbsent := errors.AsType[absent](err); isAbsent && !honoured(key) {
			given.unresolved = cmp.Or(given.unresolved, err.Error())
		} else {
			failure = err
		}
		return text
	})
	if failure != nil {
		s.note(s.errorf(key, "%w", failure))
		return
	}
	if len(used) > 0 {
		given.written, given.value = given.value, strings.TrimSpace(resolved)
		given.origin = strings.TrimPrefix(given.origin+", provider "+strings.Join(used, " and "), ", ")
	}
	s.given[key] = given
	if given.unresolved != "" {
		s.warnf("%s: %s", s.label(key), given.unresolved)
	}
}

func (s *settings) provide(name, path, key string, budget *int) (string, error) {
	p, listed := s.providers[name]
	switch {
	case !listed:
		return "", absentf("it is not in %s", keyProviders)
	case p.class == "":
		return "", absentf("%.200s is not set", p.keys[0])
	case !slices.Contains([]string{environmentClass, fileClass, directoryClass}, p.class):
		return "", fmt.Errorf("%s is %.200q, and balsa cannot load Java classes: want %s, %s or %s",
			s.name(p.keys[0]), p.class, environmentClass, fileClass, directoryClass)
	case p.lookup == nil:
		return "", fmt.Errorf("%.200s has a fault", p.keys[1])
	}
	if *budget >= 0 {
		value, read, err := p.lookup(path, key)
		if *budget -= read; *budget >= 0 {
			return value, err
		}
	}
	return "", fmt.Errorf("providers would read more than %d MiB in all", maxProvidedBytes>>20)
}
