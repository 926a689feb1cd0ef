package storage

import (
	"container/list"
	"sync"

	"github.com/balsa/balsa/internal/vfs"
)

// fileCache bounds the open files, by closing the one that has been idle longest. A file is not synced when it
// is closed: a sync through a later opening covers the same bytes.
type fileCache struct {
	fs    vfs.FS
	limit int

	mu     sync.Mutex
	open   list.List // of *opening, with the last that was released in front
	closed bool
}

// file is one that may or may not be open, or exist.
type file struct {
	cache *fileCache
	// mu is held while the file is opened or moved.
	mu   sync.Mutex
	path string
	// current needs the cache's mu.
	current *opening
}

// opening needs the cache's mu.
type opening struct {
	vfs.File
	of    *file
	users int
	place *list.Element
}

func (c *fileCache) file(path string) *file { return &file{cache: c, path: path} }

// use lends out the open file. The flags count only if it must be opened.
func (f *file) use(flags int, use func(vfs.File) error) error {
	o, err := f.acquire(flags)
	if err != nil {
		return err
	}
	defer f.cache.release(o)
	return use(o.File)
}

func (f *file) acquire(flags int) (*opening, error) {
	c := f.cache
	f.mu.Lock()
	defer f.mu.Unlock()
	c.mu.Lock()
	if o := f.current; o != nil {
		o.users++
		c.mu.Unlock()
		return o, nil
	}
	c.mu.Unlock()

	opened, err := c.fs.Open(f.path, flags)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	f.current = &opening{File: opened, of: f, users: 1}
	f.current.place = c.open.PushFront(f.current)
	return f.current, nil
}

func (c *fileCache) release(o *opening) {
	var evicted *opening
	c.mu.Lock()
	switch o.users--; {
	case o.users > 0:
	case o.of.current != o || c.closed:
		evicted = c.detach(o)
	default:
		if c.open.MoveToFront(o.place); c.open.Len() > c.limit {
			evicted = c.detach(c.idlest())
		}
	}
	c.mu.Unlock()
	evicted.close()
}

// idlest returns nil if all are in use. It needs mu.
func (c *fileCache) idlest() *opening {
	for e := c.open.Back(); e != nil; e = e.Prev() {
		if o := e.Value.(*opening); o.users == 0 {
			return o
		}
	}
	return nil
}

// detach takes an opening that nobody uses out of the cache. It needs mu.
func (c *fileCache) detach(o *opening) *opening {
	if c.open.Remove(o.place); o.of.current == o {
		o.of.current = nil
	}
	return o
}

// close may be called on nil. Whatever it could report, the next sync does.
func (o *opening) close() {
	if o != nil {
		_ = o.Close()
	}
}

// close closes the file as soon as it is not in use. The next use opens it again.
func (f *file) close() {
	var idle *opening
	f.cache.mu.Lock()
	if f.current != nil && f.current.users == 0 {
		idle = f.cache.detach(f.current)
	}
	f.current = nil
	f.cache.mu.Unlock()
	idle.close()
}

func (f *file) sync() error { return f.use(0, vfs.File.Sync) }

// move renames the file, which can be used as before.
func (f *file) move(rename func(path string) string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	to := rename(f.path)
	err := f.cache.fs.Rename(f.path, to)
	if err == nil {
		f.path = to
	}
	return err
}

func (f *file) remove() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.close()
	return f.cache.fs.Remove(f.path)
}

func (c *fileCache) closeAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for idle := c.idlest(); idle != nil; idle = c.idlest() {
		c.detach(idle).close()
	}
}

func (c *fileCache) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.open.Len()
}
