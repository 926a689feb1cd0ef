package datadir

import (
	"path/filepath"
	"slices"

	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
)

// PreviousImage returns where, in a node's metadata directory, its last image of an earlier generation is kept.
func PreviousImage(dir string) string { return filepath.Join(MetadataFolder(dir), "previous.backup") }

func (s *Set) mark(dir *directory, cluster, carriedFrom transport.Cluster) error {
	if err := writeJSON(dir.path, identityName, Identity{formatVersion, s.nodeID, dir.id, cluster, carriedFrom}); err != nil {
		return err
	}
	dir.formatted, dir.cluster, dir.carriedFrom = true, cluster, carriedFrom
	return nil
}

// carriedFrom is as in an [Identity], also for a directory that has yet to be marked.
func (s *Set) carriedFrom(dir *directory) transport.Cluster {
	if !dir.carriedFrom.Founded() && s.cluster.Supersedes(dir.cluster) {
		return dir.cluster
	}
	return dir.carriedFrom
}

// Carried is a log directory that holds an earlier generation's logs, of which no controller of this one has been told.
type Carried struct {
	Path string
	ID   metadatapb.UUID
	From transport.Cluster
}

// Carried returns those of the log directories.
func (s *Set) Carried() (carried []Carried) {
	for _, dir := range s.logDirs {
		if from := s.carriedFrom(dir); from.Founded() {
			carried = append(carried, Carried{dir.path, dir.id, from})
		}
	}
	return carried
}

// MetadataCarried reports whether the metadata directory has come from an earlier generation, and not rejoined since.
func (s *Set) MetadataCarried() bool { return s.carriedFrom(s.dirs[0]).Founded() }

// MarkRejoined says that the controller knows what the directories hold. It must come before any log is written to.
func (s *Set) MarkRejoined() error {
	// The metadata directory goes last, since it has the image that the others' logs are reported with.
	for _, dir := range slices.Backward(s.dirs) {
		if s.carriedFrom(dir).Founded() {
			if err := s.mark(dir, s.cluster, transport.Cluster{}); err != nil {
				return err
			}
		}
	}
	return nil
}
