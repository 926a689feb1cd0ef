package kraft

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
)

const (
	// maxFiles bounds the segments and snapshots that are held open.
	maxFiles          = 10_000
	maxSmallFileBytes = 64 << 10
	listingAttempts   = 10
)

// A file that Kafka is still writing as a snapshot, or is about to delete, has a further suffix.
var (
	segmentName  = regexp.MustCompile(`^(\d{20})\.log$`)
	snapshotName = regexp.MustCompile(`^(\d{20})-(\d{10})\.checkpoint$`)
)

// file is a segment or a snapshot, as long as it was when it was opened.
type file struct {
	*os.File
	size int64
	// offset is a segment's first, or the first that a snapshot does not cover.
	offset int64
	// epoch is that of the last batch that a snapshot covers.
	epoch int64
}

// files holds a folder's files open, in the order of their offsets. They can thus be read to the end even if a
// running Kafka deletes them meanwhile.
type files struct {
	segments, snapshots []file
}

func openFiles(dir string) (all *files, err error) {
	for range listingAttempts {
		all = &files{}
		if err = all.open(dir); err == nil {
			return all, nil
		}
		if all.Close(); !errors.Is(err, fs.ErrNotExist) { // else one may have gone since the listing
			break
		}
	}
	return nil, err
}

func (f *files) open(dir string) error {
	entries, err := os.ReadDir(dir) // by name, which is by offset
	if err != nil {
		return err
	}
	for _, entry := range entries {
		list, parts := &f.segments, segmentName.FindStringSubmatch(entry.Name())
		if parts == nil {
			list, parts = &f.snapshots, snapshotName.FindStringSubmatch(entry.Name())
		}
		if parts == nil {
			continue
		}
		opened, path := file{}, filepath.Join(dir, entry.Name())
		if opened.offset, err = strconv.ParseInt(parts[1], 10, 64); err != nil {
			return fmt.Errorf("%s is named for an offset that cannot be", path)
		}
		if list == &f.snapshots {
			if opened.offset == 0 { // what formatting proposed, which counts once a controller has written it to the log
				continue
			}
			opened.epoch, _ = strconv.ParseInt(parts[2], 10, 64) // ten digits fit
		}
		if len(f.segments)+len(f.snapshots) == maxFiles {
			return fmt.Errorf("%s has over %d segments and snapshots; copy the newest to another folder, and give that", dir, maxFiles)
		}
		if opened.File, opened.size, err = openRegular(path); err != nil {
			return err
		}
		*list = append(*list, opened)
	}
	return nil
}

// Close closes them all. They were only read.
func (f *files) Close() {
	for _, opened := range slices.Concat(f.segments, f.snapshots) {
		_ = opened.Close()
	}
}

// openRegular opens a file, and returns its size. It refuses the likes of a pipe, whose opening may never end.
func openRegular(path string) (*os.File, int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%s is not a regular file", path)
	}
	opened, err := os.Open(path)
	return opened, info.Size(), err
}

func readSmallFile(path string) ([]byte, error) {
	opened, _, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	return io.ReadAll(io.LimitReader(opened, maxSmallFileBytes))
}

// votedLeader returns the leader of an epoch, if that is the one in which the node last heard of a leader.
func votedLeader(dir string, epoch int64) (id int32, known bool) {
	state := struct {
		LeaderID    int32
		LeaderEpoch int64
	}{LeaderID: -1}
	content, err := readSmallFile(filepath.Join(dir, "quorum-state"))
	if err != nil || json.Unmarshal(content, &state) != nil { // a copy of the folder may well lack it
		return 0, false
	}
	return state.LeaderID, state.LeaderEpoch == epoch && state.LeaderID >= 0
}
