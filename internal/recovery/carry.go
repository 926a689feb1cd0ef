package recovery

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/datadir"
	"github.com/balsa/balsa/internal/disk"
	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/raftlog"
)

// CarryOver marks a node's directories as being of a later generation, so that it refuses the earlier from now on.
// First it keeps the node's last image, which the journal may drop before the broker has reported it.
func CarryOver(dirs *datadir.Set, metadataDir string, to transport.Cluster) error {
	// A node that has not rejoined the generation that it is leaving has the image that goes with its logs already.
	if !dirs.MetadataCarried() {
		if err := keepImage(metadataDir); err != nil {
			return fmt.Errorf("keeping the last image of generation %d: %w", dirs.Cluster().Generation, err)
		}
	}
	return dirs.Format(to)
}

func keepImage(dir string) error {
	path := datadir.PreviousImage(dir)
	view, err := inspect.FromDir(dir)
	if err == nil && !errors.Is(view.Warning, raftlog.ErrDiverged) && !closed(view.Image) {
		return raftlog.WriteBackup(path, raftlog.Origin{History: view.History, NodeID: view.NodeID}, view.Image.Snapshot())
	}
	// The logs then speak for themselves.
	if err := os.Remove(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return disk.SyncDir(datadir.MetadataFolder(dir))
}

// Previous returns the image that [CarryOver] has kept. If there is none, or there is an error, it is the empty one.
func Previous(metadataDir string) (*image.MetadataImage, error) {
	view, err := inspect.FromBackup(datadir.PreviousImage(metadataDir))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return image.Empty(), nil
	case err != nil:
		return image.Empty(), err
	}
	return view.Image, nil
}

// closed reports whether an image is of a generation that has yet to open, in which nothing has happened to any log.
func closed(img *image.MetadataImage) bool {
	recovery, _ := img.Cluster().Recovery()
	return recovery.Closed()
}
