package spec

import (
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
		err = d.parse(text)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if d.WasmFile != "" && !filepath.IsAbs(d.WasmFile) {
		d.WasmFile = filepath.Join(filepath.Dir(path), d.WasmFile)
	}
	return nil
}

func (d *Draft) parse(file []byte) error {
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
		key := pair[0].Value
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
	return nil
}

func checkVersion(_ *Draft, values []string) error {
	if values[0] != fileVersion {
		return fmt.Errorf("is that of the file's format, and is %.20q; this release reads %s", values[0], fileVersion)
	}
	return nil
}

// valuesOf takes each value as it is written, so that 1.10 or no stay what they are.
func valuesOf(o Option, node *yaml.Node) (values []string, err error) {
	if o.Shape == Pairs {
		var settings map[string]string
		if err := node.Decode(&settings); err != nil {
			return nil, fmt.Errorf(`%s must have lines of the form "key: value" below it, each key once and with one value`, o.Name)
		}
		for key, value := range settings {
			if strings.Contains(key, "=") {
				return nil, fmt.Errorf("%s has a key with = in it", o.Name)
			}
			values = append(values, key+"="+value)
		}
		return values, nil
	}
	var one string
	switch {
	case node.Decode(&one) == nil && one == "":
		return nil, fmt.Errorf("%s has no value", o.Name)
	case one != "":
		return []string{one}, nil
	case o.Shape == List && node.Decode(&values) == nil:
		return values, nil
	case o.Shape == List:
		return nil, fmt.Errorf("%s must be one value, or a list of them", o.Name)
	}
	return nil, fmt.Errorf("%s must be one value", o.Name)
}
