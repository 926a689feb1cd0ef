package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	providerPackage   = "org.apache.kafka.common.config.provider."
	environmentClass  = providerPackage + "EnvVarConfigProvider"
	fileClass         = providerPackage + "FileConfigProvider"
	directoryClass    = providerPackage + "DirectoryConfigProvider"
	providerKeyPrefix = keyProviders + "."
)

// provider is one of the names in config.providers.
type provider struct {
	class string
	// keys are the settings that it was made from.
	keys []string
	// lookup is nil if balsa does not have the class.
	lookup lookup
}

// lookup finds what a reference stands for. Read is how many bytes it went through to do so.
type lookup func(path, key string) (value string, read int, err error)

// absent is the error of a lookup after which Kafka leaves the reference as it is.
type absent string

func (a absent) Error() string { return string(a) }

func absentf(format string, args ...any) error { return absent(fmt.Sprintf(format, args...)) }

func (s *settings) readProviders(environ []string) {
	for _, name := range s.list(keyProviders) {
		prefix := providerKeyPrefix + name
		p := provider{class: s.text(prefix + ".class")}
		param := prefix + ".param.allowed.paths"
		var err error
		switch p.class {
		case environmentClass:
			param = prefix + ".param.allowlist.pattern"
			p.lookup, err = s.environmentLookup(param, environ)
		case fileClass:
			p.lookup, err = s.pathLookup(param, fromFile)
		case directoryClass:
			p.lookup, err = s.pathLookup(param, fromDirectory)
		}
		s.note(err)
		p.keys = []string{prefix + ".class", param}
		s.providers[name] = p
	}
}

// configuresProvider reports whether a key has an effect on a provider that balsa has.
func (s *settings) configuresProvider(key string) bool {
	for _, p := range s.providers {
		if p.lookup != nil && slices.Contains(p.keys, key) {
			return true
		}
	}
	return false
}

func (s *settings) environmentLookup(patternKey string, environ []string) (lookup, error) {
	pattern := ".*"
	if s.has(patternKey) {
		pattern = s.text(patternKey)
	}
	allowed, err := regexp.Compile(pattern)
	if err != nil {
		return nil, s.invalid(patternKey, pattern, "a regular expression in RE2's syntax, which has no lookaround or backreferences")
	}
	allowed.Longest()
	variables := map[string]string{}
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		variables[name] = value
	}
	return func(path, name string) (string, int, error) {
		value, set := variables[name]
		switch {
		case path != "":
			return "", 0, errors.New("a variable has no path and no default: want ${PROVIDER:NAME}")
		case allowed.FindString(name) != name:
			return "", 0, absentf("%s does not allow %.200q", patternKey, name)
		case !set:
			return "", 0, absentf("the variable %.200q is not set", name)
		}
		return value, len(value), nil
	}, nil
}

// pathLookup confines a lookup to the paths that a key allows, which are all if it is not set.
func (s *settings) pathLookup(allowedKey string, find lookup) (lookup, error) {
	var roots []string
	for _, root := range s.list(allowedKey) {
		resolved, err := filepath.EvalSymlinks(root)
		if err != nil || !filepath.IsAbs(root) {
			return nil, s.invalid(allowedKey, root, "absolute paths that exist")
		}
		roots = append(roots, resolved)
	}
	if len(roots) == 0 && s.text(allowedKey) != "" {
		return nil, s.invalid(allowedKey, s.text(allowedKey), "absolute paths that exist")
	}
	return func(path, key string) (string, int, error) {
		if path == "" {
			return "", 0, absent("it has no path: want ${PROVIDER:PATH:KEY}")
		}
		if len(roots) == 0 {
			return find(path, key)
		}
		resolved, err := realPath(path)
		if err != nil || !slices.ContainsFunc(roots, func(root string) bool { return within(root, resolved) }) {
			return "", 0, absentf("%.200q does not exist within %s", path, allowedKey)
		}
		return find(resolved, key)
	}, nil
}

// realPath returns an absolute path that has no links in it.
func realPath(path string) (string, error) {
	if !filepath.IsAbs(path) {
		dir, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = dir + string(filepath.Separator) + path // Join would drop a link that ".." follows
	}
	return filepath.EvalSymlinks(path)
}

func within(root, path string) bool {
	relative, err := filepath.Rel(root, path)
	return err == nil && filepath.IsLocal(relative)
}

// fromFile finds a key in a properties file.
func fromFile(path, key string) (value string, read int, err error) {
	// Opening a pipe could wait for ever.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", 0, fmt.Errorf("%s is not a regular file", path)
	}
	text, err := readText(path)
	if err != nil {
		return "", 0, err
	}
	err = absentf("%s has no key %.200q", path, key)
	for p := range properties(text) {
		if p.err != nil {
			return "", len(text), fmt.Errorf("%s, line %d: %w", path, p.line, p.err)
		}
		if p.key == key {
			value, err = p.value, nil
		}
	}
	return value, len(text), err
}

// fromDirectory returns all of a file that is directly in a directory. The file may be a link, as it
// is in a Kubernetes Secret.
func fromDirectory(dir, name string) (value string, read int, err error) {
	missing := absentf("%.200s has no file %.200q", dir, name)
	if name != filepath.Base(name) {
		return "", 0, missing
	}
	path := dir + string(filepath.Separator) + name
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrPermission):
		return "", 0, err
	case err != nil || !info.Mode().IsRegular():
		return "", 0, missing
	}
	value, err = readText(path)
	return value, len(value), err
}
