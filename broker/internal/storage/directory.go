package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/seam"
)

// What a log directory has of this package's.
const (
	partitionsName = "partitions"
	straysName     = "strays"
	manifestName   = "partitions.manifest"
	manifestKind   = "balsaMAN"
	deletedSuffix  = ".deleted"
	// maxNameBytes is as much of a topic's name as leaves room for the rest of a folder's.
	maxNameBytes = 180
)

// directory is a log directory.
type directory struct {
	store *Store
	path  string
	logs  atomic.Int64
	// unlisted is set while the manifest is out of date.
	unlisted atomic.Bool
	condition
}

// A folder's name has the topic's for people, and the topic's id for the broker, so that it is never without it.
var folderPattern = regexp.MustCompile(`^(.+)-(0|[1-9]\d*)\.([\w-]{22})$`)

func folderName(id records.Partition, topic string) string {
	return fmt.Sprintf("%.*s-%d.%s", maxNameBytes, topic, id.Index, id.Topic)
}

func parseFolderName(name string) (id records.Partition, topic string, ok bool) {
	parts := folderPattern.FindStringSubmatch(name)
	if parts == nil {
		return id, "", false
	}
	index, err := strconv.ParseInt(parts[2], 10, 32)
	id.Index, err = int32(index), cmp.Or(err, id.Topic.UnmarshalText([]byte(parts[3])))
	return id, parts[1], err == nil && folderName(id, parts[1]) == name
}

func (d *directory) partitions() string { return filepath.Join(d.path, partitionsName) }

// findLogs adds the logs that have folders to the store, and clears away whatever else is among them.
func (d *directory) findLogs() error {
	entries, err := d.store.fs.List(d.partitions())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		path := filepath.Join(d.partitions(), entry.Name)
		switch id, topic, named := parseFolderName(entry.Name); {
		case strings.HasSuffix(entry.Name, deletedSuffix):
			d.store.trash.add(path)
		case !named || !entry.IsDir:
			if err := d.setAside(path); err != nil {
				return err
			}
		case d.store.Find(id) != nil:
			return fmt.Errorf("%s and %s hold the same partition; move one of them away", d.store.Find(id).folder, path)
		default:
			d.store.add(d, id, topic).onDisk.Store(true)
		}
	}
	d.listingChanged()
	if len(entries) == 0 {
		return nil
	}
	// A process that died may have left names unsynced, which no log would know to sync.
	return cmp.Or(d.store.fs.SyncDir(d.partitions()), d.store.fs.SyncDir(d.path))
}

// setAside moves a folder to where it stays until an operator removes it.
func (d *directory) setAside(path string) error { return d.setAsideAs(path, filepath.Base(path)) }

func (d *directory) setAsideAs(path, name string) error {
	strays := filepath.Join(d.path, straysName)
	to := filepath.Join(strays, fmt.Sprintf("%.200s.%s", name, uniqueStamp()))
	err := d.store.fs.Mkdir(strays)
	if err == nil {
		err = d.store.fs.Rename(path, to)
	}
	if err == nil {
		d.store.logger.Warn("set aside a folder that is no replica of this broker's; remove it if it is not needed", "path", to)
	}
	return err
}

// throwAway frees a folder's name at once, and its space in the background.
func (d *directory) throwAway(path string) error {
	to := path + "." + uniqueStamp() + deletedSuffix
	err := d.store.fs.Rename(path, to)
	if err == nil {
		d.store.trash.add(to)
	}
	return err
}

var stamps atomic.Int64

func uniqueStamp() string {
	return fmt.Sprint(seam.Now().UTC().Format("20060102T150405Z-"), stamps.Add(1))
}

// The manifest names the logs' folders, one on a line, so that one which is lost is not taken for one that is empty.

func (d *directory) listingChanged() {
	d.unlisted.Store(true)
	d.store.dirsDue.Ring()
}

func (d *directory) readManifest() (listed []string, sound bool, err error) {
	content, err := readSealed(d.store.fs, filepath.Join(d.path, manifestName), manifestKind)
	if err == nil {
		listed = strings.Fields(string(content.rest))
	}
	switch {
	case errors.Is(err, errUnsound):
		d.store.logger.Warn("the manifest is damaged, so a lost partition would be taken for an empty one", "directory", d.path)
		return nil, false, nil
	case errors.Is(err, fs.ErrNotExist):
		return nil, false, nil
	}
	return listed, err == nil, err
}

func (d *directory) writeManifest() (err error) {
	d.unlisted.Store(false)
	var listed []string
	for _, l := range d.store.all() {
		if l.dir == d && l.onDisk.Load() {
			listed = append(listed, filepath.Base(l.folder)+"\n")
		}
	}
	slices.Sort(listed)
	// The folders first, or a power cut could make one look lost.
	if len(listed) > 0 {
		err = cmp.Or(d.store.fs.SyncDir(d.partitions()), d.store.fs.SyncDir(d.path))
	}
	if err == nil {
		err = replaceFile(d.store.fs, filepath.Join(d.path, manifestName), seal(append(beginSealed(manifestKind), strings.Join(listed, "")...)))
	}
	if err = cmp.Or(err, d.store.fs.SyncDir(d.path)); err != nil {
		d.unlisted.Store(true)
	}
	return err
}

// Directories describes the log directories.
func (s *Store) Directories() []records.Directory {
	described, logs := make([]records.Directory, len(s.dirs)), s.all()
	for i, d := range s.dirs {
		out := &described[i]
		*out = records.Directory{Path: d.path, Full: d.full.Load(), Logs: map[records.Partition]int64{}}
		out.TotalBytes, out.UsableBytes, out.Failure = s.fs.Space(d.path)
		if failure := d.failure.Load(); failure != nil {
			out.Failure = *failure
		}
		for _, l := range logs {
			if l.dir == d {
				out.Logs[l.id] = l.Bytes()
			}
		}
	}
	return described
}
