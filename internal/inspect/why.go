package inspect

import (
	"context"
	"fmt"
	"io"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/internal/table"
)

// Why writes what happened to everything at and below a path, oldest first, each change with its cause.
func (j *Journal) Why(ctx context.Context, w io.Writer, path string, span Span, asJSON bool) error {
	within, out := scopeOf(path), newListing(w, asJSON)
	if err := within.check(); err != nil {
		return err
	}
	err := j.within(ctx, span, func(s step) error {
		s.tell(within, out.add)
		return out.err()
	})
	if err == nil && out.items == 0 && span == (Span{}) {
		return fmt.Errorf("node %d has nothing at %s, and has had nothing there in the history that it keeps", j.NodeID, table.Text(path))
	}
	return out.finish(err)
}

// tell gives each of a step's changes within a scope, as a line and as the members of a JSON object.
func (s step) tell(within scope, add func(line string, members func(*jsonWriter))) {
	for _, c := range changesIn(within, s.delta, s.after) {
		line := s.textOf(c)
		if c.path != string(within) {
			line = c.path + " " + line
		}
		format := "%s  %s: %s"
		if s.fromKafka() { // what it was committed with need not be its cause
			format = "%s  %s  [batch: %s]"
		}
		add(fmt.Sprintf(format, s.heading(), line, table.Text(s.cause())), func(j *jsonWriter) {
			s.writeOrigin(j)
			c.writeJSON(j)
		})
	}
}

// textOf describes one of the step's changes. What the first snapshot holds was not made then.
func (s step) textOf(c change) string {
	if s.first() {
		return "had " + pairs(Entry{Path: c.path, fields: c.new}.summary())
	}
	return c.text()
}

// Diff writes how everything at and below a path differs in a second view from a first.
func Diff(w io.Writer, first, second View, path string, asJSON bool) error {
	out := newListing(w, asJSON)
	for _, c := range changesIn(scopeOf(path), delta.Between(first.Image, second.Image), second.Image) {
		out.add(c.path+" "+c.text(), c.writeJSON)
	}
	return out.finish(nil)
}

// Title says whose image a view is, and of when.
func (v View) Title() string {
	return fmt.Sprintf("node %d at %s", v.NodeID, provenanceText(v.Image.Provenance()))
}
