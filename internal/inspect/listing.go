package inspect

import (
	"bufio"
	"cmp"
	"io"
)

// listing writes items as they come: as lines, or as a JSON array of objects.
type listing struct {
	jsonWriter
	asJSON bool
	items  int
}

func newListing(w io.Writer, asJSON bool) *listing {
	return &listing{jsonWriter: jsonWriter{out: bufio.NewWriter(w)}, asJSON: asJSON}
}

// add writes the line, or else an object with the members.
func (l *listing) add(line string, members func(*jsonWriter)) {
	if l.items++; !l.asJSON {
		l.text(line + "\n")
		return
	}
	if l.items == 1 {
		l.open('[')
	}
	l.next()
	l.open('{')
	members(&l.jsonWriter)
	l.close('}')
}

// err returns the first failure to write.
func (l *listing) err() error {
	_, err := l.out.Write(nil)
	return cmp.Or(l.jsonWriter.err, err)
}

// finish writes out what there is. After a failure, which it returns, JSON is left unclosed, so that no
// script takes it for whole.
func (l *listing) finish(failure error) error {
	if l.asJSON && failure == nil {
		if l.items == 0 {
			l.open('[')
		}
		l.close(']')
		l.text("\n")
	}
	return cmp.Or(failure, l.err(), l.out.Flush())
}

// members writes fields into the object that is open.
func (j *jsonWriter) members(fields ...field) {
	for _, f := range fields {
		j.key(f.name)
		j.value(f.value)
	}
}
