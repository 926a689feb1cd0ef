// Package vfstest has a disk in memory that tests can make fail, fill up, or forget what was not synced.
package vfstest

import (
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/balsa/balsa/internal/vfs"
)

// Disk implements [vfs.FS]. It is safe for concurrent use.
type Disk struct {
	mu       sync.Mutex
	root     *node
	capacity int64
	used     int64
	open     int
	fault    func(op, path string) error
}

// node is a file or a directory, as it is and as it was last synced.
type node struct {
	data, syncedData         []byte
	children, syncedChildren map[string]*node
	// dirtyFrom is where data may first differ from syncedData.
	dirtyFrom int64
}

func newDir() *node { return &node{children: map[string]*node{}, syncedChildren: map[string]*node{}} }

// New returns a disk of a terabyte that durably has these directories.
func New(dirs ...string) *Disk {
	d := &Disk{root: newDir(), capacity: 1 << 40}
	for _, dir := range dirs {
		at := d.root
		for _, name := range split(dir) {
			if at.children[name] == nil {
				at.children[name] = newDir()
				at.syncedChildren[name] = at.children[name]
			}
			at = at.children[name]
		}
	}
	return d
}

func split(path string) []string {
	return strings.FieldsFunc(filepath.Clean(path), func(r rune) bool { return r == filepath.Separator })
}

// Fail has fault called before each operation, which fails if that returns an error. The operations are open,
// read, write, truncate, sync, mkdir, list, rename, remove, syncdir and space. A write that fails has written
// half. Fault must not call the disk, and may be nil.
func (d *Disk) Fail(fault func(op, path string) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fault = fault
}

// Leave resizes the disk so that this many bytes are free.
func (d *Disk) Leave(free int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = d.used + free
}

// OpenFiles returns how many files are open.
func (d *Disk) OpenFiles() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.open
}

// AfterCrash returns a new disk with what a power cut would leave of this one. It asks survives about each
// file's unsynced bytes and each unsynced name; a file that loses bytes may keep a part. If survives always
// says yes, this is what the death of a process leaves. Nil always says no.
func (d *Disk) AfterCrash(survives func() bool) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	if survives == nil {
		survives = func() bool { return false }
	}
	after := &Disk{root: d.root.afterCrash(survives), capacity: d.capacity}
	after.used = after.root.size()
	return after
}

func (n *node) afterCrash(survives func() bool) *node {
	if n.children == nil {
		data := n.syncedData
		if survives() {
			data = n.data
		} else if len(n.data) > len(data) && survives() {
			data = n.data[:(len(n.data)+len(data))/2]
		}
		return &node{data: slices.Clone(data), syncedData: slices.Clone(data), dirtyFrom: int64(len(data))}
	}
	after := newDir()
	names := slices.AppendSeq(slices.Collect(maps.Keys(n.children)), maps.Keys(n.syncedChildren))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		child := n.syncedChildren[name]
		if child != n.children[name] && survives() {
			child = n.children[name]
		}
		if child != nil {
			after.children[name] = child.afterCrash(survives)
		}
	}
	after.syncedChildren = maps.Clone(after.children)
	return after
}

func (n *node) size() int64 {
	if n == nil {
		return 0
	}
	size := int64(len(n.data))
	for _, child := range n.children {
		size += child.size()
	}
	return size
}

// do runs an operation under the lock, unless it is made to fail.
func (d *Disk) do(op, path string, run func() error) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.fault != nil {
		err = d.fault(op, path)
	}
	if err == nil {
		err = run()
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: path, Err: err}
	}
	return nil
}

// inDir is do for an operation on a directory.
func (d *Disk) inDir(op, path, dir string, run func(dir *node) error) error {
	return d.do(op, path, func() error {
		if found := d.find(dir); found != nil && found.children != nil {
			return run(found)
		}
		return syscall.ENOENT
	})
}

func (d *Disk) find(path string) *node {
	at := d.root
	for _, name := range split(path) {
		if at = at.children[name]; at == nil {
			return nil
		}
	}
	return at
}

// Open implements [vfs.FS].
func (d *Disk) Open(path string, flags int) (opened vfs.File, err error) {
	err = d.inDir("open", path, filepath.Dir(path), func(dir *node) error {
		n := dir.children[filepath.Base(path)]
		switch {
		case n == nil && flags&os.O_CREATE == 0:
			return syscall.ENOENT
		case n == nil:
			n = &node{}
			dir.children[filepath.Base(path)] = n
		case n.children != nil:
			return syscall.EISDIR
		case flags&os.O_TRUNC != 0:
			d.resize(n, 0)
		}
		d.open++
		opened = &file{d, n, path}
		return nil
	})
	return opened, err
}

