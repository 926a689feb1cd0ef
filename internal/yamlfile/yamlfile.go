// Package yamlfile reads the small YAML files that users write, each of which is one mapping.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"go.yaml.in/yaml/v3"
)

const maxBytes = 64 << 10

// Read returns a file's text. Its errors leave out the path.
func Read(path string) ([]byte, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, errors.Unwrap(err)
	case !info.Mode().IsRegular() || info.Size() > maxBytes:
		return nil, fmt.Errorf("it is no plain file of at most %d KiB", maxBytes>>10)
	}
	text, err := os.ReadFile(path)
	return text, errors.Unwrap(err)
}

// Mapping returns the keys and values, in turn, of a file's one document.
func Mapping(text []byte) (fields []*yaml.Node, _ error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return fields, nil
		case err != nil:
			return nil, err
		case len(document.Content) == 0 || document.Content[0].Tag == "!!null":
		case document.Content[0].Kind != yaml.MappingNode:
			return nil, errors.New(`it must have lines of the form "name: value"`)
		case fields != nil:
			return nil, fmt.Errorf("line %d: a second document needs a file of its own", document.Content[0].Line)
		default:
			fields = document.Content[0].Content
		}
	}
}
