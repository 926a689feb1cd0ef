package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/balsa/balsa/function"
)

// maxNameBytes is what most file systems take.
const maxNameBytes = 255

// folder is a sink that keeps each key's latest value in a file of its own. A null value removes the file.
type folder struct {
	// top is the operator's choice, and dir the user's within it. A worker does not confine an installed connector, so this one does that itself.
	top, dir string
	// draft is where a value is written before it gets its name, so that no reader sees half of one.
	draft string
	root  *os.Root
}

func (f *folder) Configure(setup function.Setup) error {
	if err := refuseOthers(setup, "dir"); err != nil {
		return err
	}
	f.dir, f.draft = setup.Options["dir"], fmt.Sprintf(".draft-%s-%d", setup.Name, setup.Instance)
	if !filepath.IsLocal(f.dir) {
		return fmt.Errorf("it needs the option dir, a relative path that stays inside %s", f.top)
	}
	return nil
}

func (f *folder) Open(context.Context) error {
	top, err := os.OpenRoot(f.top)
	if err != nil {
		return err
	}
	defer top.Close()
	if err = top.MkdirAll(f.dir, 0o777); err == nil {
		f.root, err = top.OpenRoot(f.dir)
	}
	return err
}

func (f *folder) Write(_ context.Context, records []function.Record) (written int, failure error) {
	for _, record := range records {
		if failure = f.store(record); failure != nil {
			break
		}
		written++
	}
	if err := f.flush("."); err != nil { // only then are the names safe
		return 0, err
	}
	return written, failure
}

func (f *folder) store(record function.Record) error {
	// A key is anybody's text. Escaped and with an ending, it can be neither a path nor "..".
	name := url.PathEscape(string(record.Key)) + ".value"
	switch {
	case len(record.Key) == 0 || len(name) > maxNameBytes:
		return fmt.Errorf("%w: its key is missing, or too long for a file's name", function.ErrBadRecord)
	case record.Value == nil:
		if err := f.root.Remove(name); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	if err := f.root.WriteFile(f.draft, record.Value, 0o666); err != nil {
		return err
	}
	if err := f.flush(f.draft); err != nil {
		return err
	}
	return f.root.Rename(f.draft, name)
}

func (f *folder) flush(name string) error {
	file, err := f.root.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync() //nolint:forbidigo // balsa's own way is internal to it
}

func (f *folder) Close() error {
	if f.root == nil {
		return nil
	}
	return f.root.Close()
}
