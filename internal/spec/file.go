package spec

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/balsa/balsa/internal/yamlfile"
)

const fileVersion = "1"

// ReadFile gives a draft, whose kind must be set, the options in a YAML file. A module's path there begins at the file's folder.
func (d *Draft) ReadFile(path string) error {
	text, err := yamlfile.Read(path)
	if err == nil {
		err = d.parse(text, filepath.Dir(path))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (d *Draft) parse(file []byte, dir string) error {
	fields, err := yamlfile.Mapping(file)
	if err != nil {
		return err
	} else if len(fields) == 0 {
		return errors.New("it has no options")
	}
	known := append(Options(d.Kind), Option{Name: "name", set: text(func(d *Draft) *string { return &d.Name })}, Option{Name: "version", set: checkVersion})
	var names, seen []string
	for _, o := range known {
		names = append(names, o.Name)
	}
	for pair := range slices.Chunk(fields, 2) {
		key := followed(pair[0]).Value
		switch i := slices.Index(names, key); {
		case i < 0:
			err = fmt.Errorf("a %s has no option %.60q; it has %s", KindName(d.Kind), key, strings.Join(names, ", "))
		case slices.Contains(seen, key):
			err = fmt.Errorf("%s is there twice", key)
		default:
			var values []string
			if values, err = valuesOf(known[i], pair[1]); err == nil {
				err = known[i].Set(d, values...)
			}
		}
		if seen = append(seen, key); err != nil {
			return fmt.Errorf("line %d: %w", pair[0].Line, err)
		}
	}
	if slices.Contains(seen, "wasm") && !filepath.IsAbs(d.WasmFile) {
		d.WasmFile = filepath.Join(dir, d.WasmFile)
	}
	return nil
}

func checkVersion(_ *Draft, values []string) error {
	if values[0] != fileVersion {
		return fmt.Errorf("is that of the file's format, and is %.20q; this release reads %s", values[0], fileVersion)
	}
	return nil
}

// valuesOf takes each value as it is written, so that 1.10 or no stay what they are, and so does null in a list or a mapping.
func valuesOf(o Option, node *yaml.Node) (values []string, _ error) {
	node = followed(node)
	for _, member := range node.Content {
		if member = followed(member); member.Kind == yaml.ScalarNode {
			values = append(values, member.Value)
		}
	}
	switch flat := len(values) == len(node.Content); {
	case node.Kind == yaml.ScalarNode && (node.Value == "" || node.Tag == "!!null"):
		return nil, fmt.Errorf("%s has no value", o.Name)
	case o.Shape == Pairs && node.Kind == yaml.MappingNode && flat:
		return asPairs(o, values)
	case o.Shape == Pairs:
		return nil, fmt.Errorf(`%s must have lines of the form "key: value" below it, each with one value`, o.Name)
	case node.Kind == yaml.ScalarNode:
		return []string{node.Value}, nil
	case o.Shape == List && node.Kind == yaml.SequenceNode && flat:
		return values, nil
	case o.Shape == List:
		return nil, fmt.Errorf("%s must be one value, or a list of them", o.Name)
	}
	return nil, fmt.Errorf("%s must be one value", o.Name)
}

func followed(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

// asPairs takes keys and values in turn.
func asPairs(o Option, fields []string) (pairs []string, _ error) {
	for field := range slices.Chunk(fields, 2) {
		if strings.Contains(field[0], "=") {
			return nil, fmt.Errorf("%s has a key with = in it", o.Name)
		}
		pairs = append(pairs, field[0]+"="+field[1])
	}
	return pairs, nil
}
