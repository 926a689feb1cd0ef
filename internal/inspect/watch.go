package inspect

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/raftlog"
)

// Watch writes each change at and below a path that commits after an image, as [Journal.Why] would, until
// ctx ends. In JSON each line is an object.
func Watch(ctx context.Context, w io.Writer, from *image.MetadataImage, source raftlog.ObserverConfig, path string, asJSON bool, warn func(error)) error {
	within, out := scopeOf(path), bufio.NewWriter(w)
	failure := within.check()
	if failure != nil {
		return failure
	}
	add := func(line string, members func(*jsonWriter)) {
		if asJSON {
			var err error
			line, err = jsonLine(members)
			failure = cmp.Or(failure, err)
		}
		_, _ = out.WriteString(line + "\n") // Flush has the error
	}
	source.After = from.Provenance().Position
	return raftlog.Observe(ctx, source, &walker{ctx: ctx, journal: &Journal{Warn: warn}, image: from, visit: func(s step) error {
		s.tell(within, add)
		return cmp.Or(failure, out.Flush())
	}})
}

// jsonLine returns an object on one line.
func jsonLine(members func(*jsonWriter)) (string, error) {
	var indented, line bytes.Buffer
	err := writeJSON(&indented, func(j *jsonWriter) {
		j.open('{')
		members(j)
		j.close('}')
	})
	if err == nil {
		err = json.Compact(&line, indented.Bytes())
	}
	return line.String(), err
}
