package trial

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// file is one that can be damaged.
type file struct {
	path string
	fs.FileInfo
}

// someFile picks a kind of file first, so that the many segments do not hide the few others.
func (l *lane) someFile(n *node, wanted func(file) bool) (chosen file, found bool) {
	kinds := map[string][]file{}
	_ = filepath.WalkDir(n.Dir, func(path string, entry fs.DirEntry, err error) error { // a running node may remove any of them
		if err != nil {
			return nil //nolint:nilerr // as above
		}
		if entry.Name() == "damaged" || entry.Name() == "strays" {
			return fs.SkipDir
		}
		if info, err := entry.Info(); err == nil && !info.IsDir() && info.Size() > 0 && filepath.Ext(path) != ".deleted" && wanted(file{path, info}) {
			kind := strings.TrimLeft(entry.Name(), "0123456789.-")
			kinds[kind] = append(kinds[kind], file{path, info})
		}
		return nil
	})
	if len(kinds) == 0 {
		return file{}, false
	}
	if logs := kinds["log"]; len(logs) > 0 && l.random.IntN(3) == 0 {
		return pick(l.random, logs), true
	}
	return pick(l.random, kinds[pick(l.random, slices.Sorted(maps.Keys(kinds)))]), true
}

// damage does something to a few of a node's files.
func (l *lane) damage(n *node, wanted func(file) bool, harm func(file) (string, error)) error {
	n.update(func(s *nodeState) { s.harmed, s.refusals = true, 0 })
	for range 1 + l.random.IntN(3) {
		f, found := l.someFile(n, wanted)
		if !found {
			break
		}
		what, err := harm(f)
		if err == nil {
			l.Note("%s of %s: %s", strings.TrimPrefix(f.path, n.Dir+"/"), n, what)
		} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, io.EOF) { // unless a running node has removed or cut it
			return err
		}
	}
	return nil
}

func (l *lane) damageStopped(n *node, harm func(file) (string, error)) error {
	stop, how := n.kill, "killed"
	if l.random.IntN(2) == 0 {
		stop, how = n.terminate, "asked to stop"
	}
	l.Note("%s is %s, to be damaged", n, how)
	return l.down(n, stop, func() error {
		return errors.Join(l.damage(n, func(file) bool { return true }, harm), n.rig.WriteBack())
	})
}

// flip leaves alone what a running node has only just written, as that would still be in memory, and the mapped file
// of Raft's store, whose damage can only crash it.
func (l *lane) flip() error {
	n := l.minority.choose(l, true)
	if n == nil {
		return nil
	}
	if l.random.IntN(2) == 0 {
		return l.damageStopped(n, l.flipBit)
	}
	defer n.hands.Unlock()
	return l.damage(n, func(f file) bool { return time.Since(f.ModTime()) > 2*time.Second && f.Name() != "raft.db" }, l.flipBit)
}

func (l *lane) flipBit(f file) (string, error) {
	open, err := os.OpenFile(f.path, os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	at, bit, b := l.random.Int64N(f.Size()), l.random.IntN(8), []byte{0}
	if _, err = open.ReadAt(b, at); err == nil {
		_, err = open.WriteAt([]byte{b[0] ^ 1<<bit}, at)
	}
	return fmt.Sprintf("bit %d of byte %d is flipped, of %d", bit, at, f.Size()), errors.Join(err, open.Close())
}

func (l *lane) truncate() error {
	n := l.minority.choose(l, true)
	if n == nil {
		return nil
	}
	return l.damageStopped(n, func(f file) (string, error) {
		size := pick(l.random, []int64{0, l.random.Int64N(f.Size()), l.random.Int64N(f.Size())})
		return fmt.Sprintf("cut from %d bytes to %d", f.Size(), size), os.Truncate(f.path, size)
	})
}
