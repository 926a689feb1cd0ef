package inspect

import (
	"bufio"
	"encoding/json"
	"io"
	"net/url"
	"strings"
)

// ListJSON writes an array with the name and path of each child.
func (e Entry) ListJSON(w io.Writer) error {
	return writeJSON(w, func(j *jsonWriter) {
		j.open('[')
		for child := range e.Children() {
			j.next()
			j.names(child)
			j.close('}')
		}
		j.close(']')
	})
}

// TreeJSON writes the name and path of the entry, with those of everything below it as "children".
func (e Entry) TreeJSON(w io.Writer) error { return writeJSON(w, e.treeJSON) }

func (e Entry) treeJSON(j *jsonWriter) {
	j.names(e)
	if e.children != nil {
		j.key("children")
		j.open('[')
		for child := range e.Children() {
			j.next()
			child.treeJSON(j)
		}
		j.close(']')
	}
	j.close('}')
}

// JSON writes the entry as an object of its fields and its children.
func (e Entry) JSON(w io.Writer) error { return writeJSON(w, e.valueJSON) }

func (e Entry) valueJSON(j *jsonWriter) {
	j.open('{')
	for _, f := range e.fields {
		j.key(f.name)
		j.value(f.value)
	}
	if e.list != "" {
		j.key(e.list)
		j.open('[')
	}
	for child := range e.Children() {
		if e.list != "" {
			j.next()
		} else {
			j.key(child.plainName())
		}
		child.valueJSON(j)
	}
	if e.list != "" {
		j.close(']')
	}
	j.close('}')
}

func (e Entry) plainName() string {
	name, _ := url.PathUnescape(e.Name()) // cannot fail on what escape wrote
	return name
}

// jsonWriter writes indented JSON piece by piece, because an image may have a million partitions,
// and its fields have an order.
type jsonWriter struct {
	out   *bufio.Writer // keeps its first error for Flush
	depth int
	empty bool // the innermost object or array has no element yet
	err   error
}

func writeJSON(w io.Writer, write func(*jsonWriter)) error {
	j := &jsonWriter{out: bufio.NewWriter(w)}
	write(j)
	j.text("\n")
	if j.err != nil {
		return j.err
	}
	return j.out.Flush()
}

func (j *jsonWriter) text(s string) { _, _ = j.out.WriteString(s) }

func (j *jsonWriter) newLine() { j.text("\n" + strings.Repeat("  ", j.depth)) }

func (j *jsonWriter) open(bracket rune) {
	j.text(string(bracket))
	j.depth, j.empty = j.depth+1, true
}

func (j *jsonWriter) close(bracket rune) {
	if j.depth--; !j.empty {
		j.newLine()
	}
	j.text(string(bracket))
	j.empty = false
}

func (j *jsonWriter) next() {
	if !j.empty {
		j.text(",")
	}
	j.newLine()
	j.empty = false
}

func (j *jsonWriter) key(name string) {
	j.next()
	j.value(name)
	j.text(": ")
}

func (j *jsonWriter) value(value any) {
	encoded, err := json.Marshal(value)
	if err != nil {
		j.err = err
	}
	j.text(string(encoded))
}

// names opens an object with an entry's name and path.
func (j *jsonWriter) names(e Entry) {
	j.open('{')
	j.key("name")
	j.value(e.plainName())
	j.key("path")
	j.value(e.Path)
}
