// Package table prints what the command line shows to people.
package table

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
)

// Table is rows in aligned columns. Write errors are kept for Flush.
type Table struct {
	out *tabwriter.Writer
}

// New begins a table, with a heading if any is given.
func New(w io.Writer, heading ...any) Table {
	t := Table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	if len(heading) > 0 {
		t.Row(heading...)
	}
	return t
}

// Row adds a row, with each value as [Text] writes it.
func (t Table) Row(values ...any) {
	cells := make([]string, len(values))
	for i, value := range values {
		cells[i] = Text(value)
	}
	_, _ = fmt.Fprintln(t.out, strings.Join(cells, "\t"))
}

// Flush writes the table out.
func (t Table) Flush() error { return t.out.Flush() }

// Text writes a value for a person. A list has commas, and nothing is a dash. Text that could upset
// a terminal or a column is quoted.
func Text(value any) string {
	var text string
	switch v := value.(type) {
	case []int32:
		text = strings.ReplaceAll(strings.Trim(fmt.Sprint(v), "[]"), " ", ",")
	case []string:
		text = strings.Join(v, ",")
	case float64:
		text = strconv.FormatFloat(v, 'f', -1, 64)
	default:
		text = fmt.Sprint(v)
	}
	switch {
	case text == "":
		return "-"
	case strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }):
		return strconv.Quote(text)
	}
	return text
}
