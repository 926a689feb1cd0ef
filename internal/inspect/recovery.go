package inspect

import (
	"context"
	"fmt"
	"os"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/raftlog"
)

// This file has what the debugger knows of backups and of recoveries.

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// FromBackup reads the image in a backup.
func FromBackup(path string) (View, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() { // reading a pipe might never end
		return View{}, fmt.Errorf("%s is not a file", path)
	}
	l := loader.New(loader.Config{})
	origin, err := raftlog.ReplayBackup(path, l)
	if err != nil {
		return View{}, err
	}
	return View{NodeID: origin.NodeID, History: origin.History, Image: l.Image()}, nil
}

// backupJournal is a history of one snapshot.
func backupJournal(path string) (*Journal, error) {
	view, err := FromBackup(path)
	if err != nil {
		return nil, err
	}
	return &Journal{NodeID: view.NodeID, read: func(_ context.Context, _ Point, feed raftlog.Feed, _ func(error)) error {
		return feed.Restore(view.Image.Snapshot())
	}}, nil
}

func recoveryFields(img *image.MetadataImage) []field {
	r, recovered := img.Cluster().Recovery()
	if !recovered {
		return nil
	}
	return []field{
		{"generation", img.Provenance().Position.Generation},
		{"awaited", r.Awaited.Slice()},
		{"rejoined", r.Rejoined.Slice()},
		{"given_up", r.GivenUp.Slice()},
		{"later", r.Later.Slice()},
		{"allow_older", r.AllowOlder},
		{"from", r.From.String()},
		{"latest", r.Latest.String()},
		{"id", r.ID.String()},
		{"offset", r.Offset},
		{"source", r.Source},
		{"leader_epoch", r.LeaderEpoch},
		{"broker_epoch", r.BrokerEpoch},
		{"producer_id", r.ProducerID},
	}
}

// recovers reports whether a step is the snapshot that a generation begins with, or one that leads into it from an
// earlier one.
func (s step) recovers() bool {
	r, recovered := s.after.Cluster().Recovery()
	at, before := s.after.Provenance().Position, s.before().Provenance().Position
	return recovered && s.operation == nil && (at.Offset == r.Offset || !s.first() && before.Generation < at.Generation)
}

// recoveryCause is the cause of a step that recovers.
func (s step) recoveryCause() string {
	r, _ := s.after.Cluster().Recovery()
	at := s.after.Provenance().Position
	cause := fmt.Sprintf("the cluster was recovered as generation %d from %s, which had reached %s", at.Generation, r.Source, r.From)
	if at.Offset != r.Offset {
		cause += fmt.Sprintf("; the node caught up by snapshot, and lacks what happened since offset %d", r.Offset)
	}
	return cause
}
