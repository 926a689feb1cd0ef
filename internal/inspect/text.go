package inspect

import (
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/balsa/balsa/internal/table"
)

// summaryFields is how many of an entity's fields a listing shows. The telling ones come first.
const summaryFields = 6

// List writes a table of the entry's children. For a leaf it is Show.
func (e Entry) List(w io.Writer) error {
	if e.children == nil {
		return e.Show(w)
	}
	columns, uniform := e.columns()
	heading := []any{"NAME"}
	for _, column := range columns {
		heading = append(heading, strings.ToUpper(column))
	}
	if !uniform {
		heading = append(heading, "CONTENT")
	}
	t := table.New(w, heading...)
	for child := range e.Children() {
		row := []any{child.Name()}
		if uniform {
			for _, f := range child.summary() {
				row = append(row, f.value)
			}
		} else {
			row = append(row, child.content())
		}
		t.Row(row...)
	}
	return t.Flush()
}

// summary returns the telling fields, less the one that repeats the entry's name.
func (e Entry) summary() []field {
	if e.settings {
		return e.fields
	}
	fields := e.fields
	if path.Dir(e.Path) != aclFolder {
		fields = fields[:min(len(fields), summaryFields)]
	}
	if len(fields) > 1 && escape(table.Text(fields[0].value)) == e.Name() {
		return fields[1:]
	}
	return fields
}

// columns returns the fields of the children's summaries, if all have the same.
func (e Entry) columns() (names []string, uniform bool) {
	first := true
	for child := range e.Children() {
		var own []string
		for _, f := range child.summary() {
			own = append(own, f.name)
		}
		if len(own) == 0 || child.settings || !first && !slices.Equal(own, names) {
			return nil, false
		}
		names, first = own, false
	}
	return names, true
}

// content describes an entry in one line.
func (e Entry) content() string {
	if len(e.fields) > 0 {
		return pairs(e.summary())
	}
	count := 0
	for range e.Children() {
		count++
	}
	if count == 1 {
		return "1 entry"
	}
	return fmt.Sprintf("%d entries", count)
}

func pairs(fields []field) string {
	words := make([]string, len(fields))
	for i, f := range fields {
		value := table.Text(f.value)
		if strings.Contains(value, " ") && value[0] != '"' {
			value = strconv.Quote(value)
		}
		words[i] = table.Text(f.name) + "=" + value
	}
	return strings.Join(words, " ")
}

// Show writes all the entry's fields, and then lists its children.
func (e Entry) Show(w io.Writer) error {
	t := table.New(w)
	for _, f := range e.fields {
		t.Row(f.name, f.value)
	}
	if err := t.Flush(); err != nil || e.children == nil {
		return err
	}
	if len(e.fields) > 0 {
		if _, err := fmt.Fprintln(w); err != nil {
			return err
		}
	}
	return e.List(w)
}

// Tree draws the entry and everything below it, each with its telling fields.
func (e Entry) Tree(w io.Writer) error { return e.draw(w, e.Path, "") }

func (e Entry) draw(w io.Writer, label, indent string) error {
	if _, err := fmt.Fprintln(w, strings.TrimRight(label+"  "+pairs(e.summary()), " ")); err != nil {
		return err
	}
	var previous *Entry // drawn one step late, when it is known not to be the last
	for child := range e.Children() {
		if previous != nil {
			if err := previous.draw(w, indent+"├── "+previous.Name(), indent+"│   "); err != nil {
				return err
			}
		}
		previous = &child
	}
	if previous == nil {
		return nil
	}
	return previous.draw(w, indent+"└── "+previous.Name(), indent+"    ")
}

// Dump writes one line for each entity at or below the entry: its path, and all its fields.
func (e Entry) Dump(w io.Writer) error {
	if len(e.fields) > 0 {
		if _, err := fmt.Fprintln(w, e.Path, pairs(e.fields)); err != nil {
			return err
		}
	}
	for child := range e.Children() {
		if err := child.Dump(w); err != nil {
			return err
		}
	}
	return nil
}
