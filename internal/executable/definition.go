// Package executable runs the programs that an operator installs beside a node, with hashicorp/go-plugin. It has both ends:
// [ReadFolder] and [Start] for the node, and [Serve] for the program.
package executable

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/balsa/balsa/internal/yamlfile"
)

const formatVersion = "1"

// Definition is what a YAML file says of a program.
type Definition struct {
	// File is the path of the definition itself.
	File string
	// Name is in lower case. Of a file with a fault, it is what could be read, or else the file's name without its ending.
	Name        string
	Description string
	// Command is a path, to which the folder's has been joined if it was relative.
	Command string
	Args    []string
	// Fault says why the program cannot be run, or is nil.
	Fault error
}

// ReadFolder reads the files whose names end in .yaml or .yml, and are not hidden.
func ReadFolder(dir string) ([]Definition, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var definitions []Definition
	for _, entry := range entries {
		name := strings.ToLower(entry.Name())
		if ending := filepath.Ext(name); (ending == ".yaml" || ending == ".yml") && name[0] != '.' {
			d := Definition{File: filepath.Join(dir, entry.Name()), Name: strings.TrimSuffix(name, ending)}
			if err := d.read(); err != nil {
				d.Fault = fmt.Errorf("%s: %w", d.File, err)
			}
			definitions = append(definitions, d)
		}
	}
	return definitions, nil
}

func (d *Definition) read() error {
	text, err := yamlfile.Read(d.File)
	if err != nil {
		return err
	}
	if err := d.parse(text); err != nil {
		return err
	}
	if !filepath.IsAbs(d.Command) {
		d.Command = filepath.Join(filepath.Dir(d.File), d.Command)
	}
	switch info, err := os.Stat(d.Command); {
	case err != nil && strings.Contains(filepath.Base(d.Command), " "):
		return fmt.Errorf("the command %q: %w; it is one path, and arguments go in the list args", d.Command, errors.Unwrap(err))
	case err != nil:
		return fmt.Errorf("the command %q: %w; a relative path begins at the definition's folder", d.Command, errors.Unwrap(err))
	case !info.Mode().IsRegular() || info.Mode()&0o111 == 0:
		return fmt.Errorf("the command %q is no executable file; if it should be, run chmod +x on it", d.Command)
	}
	return nil
}

func (d *Definition) parse(text []byte) error {
	fields, err := yamlfile.Mapping(text)
	if err != nil {
		return err
	}
	var (
		seen          []string
		faults        []string
		name, version string
	)
	texts := map[string]*string{"name": &name, "description": &d.Description, "command": &d.Command, "version": &version}
	for pair := range slices.Chunk(fields, 2) {
		key, value, fault := pair[0].Value, pair[1], ""
		switch field := texts[key]; {
		case slices.Contains(seen, key):
			fault = "is there twice"
		case key == "args" && value.Decode(&d.Args) != nil:
			fault = "must be a list, such as [--one, two]"
		case key != "args" && field == nil:
			fault = "is none of name, description, command, args and version"
		case key != "args" && value.Decode(field) != nil:
			fault = "must be one text"
		}
		if seen = append(seen, key); fault != "" {
			faults = append(faults, fmt.Sprintf("line %d: %.60q %s", pair[0].Line, key, fault))
		}
	}
	if name = strings.ToLower(strings.TrimSpace(name)); name != "" {
		d.Name = name
	}
	switch {
	case version != "" && version != formatVersion:
		return fmt.Errorf("version is that of the file's format, and is %.20q; this release reads %s", version, formatVersion)
	case len(faults) > 0:
		return errors.New(strings.Join(faults[:min(len(faults), 5)], "; "))
	case name == "" || d.Command == "":
		return errors.New("it must have a name and a command")
	}
	return nil
}
