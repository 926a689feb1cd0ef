//go:build linux

package rig

import (
	"bytes"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// selfSyncing is the name of the files that bbolt syncs without the seam. They keep what they hold now.
const selfSyncing = "raft.db"

// WriteBack makes all that is below the root durable as it is, and forgets everything else. No process may be running.
func (r *Rig) WriteBack() error {
	if err := os.RemoveAll(string(r.durable)); err != nil {
		return err
	}
	if err := os.Mkdir(string(r.durable), 0o700); err != nil {
		return err
	}
	err := r.walk(func(path string) error {
		_ = unix.Removexattr(path, identityAttribute) // a copy may have brought along that of its original
		return nil
	})
	if err != nil {
		return err
	}
	return r.walk(func(path string) error {
		id, err := identify(path)
		if err != nil {
			return err
		}
		record, err := capture(path)
		if err != nil {
			return err
		}
		return r.durable.put(id, record)
	})
}

func (r *Rig) walk(visit func(path string) error) error {
	return filepath.WalkDir(r.root+"/", func(path string, _ fs.DirEntry, err error) error { // the slash follows a link
		if err != nil {
			return err
		}
		return visit(path)
	})
}

// CutPower rewrites what is below the root to something that a power cut could leave, all of which is then durable. No
// process may be running.
//
// The directories are either all as last synced, or all as they are. Each file is as last synced, or as it is, or, if it
// has only grown since, has part of what was appended, perhaps with zeros after that.
func (r *Rig) CutPower(random *rand.Rand) error {
	c := cut{durable: r.durable, random: random, namesKept: random.IntN(2) == 0, present: map[identity]string{}}
	err := r.walk(func(path string) error {
		id, err := identify(path)
		c.present[id] = path
		return err
	})
	if err != nil {
		return err
	}
	root, err := identify(r.root)
	if err != nil {
		return err
	}
	if err := c.planDir(r.root, []identity{root}); err != nil {
		return err
	}
	old, err := os.ReadDir(r.root)
	if err != nil {
		return err
	}
	for _, e := range old {
		if err := os.RemoveAll(filepath.Join(r.root, e.Name())); err != nil {
			return err
		}
	}
	for _, s := range c.survivors {
		if err := s.create(); err != nil {
			return err
		}
	}
	return r.WriteBack()
}

// cut works out what one power cut leaves.
type cut struct {
	durable   records
	random    *rand.Rand
	namesKept bool
	present   map[identity]string
	survivors []survivor // each directory before its entries
}

type survivor struct {
	path     string
	isDir    bool
	content  []byte
	modified time.Time // zero for a file that comes back
}

func (s survivor) create() error {
	if s.isDir {
		return os.Mkdir(s.path, 0o700)
	}
	if err := os.WriteFile(s.path, s.content, 0o600); err != nil {
		return err
	}
	return os.Chtimes(s.path, time.Time{}, s.modified)
}

// planDir adds the entries of the last directory of lineage, which will be at path.
func (c *cut) planDir(path string, lineage []identity) error {
	entries, err := c.durable.entries(lineage[len(lineage)-1])
	if c.namesKept {
		entries, err = list(path)
	}
	if err != nil {
		return err
	}
	for _, e := range entries {
		switch at := filepath.Join(path, e.Name); {
		case !e.IsDir:
			err = c.planFile(at, e)
		case !slices.Contains(lineage, e.ID): // listings of different ages can form a circle
			c.survivors = append(c.survivors, survivor{path: at, isDir: true})
			err = c.planDir(at, append(lineage, e.ID))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *cut) planFile(path string, e entry) error {
	synced, err := c.durable.content(e.ID)
	if err != nil {
		return err
	}
	s := survivor{path: path, content: synced}
	if now, exists := c.present[e.ID]; exists {
		info, err := os.Stat(now)
		if err != nil {
			return err
		}
		if s.content, err = os.ReadFile(now); err != nil {
			return err
		}
		if s.modified = info.ModTime(); e.Name != selfSyncing {
			s.content = c.tear(synced, s.content)
		}
	}
	c.survivors = append(c.survivors, s)
	return nil
}

// tear picks what is left of a file.
func (c *cut) tear(synced, now []byte) []byte {
	if !bytes.HasPrefix(now, synced) {
		return [][]byte{synced, now}[c.random.IntN(2)]
	}
	kept := len(synced) + c.random.IntN(len(now)-len(synced)+1)
	switch c.random.IntN(4) {
	case 0:
		return synced
	case 1:
		return now[:kept]
	case 2:
		clear(now[kept:])
		return now[:kept+c.random.IntN(len(now)-kept+1)]
	}
	return now
}
