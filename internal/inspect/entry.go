package inspect

import (
	"fmt"
	"iter"
	"path"
	"strings"
	"unicode"
)

// Entry is a place in an image's tree. It has fields, or children, or both.
type Entry struct {
	// Path begins with a slash. Its parts are escaped, so that it can be typed and split.
	Path   string
	fields []field
	// settings is set if the fields are whichever keys have been set, and not those of a kind.
	settings bool
	// children is nil for a leaf. They are made as they are asked for.
	children iter.Seq2[string, Entry]
	// list, if set, is the JSON key under which the children form an array. Otherwise each is under
	// its own name.
	list string
}

// field is one value of an entity: a string, a number, a boolean, or a slice of the first two.
type field struct {
	name  string
	value any
}

// Name returns the last part of the entry's path.
func (e Entry) Name() string { return path.Base(e.Path) }

// Children yields the entries below, in order.
func (e Entry) Children() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		if e.children == nil {
			return
		}
		for name, child := range e.children {
			if child.Path = path.Join(e.Path, escape(name)); !yield(child) {
				return
			}
		}
	}
}

// escape writes a name as one part of a path. Some names are whatever a client chose.
func escape(name string) string {
	var escaped strings.Builder
	for _, r := range name {
		if r == '/' || r == '%' || unicode.IsSpace(r) || !unicode.IsPrint(r) || name == "." || name == ".." {
			for _, b := range []byte(string(r)) {
				fmt.Fprintf(&escaped, "%%%02X", b)
			}
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

// Find returns the entry at a path below this one.
func (e Entry) Find(relative string) (Entry, error) {
	for part := range strings.SplitSeq(path.Clean("/"+relative), "/") {
		if part == "" {
			continue
		}
		var err error
		if e, err = e.child(part); err != nil {
			return Entry{}, err
		}
	}
	return e, nil
}

func (e Entry) child(name string) (Entry, error) {
	const shown = 10
	var others []string
	for child := range e.Children() {
		if child.Name() == name {
			return child, nil
		}
		if len(others) < shown {
			others = append(others, child.Name())
		} else if len(others) == shown {
			others = append(others, "…")
		}
	}
	if len(others) == 0 {
		return Entry{}, fmt.Errorf("there is no %q in %s, which has nothing below it", name, e.Path)
	}
	return Entry{}, fmt.Errorf("there is no %q in %s, which holds: %s", name, e.Path, strings.Join(others, ", "))
}

// Completions returns the ways to finish the last part of a path that is being typed in a folder. One
// that has something below it ends in a slash. No more than limit are returned.
func (e Entry) Completions(folder, typed string, limit int) (completions []string) {
	parent, begun := path.Split(typed)
	below, err := e.Find(Resolve(folder, parent))
	if err != nil {
		return nil
	}
	for child := range below.Children() {
		if !strings.HasPrefix(child.Name(), begun) {
			continue
		}
		completion := parent + child.Name()
		if !child.IsLeaf() {
			completion += "/"
		}
		if completions = append(completions, completion); len(completions) == limit {
			break
		}
	}
	return completions
}

// IsLeaf reports whether the entry is of a kind that has nothing below it.
func (e Entry) IsLeaf() bool { return e.children == nil }

// Resolve returns the whole path of one that was given in a folder.
func Resolve(folder, given string) string {
	if path.IsAbs(given) {
		return path.Clean(given)
	}
	return path.Join(folder, given)
}

type named struct {
	name  string
	entry Entry
}

// folder is an entry with a fixed set of children.
func folder(children ...named) Entry {
	return Entry{children: func(yield func(string, Entry) bool) {
		for _, child := range children {
			if !yield(child.name, child.entry) {
				return
			}
		}
	}}
}

// each is an entry with one child for each value.
func each[V any](values iter.Seq[V], describe func(V) (string, Entry)) Entry {
	return Entry{children: func(yield func(string, Entry) bool) {
		for value := range values {
			if !yield(describe(value)) {
				return
			}
		}
	}}
}

// grouped is an entry with one child for each run of values that have the same name.
func grouped[V any](values iter.Seq[V], name func(V) string, describe func([]V) Entry) Entry {
	return Entry{children: func(yield func(string, Entry) bool) {
		var run []V
		for value := range values {
			if len(run) > 0 && name(run[0]) != name(value) {
				if !yield(name(run[0]), describe(run)) {
					return
				}
				run = nil
			}
			run = append(run, value)
		}
		if len(run) > 0 {
			yield(name(run[0]), describe(run))
		}
	}}
}

func leaf(fields ...field) Entry { return Entry{fields: fields} }
