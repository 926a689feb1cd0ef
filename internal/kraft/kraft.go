// Package kraft reads the metadata log that Apache Kafka 3.9 to 4.4 keeps in a folder named
// __cluster_metadata-0, and feeds it to a [raftlog.Feed] as balsa's records, at Kafka's own offsets and times.
//
// It takes no lock and writes nothing, so Kafka may be running. Nothing on disk says how much of the log is
// committed, so its last batches may be ones that the quorum goes on to drop.
//
// A batch that is fed is one of Kafka's batches, or one whole metadata transaction, and stands at the offset of
// its last record. It has one operation, whose cause has no kind: its summary only says what the batch holds.
// Kafka states no fingerprints. Those that are fed come from this package's own replay, so that a loader
// accepts them; they prove nothing, and are alike only within one process. No secret leaves the package.
package kraft

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

const (
	folderName = "__cluster_metadata-0"
	// generation is that of every position. No balsa cluster reaches it, and Kafka's offset 0 is not taken
	// for the empty position.
	generation = math.MaxUint32
	// NoNode is the node id of a folder that has no meta.properties beside it.
	NoNode int32 = -1
)

// ErrNotKafka is the error of [Open] for a directory that shows no sign of being Kafka's.
var ErrNotKafka = errors.New("the directory is not Kafka's")

// Made reports whether an image was read from Kafka's folder. Such an image holds two things that Kafka does
// not, and that replay needs: the feature [image.MetadataVersion], and a last broker epoch.
func Made(img *image.MetadataImage) bool { return img.Provenance().Position.Generation == generation }

// Folder is one node's copy of Kafka's metadata log. Each replay reads it afresh.
type Folder struct {
	// NodeID may be [NoNode].
	NodeID    int32
	clusterID string
	path      string
}

// Open finds the metadata log in a directory, which is either that folder or the log directory that holds it.
func Open(dir string) (*Folder, error) {
	exists := func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil
	}
	resolved, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	f := &Folder{NodeID: NoNode, path: dir}
	switch {
	case exists(folderName):
		f.path, resolved = filepath.Join(dir, folderName), filepath.Join(resolved, folderName)
	case exists("balsa.json"): // a controller that waits to be added has a meta.properties too
		return nil, ErrNotKafka
	case exists("meta.properties"):
		return nil, fmt.Errorf("%s holds Apache Kafka's own data, but no %s; give the node's metadata.log.dir, "+
			"or the first of its log.dirs", dir, folderName)
	case !exists(".") || filepath.Base(resolved) != folderName && !exists("quorum-state") && !hasSnapshot(dir):
		return nil, ErrNotKafka // a topic's partition has segments too, so those are no sign
	}
	return f, f.readIdentity(filepath.Join(filepath.Dir(resolved), "meta.properties"))
}

func hasSnapshot(dir string) bool {
	entries, _ := os.ReadDir(dir) // whoever is asked next explains a directory that cannot be read
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return snapshotName.MatchString(e.Name()) })
}

var identityLine = regexp.MustCompile(`(?m)^(node\.id|cluster\.id)[ \t]*=[ \t]*(\S+)`)

func (f *Folder) readIdentity(path string) error {
	content, err := readSmallFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for _, match := range identityLine.FindAllStringSubmatch(string(content), -1) {
		if match[1] == "cluster.id" {
			f.clusterID = match[2]
			continue
		}
		id, err := strconv.ParseInt(match[2], 10, 32)
		if err != nil {
			return fmt.Errorf("%s has %q for a node id", path, match[2])
		}
		f.NodeID = int32(id)
	}
	return nil
}

// Replay feeds the newest snapshot that is early enough and every batch after it, or else all from the oldest
// point that is kept. Where the log has a gap or is damaged, it goes on from the next snapshot.
//
// Whatever was not applied is passed to report, as a [Notice] if a healthy node may leave such a thing. If the
// log is damaged and no snapshot follows, all before the damage is fed, and the error wraps [raftlog.ErrDamaged].
func (f *Folder) Replay(earlyEnough func(*metadatapb.SnapshotHeader) bool, feed raftlog.Feed, report func(error)) error {
	files, err := openFiles(f.path)
	if err != nil {
		return err
	}
	defer files.Close()
	r := &replay{folder: f, files: files, feed: feed, report: report, unsound: map[string]bool{}}
	defer r.tellCounts()
	return r.run(earlyEnough)
}

// CheckSnapshots reports each snapshot that is not whole. A replay reads only those that it needs.
func (f *Folder) CheckSnapshots(report func(error)) error {
	files, err := openFiles(f.path)
	if err != nil {
		return err
	}
	defer files.Close()
	for _, s := range files.snapshots {
		if _, err := readSnapshot(s, func(record) {}); err != nil {
			report(unusable(err))
		}
	}
	return nil
}
