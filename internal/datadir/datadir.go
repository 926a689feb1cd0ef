// Package datadir owns a node's data directories as wholes: whose they are, who has them open, and
// whether the broker last stopped cleanly. There is no format step; an empty directory is claimed
// once the node knows its cluster.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/balsa/balsa/internal/disk"
	"github.com/balsa/balsa/internal/seam"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
)

const (
	lockName     = "balsa.lock"
	metadataName = "metadata"
)

// MetadataFolder returns where, in a node's metadata directory, the metadata log is kept.
func MetadataFolder(dir string) string { return filepath.Join(dir, metadataName) }

// Set is the directories of one node. It serves one goroutine at a time.
type Set struct {
	nodeID  int32
	cluster transport.Cluster
	dirs    []*directory // the metadata directory first
	logDirs []*directory
}

type directory struct {
	path      string
	id        metadatapb.UUID
	formatted bool
	// cluster and carriedFrom are as in its [Identity], if it is formatted.
	cluster, carriedFrom transport.Cluster
	lock                 *flock.Flock // nil until it is held
}

// Open checks that the directories are this node's, or empty, and locks those that have been used
// before. It changes nothing. ClusterID is the one that the node insists on, or "". Close the set.
func Open(nodeID int32, clusterID, metadataDir string, logDirs []string) (*Set, error) {
	s := &Set{nodeID: nodeID, cluster: transport.Cluster{ID: clusterID}, dirs: []*directory{{path: metadataDir}}}
	for _, path := range logDirs {
		dir := s.dirs[0]
		if path != metadataDir {
			dir = &directory{path: path}
			s.dirs = append(s.dirs, dir)
		}
		s.logDirs = append(s.logDirs, dir)
	}
	for _, dir := range s.dirs {
		if err := s.open(dir); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

func (s *Set) open(dir *directory) error {
	if err := CheckNotKafka(dir.path); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(dir.path, lockName)); err == nil {
		if err := dir.acquire(); err != nil {
			return err
		}
	}
	owner, err := ReadIdentity(dir.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		dir.id = metadatapb.NewUUID()
		return s.checkEmpty(dir.path)
	case err != nil:
		return err
	case owner.NodeID != s.nodeID:
		return fmt.Errorf("%s belongs to node %d, and this is node %d; correct the node id, or give this node its own directory",
			dir.path, owner.NodeID, s.nodeID)
	case s.cluster.Founded() && owner.Cluster != s.cluster && !owner.Supersedes(s.cluster) && !s.cluster.Supersedes(owner.Cluster):
		return fmt.Errorf("%s belongs to another cluster: it holds %s, and this node's other directories %s; replace it with an empty one",
			dir.path, owner.Cluster, s.cluster)
	case s.cluster.ID != "" && owner.ID != s.cluster.ID:
		return fmt.Errorf("%s belongs to another cluster: it holds %s, and this node is set to cluster id %q; "+
			"correct cluster.id, or give this node an empty directory", dir.path, owner.Cluster, s.cluster.ID)
	}
	if !s.cluster.Supersedes(owner.Cluster) {
		s.cluster = owner.Cluster
	}
	dir.id, dir.formatted, dir.cluster, dir.carriedFrom = owner.Directory, true, owner.Cluster, owner.CarriedFrom
	return nil
}

// CheckNotKafka fails if a directory holds the files of Apache Kafka itself.
func CheckNotKafka(path string) error {
	for _, name := range []string{kafkaIdentityName, "__cluster_metadata-0", "bootstrap.checkpoint", "recovery-point-offset-checkpoint"} {
		if _, err := os.Lstat(filepath.Join(path, name)); err == nil && !showsVoter(filepath.Join(path, name)) {
			return fmt.Errorf("%s holds Apache Kafka's own data (%s), which balsa does not take over; give this node an empty directory",
				path, name)
		}
	}
	return nil
}

// CheckEmpty fails if [Open] would refuse a directory that is no node's yet.
func CheckEmpty(path string) error {
	if err := CheckNotKafka(path); err != nil {
		return err
	}
	return new(Set).checkEmpty(path)
}

// checkEmpty refuses a directory that has somebody else's folders in it. Plain files, such as a
// log or a configuration, are in nobody's way.
func (s *Set) checkEmpty(path string) error {
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%w; give this node a directory that it may read and write", err)
	}
	for _, entry := range entries {
		name := entry.Name()
		inside := filepath.Join(path, name) + string(filepath.Separator)
		ours := slices.ContainsFunc(s.dirs, func(d *directory) bool { return strings.HasPrefix(d.path+string(filepath.Separator), inside) })
		if entry.IsDir() && !ours && name != metadataName && name != "lost+found" && !strings.HasPrefix(name, ".") {
			return fmt.Errorf("%s has the folder %q in it, and is not a balsa node's directory; give this node an empty one", path, name)
		}
	}
	return nil
}

func (d *directory) acquire() error {
	lock := flock.New(filepath.Join(d.path, lockName), flock.SetPermissions(disk.FileMode))
	held, err := false, seam.Create(lock.Path())
	if err == nil {
		held, err = lock.TryLock()
	}
	if err != nil {
		return fmt.Errorf("locking %s: %w; give this node a directory that it may read and write", d.path, err)
	}
	if !held {
		return fmt.Errorf("%s is in use by another process; stop that one, or give this node its own directory", d.path)
	}
	d.lock = lock
	return nil
}

// Cluster returns the cluster that the directories belong to. If they are empty it is not founded,
// and has at most the id that Open was given.
func (s *Set) Cluster() transport.Cluster { return s.cluster }

// MetadataID returns the id of the metadata directory.
func (s *Set) MetadataID() metadatapb.UUID { return s.dirs[0].id }

// LogDirIDs returns the ids of the log directories. That of an empty one is new.
func (s *Set) LogDirIDs() (ids []metadatapb.UUID) {
	for _, dir := range s.logDirs {
		ids = append(ids, dir.id)
	}
	return ids
}

// Claim creates and locks the directories that Open did not.
func (s *Set) Claim() error {
	for _, dir := range s.dirs {
		if dir.lock != nil {
			continue
		}
		if err := disk.MakeDir(dir.path); err != nil {
			return fmt.Errorf("%w; give this node a directory that it may read and write", err)
		}
		if err := dir.acquire(); err != nil {
			return err
		}
		if _, err := os.Stat(filepath.Join(dir.path, identityName)); err == nil && !dir.formatted {
			return fmt.Errorf("another process has just formatted %s; give each node its own directory", dir.path)
		}
	}
	return nil
}

// Format marks the empty directories as this node's, in this cluster, and carries over those of an earlier
// generation. They must have been claimed.
func (s *Set) Format(cluster transport.Cluster) error {
	s.cluster = cluster
	for _, dir := range s.dirs {
		if dir.formatted && !cluster.Supersedes(dir.cluster) {
			continue
		}
		if err := s.mark(dir, cluster, s.carriedFrom(dir)); err != nil {
			return err
		}
	}
	return nil
}

// Close lets go of the directories, and leaves no trace in those that were never formatted.
func (s *Set) Close() {
	for _, dir := range s.dirs {
		if dir.lock == nil {
			continue
		}
		if _, err := os.Stat(filepath.Join(dir.path, identityName)); errors.Is(err, fs.ErrNotExist) {
			_ = os.Remove(dir.lock.Path())
		}
		_ = dir.lock.Close()
		dir.lock = nil
	}
}