// Mkdir implements [vfs.FS].
func (d *Disk) Mkdir(path string) error {
	return d.inDir("mkdir", path, filepath.Dir(path), func(dir *node) error {
		if name := filepath.Base(path); dir.children[name] == nil {
			dir.children[name] = newDir()
		}
		return nil
	})
}

// List implements [vfs.FS].
func (d *Disk) List(path string) (entries []vfs.Entry, err error) {
	err = d.inDir("list", path, path, func(dir *node) error {
		for _, name := range slices.Sorted(maps.Keys(dir.children)) {
			child := dir.children[name]
			entries = append(entries, vfs.Entry{Name: name, Size: int64(len(child.data)), IsDir: child.children != nil})
		}
		return nil
	})
	return entries, err
}

// Rename implements [vfs.FS].
func (d *Disk) Rename(from, to string) error {
	return d.inDir("rename", from, filepath.Dir(from), func(dir *node) error {
		moved, target := dir.children[filepath.Base(from)], d.find(filepath.Dir(to))
		if moved == nil || target == nil {
			return syscall.ENOENT
		}
		old := target.children[filepath.Base(to)]
		if old != nil && old.children != nil {
			return syscall.EEXIST
		}
		d.used -= old.size()
		delete(dir.children, filepath.Base(from))
		target.children[filepath.Base(to)] = moved
		return nil
	})
}

// Remove implements [vfs.FS].
func (d *Disk) Remove(path string) error {
	return d.do("remove", path, func() error {
		if dir := d.find(filepath.Dir(path)); dir != nil {
			d.used -= dir.children[filepath.Base(path)].size()
			delete(dir.children, filepath.Base(path))
		}
		return nil
	})
}

// SyncDir implements [vfs.FS].
func (d *Disk) SyncDir(path string) error {
	return d.inDir("syncdir", path, path, func(dir *node) error {
		dir.syncedChildren = maps.Clone(dir.children)
		return nil
	})
}

// Space implements [vfs.FS].
func (d *Disk) Space(path string) (total, usable int64, err error) {
	err = d.do("space", path, func() error {
		total, usable = d.capacity, max(d.capacity-d.used, 0)
		return nil
	})
	return total, usable, err
}

func (d *Disk) resize(n *node, size int64) {
	had := int64(len(n.data))
	d.used += size - had
	n.dirtyFrom = min(n.dirtyFrom, size)
	n.data = append(n.data[:min(size, had)], make([]byte, max(size-had, 0))...)
}

type file struct {
	disk *Disk
	node *node
	path string
}

func (f *file) ReadAt(b []byte, offset int64) (n int, err error) {
	err = f.disk.do("read", f.path, func() error {
		n = copy(b, f.node.data[min(offset, int64(len(f.node.data))):])
		return nil
	})
	if err == nil && n < len(b) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(b []byte, offset int64) (n int, err error) {
	write := func(b []byte) error {
		end := offset + int64(len(b))
		if growth := end - int64(len(f.node.data)); growth > max(f.disk.capacity-f.disk.used, 0) {
			return syscall.ENOSPC
		} else if growth > 0 {
			f.disk.resize(f.node, end)
		}
		f.node.dirtyFrom = min(f.node.dirtyFrom, offset)
		n = copy(f.node.data[offset:], b)
		return nil
	}
	if err = f.disk.do("write", f.path, func() error { return write(b) }); err != nil {
		f.disk.mu.Lock()
		defer f.disk.mu.Unlock()
		_ = write(b[:len(b)/2]) // if even that fits
	}
	return n, err
}

func (f *file) Truncate(size int64) error {
	return f.disk.do("truncate", f.path, func() error {
		f.disk.resize(f.node, size)
		return nil
	})
}

func (f *file) Sync() error {
	return f.disk.do("sync", f.path, func() error {
		n := f.node
		n.syncedData, n.dirtyFrom = append(n.syncedData[:n.dirtyFrom], n.data[n.dirtyFrom:]...), int64(len(n.data))
		return nil
	})
}

func (f *file) Close() error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	f.disk.open--
	return nil
}
