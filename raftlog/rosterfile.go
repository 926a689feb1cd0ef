package raftlog

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/balsa/balsa/internal/disk"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

const (
	rosterName     = "quorum.json"
	rosterVersion  = 1
	maxRosterBytes = 1 << 20
)

// rosterFile is the stored form. Its members count only while the configured list stays as it was:
// whoever edits that has the last word, and a copy of a directory must not seek out the original's cluster.
type rosterFile struct {
	Version    int            `json:"version"`
	Configured string         `json:"configured"`
	Members    []rosterMember `json:"members"`
}

type rosterMember struct {
	NodeID  int32  `json:"node_id"`
	Address string `json:"address"`
}

func (r *roster) path() string { return filepath.Join(r.config.Dir, rosterName) }

// load recalls the members. They are only places to ask, so a damaged file is passed over.
func (r *roster) load() error {
	file, err := os.Open(r.path())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	var stored rosterFile
	err = json.NewDecoder(io.LimitReader(file, maxRosterBytes)).Decode(&stored)
	switch {
	case stored.Version > rosterVersion:
		return fmt.Errorf("%s has format version %d, and this release reads only version %d; "+
			"run the release that wrote it, or a later one", r.path(), stored.Version, rosterVersion)
	case err != nil:
		r.config.Logger.Warn("the remembered controllers cannot be read; asking only the configured ones", "file", r.path(), "error", err)
	case stored.Configured == quorumText(r.configured()):
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, member := range stored.Members {
			r.members = append(r.members, &nodepb.Member{NodeId: member.NodeID, Address: member.Address})
		}
	}
	return nil
}

// save writes the file, or removes it if the configured list says it all.
func (r *roster) save(members []*nodepb.Member) error {
	stored := rosterFile{Version: rosterVersion, Configured: quorumText(r.configured())}
	if stored.Configured == quorumText(members) {
		if err := os.Remove(r.path()); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	for _, member := range members {
		stored.Members = append(stored.Members, rosterMember{member.NodeId, member.Address})
	}
	return disk.WriteFile(r.path(), func(w io.Writer) error { return json.NewEncoder(w).Encode(stored) })
}
