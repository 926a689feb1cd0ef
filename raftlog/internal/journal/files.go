package journal

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/balsa/balsa/raftlog/internal/frame"
)

// Position is raftlog.Position, which this package cannot import.
type Position struct {
	Generation uint32
	Offset     int64
}

func (p Position) compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Generation, other.Generation), cmp.Compare(p.Offset, other.Offset))
}

func (p Position) String() string { return fmt.Sprintf("%d:%d", p.Generation, p.Offset) }

// Entry is a committed batch.
type Entry struct {
	Position Position
	// Previous is the entry before. Offsets have gaps, so only this shows that none is missing.
	Previous Position
	// Batch is an encoded metadatapb.Batch.
	Batch []byte
}

// entryHeadSize is the size of the two positions that begin a segment's frame.
const entryHeadSize = 24

func (e Entry) size() int64 { return int64(frame.Overhead + entryHeadSize + len(e.Batch)) }

func (e Entry) encode() []byte {
	head := make([]byte, 0, entryHeadSize)
	for _, p := range [...]Position{e.Position, e.Previous} {
		head = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(head, p.Generation), uint64(p.Offset))
	}
	return frame.Append(make([]byte, 0, e.size()), head, e.Batch)
}

// readEntry reads the entry that must follow previous, or returns io.EOF.
func readEntry(r io.Reader, previous Position) (Entry, error) {
	payload, err := frame.Read(r)
	if err != nil {
		return Entry{}, err
	}
	if len(payload) < entryHeadSize {
		return Entry{}, fmt.Errorf("%w: an entry is too short", frame.ErrDamaged)
	}
	position := func(b []byte) Position {
		return Position{binary.BigEndian.Uint32(b), int64(binary.BigEndian.Uint64(b[4:]))}
	}
	entry := Entry{Position: position(payload), Previous: position(payload[12:]), Batch: payload[entryHeadSize:]}
	if entry.Previous != previous || entry.Position.compare(previous) <= 0 {
		return Entry{}, fmt.Errorf("%w: the entry at %s does not follow %s", frame.ErrDamaged, entry.Position, previous)
	}
	return entry, nil
}

// file is a snapshot at a position, or a segment of the entries after it.
type file struct {
	start    Position
	snapshot bool
	// end is the position of a segment's last entry; otherwise it is start.
	end      Position
	size     int64
	modified time.Time
}

func (f file) name() string {
	suffix := "log"
	if f.snapshot {
		suffix = "snapshot"
	}
	return fmt.Sprintf("%010d-%020d.%s", f.start.Generation, f.start.Offset, suffix)
}

func (f file) path(dir string) string { return filepath.Join(dir, f.name()) }

// compare puts files in the order in which they are replayed.
func (f file) compare(other file) int {
	switch order := f.start.compare(other.start); {
	case order != 0 || f.snapshot == other.snapshot:
		return order
	case f.snapshot:
		return -1
	}
	return 1
}

// list returns a folder's journal files in order, without opening them.
func list(dir string) ([]file, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var files []file
	for _, entry := range entries {
		var f file
		var suffix string
		_, err := fmt.Sscanf(entry.Name(), "%d-%d.%s", &f.start.Generation, &f.start.Offset, &suffix)
		if f.snapshot = suffix == "snapshot"; err != nil || f.name() != entry.Name() {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return nil, err
		}
		f.end, f.size, f.modified = f.start, info.Size(), info.ModTime()
		files = append(files, f)
	}
	slices.SortFunc(files, file.compare)
	return files, nil
}
