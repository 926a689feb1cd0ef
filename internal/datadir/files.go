package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/balsa/balsa/internal/disk"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
)

const (
	identityName  = "balsa.json"
	cleanStopName = "clean-stop.json"
	// formatVersion is that of both files, and of the directory's layout.
	formatVersion = 1
	maxFileBytes  = 64 << 10
)

// Identity says whose a directory is.
type Identity struct {
	Version   int             `json:"version"`
	NodeID    int32           `json:"node_id"`
	Directory metadatapb.UUID `json:"directory_id"`
	transport.Cluster
	// CarriedFrom is the generation that wrote the directory's logs, from a move into a later one until that one's
	// controller has been told of them.
	CarriedFrom transport.Cluster `json:"carried_from,omitzero"`
}

// ReadIdentity reads whose a directory is. The error wraps [fs.ErrNotExist] if it is nobody's.
func ReadIdentity(dir string) (Identity, error) {
	if err := CheckNotKafka(dir); err != nil {
		return Identity{}, err
	}
	path := filepath.Join(dir, identityName)
	content, err := readFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Identity{}, fmt.Errorf("%w; give the data directory of a balsa node, or the log directory of a Kafka node", err)
	case errors.Is(err, syscall.ENOTDIR):
		return Identity{}, fmt.Errorf("%s is not a directory", dir)
	case err != nil:
		return Identity{}, fmt.Errorf("%w; run as the user who owns the directory, or check its disk", err)
	}
	// The version first: another's fields may have other types.
	var versioned struct{ Version *int }
	if json.Unmarshal(content, &versioned) == nil && versioned.Version != nil && *versioned.Version != formatVersion {
		return Identity{}, fmt.Errorf("%s has format version %d, and this release reads only version %d; "+
			"run the release that wrote it, or a later one", path, *versioned.Version, formatVersion)
	}
	var identity Identity
	if json.Unmarshal(content, &identity) != nil || identity.Version == 0 || identity.Directory.IsZero() || !identity.Founded() {
		return Identity{}, fmt.Errorf("%s is damaged, so there is no telling whose directory this is; "+
			"if it is this node's, move that file away and start again", path)
	}
	return identity, nil
}

type cleanStop struct {
	Version     int   `json:"version"`
	BrokerEpoch int64 `json:"broker_epoch"`
}

// CleanStop returns the broker epoch at which every log directory was last closed cleanly, or -1.
func (s *Set) CleanStop() int64 {
	epoch := int64(-1)
	for i, dir := range s.logDirs {
		var marker cleanStop
		content, err := readFile(filepath.Join(dir.path, cleanStopName))
		if err != nil || json.Unmarshal(content, &marker) != nil || marker.Version != formatVersion ||
			i > 0 && marker.BrokerEpoch != epoch {
			return -1
		}
		epoch = marker.BrokerEpoch
	}
	return epoch
}

// MarkInUse withdraws the marks of the last clean stop. It must come before any log is written to.
func (s *Set) MarkInUse() error {
	for _, dir := range s.logDirs {
		err := os.Remove(filepath.Join(dir.path, cleanStopName))
		if err == nil {
			err = disk.SyncDir(dir.path)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// MarkCleanStop says that the broker of this epoch has left everything on its disks.
func (s *Set) MarkCleanStop(brokerEpoch int64) error {
	for _, dir := range s.logDirs {
		if err := writeJSON(dir.path, cleanStopName, cleanStop{formatVersion, brokerEpoch}); err != nil {
			return err
		}
	}
	return nil
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxFileBytes))
}

func writeJSON(dir, name string, value any) error {
	return disk.WriteFile(filepath.Join(dir, name), func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	})
}
