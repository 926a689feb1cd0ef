package connector

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"unicode/utf8"

	"github.com/balsa/balsa/function"
	"github.com/balsa/balsa/internal/disk"
)

// fileSink appends a line for each record. It opens the path for each batch, so the file may be rotated at any time.
type fileSink struct {
	builtIn
	place  place
	asJSON bool
}

func (s *fileSink) Configure(setup function.Setup) error {
	o := s.options(setup)
	s.place, s.asJSON = o.place("path"), o.choice("format", "value", "json") == "json"
	return o.done()
}

func (*fileSink) Close() error { return nil }

// Open ends a line that a crash has left unfinished.
func (s *fileSink) Open(context.Context) error {
	return s.append(func(file *os.File, size int64) (err error) {
		last := []byte{'\n'}
		if size > 0 {
			_, err = file.ReadAt(last, size-1)
		}
		if err == nil && last[0] != '\n' {
			_, err = file.WriteString("\n")
		}
		return err
	})
}

func (s *fileSink) append(write func(file *os.File, size int64) error) error {
	root, err := s.place.open()
	if err != nil {
		return err
	}
	defer root.Close()
	file, err := openPlain(root, s.place.name, os.O_RDWR|os.O_APPEND|os.O_CREATE)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil && info.Size() == 0 { // it may be new
		err = disk.SyncDir(filepath.Dir(s.place.String()))
	}
	if err == nil {
		err = cmp.Or(write(file, info.Size()), disk.Sync(file))
	}
	return cmp.Or(err, file.Close())
}

func (s *fileSink) Write(_ context.Context, records []function.Record) (written int, refusal error) {
	var lines []byte
	for _, r := range records {
		if s.asJSON {
			r.Value = describe(r)
		} else if bytes.ContainsRune(r.Value, '\n') {
			refusal = badRecord("its value has a line break, and would pass for two; the option format=json takes any value")
			break
		}
		lines, written = append(append(lines, r.Value...), '\n'), written+1
	}
	err := s.append(func(file *os.File, _ int64) error {
		_, err := file.Write(lines)
		return err
	})
	if err != nil {
		return 0, err
	}
	return written, refusal
}

func describe(r function.Record) []byte {
	object := map[string]any{"topic": r.Topic, "partition": r.Partition, "offset": r.Offset}
	if !r.Time.IsZero() {
		object["timestamp"] = r.Time.UnixMilli()
	}
	putBytes(object, "key", r.Key)
	putBytes(object, "value", r.Value)
	var headers []map[string]any
	for _, h := range r.Headers {
		headers = append(headers, map[string]any{"key": h.Key})
		putBytes(headers[len(headers)-1], "value", h.Value)
		object["headers"] = headers
	}
	text, _ := json.Marshal(object) // texts and numbers cannot fail
	return text
}

// putBytes gives them as text, or as base64 under another name if they are none.
func putBytes(object map[string]any, name string, value []byte) {
	switch {
	case value == nil:
		object[name] = nil
	case utf8.Valid(value):
		object[name] = string(value)
	default:
		object[name+"_base64"] = value
	}
}
