package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var legalFile = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)(-\w+)?(\.(txt|md))?$`)

const indexHead = `balsa is linked with Go's standard library and these modules, whose licences are beside this file.
"go mod download MODULE@VERSION" fetches the source of any of them.

`

type module struct {
	Path, Version, Dir string
	Main               bool
}

// licences returns the terms of all that is linked in, by their paths in the archive. A module without any is an error.
func (t target) licences() (map[string][]byte, error) {
	root, err := t.goCommand("env", "GOROOT")
	if err != nil {
		return nil, err
	}
	listing, err := t.goCommand("list", "-deps", "-buildvcs=false", "-json=Dir,Module", mainPackage)
	if err != nil {
		return nil, err
	}
	files, index := map[string][]byte{}, map[string]bool{}
	for decoder := json.NewDecoder(strings.NewReader(listing)); decoder.More(); {
		var linked struct {
			Dir    string
			Module *module
		}
		if err := decoder.Decode(&linked); err != nil {
			return nil, err
		}
		switch {
		case linked.Module == nil:
			linked.Dir, linked.Module = root, &module{Path: "go", Dir: root}
		case linked.Module.Main:
			continue
		default:
			index[linked.Module.Path+"@"+linked.Module.Version+"\n"] = true
		}
		if err := linked.Module.collect(linked.Dir, files); err != nil {
			return nil, err
		}
	}
	files["licenses/README"] = []byte(indexHead + strings.Join(slices.Sorted(maps.Keys(index)), ""))
	return files, nil
}

// collect looks in a package's directory and in each above it, since part of a module may have terms of its own.
func (m *module) collect(packageDir string, files map[string][]byte) error {
	dir, err := filepath.Rel(m.Dir, packageDir)
	if err != nil {
		return err
	}
	for found := false; ; dir = filepath.Dir(dir) {
		entries, err := os.ReadDir(filepath.Join(m.Dir, dir))
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if entry.IsDir() || !legalFile.MatchString(entry.Name()) {
				continue
			}
			text, err := os.ReadFile(filepath.Join(m.Dir, dir, entry.Name()))
			if err != nil {
				return err
			}
			files[path.Join("licenses", m.Path, filepath.ToSlash(dir), entry.Name())], found = text, true
		}
		if dir == "." && found {
			return nil
		} else if dir == "." {
			return fmt.Errorf("%s is linked in, but %s has no licence for it", m.Path, m.Dir)
		}
	}
}
