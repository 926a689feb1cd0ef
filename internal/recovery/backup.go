// Package recovery gets a cluster back after its quorum is lost. It writes backups of the metadata, compares what
// has survived, and founds the next generation from the best of it. It also carries a node's directories into that
// generation. What the brokers then tell the new controller is that one's business.
package recovery

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/raftlog"
)

// Backup writes a view to a file, and reads that back. It refuses a view that is not whole, and replaces nothing but
// an earlier backup of the same cluster.
func Backup(path string, view inspect.View) error {
	at := view.Image.Provenance().Position
	switch _, lacking := withSecrets(view, nil); {
	case view.History.IsZero():
		return errors.New("that is not a balsa node, so it cannot be backed up")
	case view.Warning != nil:
		return fmt.Errorf("the metadata of node %d is not sound, so back up another node: %w", view.NodeID, view.Warning)
	case len(lacking) > 0:
		return fmt.Errorf("the metadata holds secrets (%s), which never leave a running node; "+
			"give --dir with the directory of any node, which may be running", strings.Join(lacking, ", "))
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a directory; give the name of the file to write, and a node's directory with --dir", path)
	}
	switch old, err := inspect.FromBackup(path); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return fmt.Errorf("%w; it was left as it is, so remove it or give another name", err)
	case old.History != view.History:
		return fmt.Errorf("%s is a backup of another cluster; remove it, or give another name", path)
	case at.Before(old.Image.Provenance().Position):
		return fmt.Errorf("%s is a backup at %s, and node %d has only reached %s; back up another node, or give another name",
			path, old.Image.Provenance().Position, view.NodeID, at)
	}
	if err := raftlog.WriteBackup(path, raftlog.Origin{History: view.History, NodeID: view.NodeID}, view.Image.Snapshot()); err != nil {
		return fmt.Errorf("writing the backup: %w", err)
	}
	_, err := raftlog.ReplayBackup(path, loader.New(loader.Config{}))
	return err
}
