package journal

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/balsa/balsa/raftlog/internal/frame"
)

// ErrNotKept says that the journal goes on past a position, but has not the entry after it.
var ErrNotKept = errors.New("the journal does not hold the entries after that position")

// Cursor reads an open journal from a position on, while it grows. It serves one goroutine.
type Cursor struct {
	journal *Journal
	at      Position // the last entry delivered

	handle *os.File // nil between segments
	reader *bufio.Reader
	start  Position // of the open segment
	read   Position // the last entry read from it, which is before at while seeking
	offset int64
}

// Cursor returns a cursor over the entries after a position. Close it.
func (j *Journal) Cursor(after Position) *Cursor { return &Cursor{journal: j, at: after} }

// segmentAfter finds the segment with the entry after a position, and says how many bytes of
// segments there are from its start on. There is none if the journal ends no later.
func (j *Journal) segmentAfter(at Position) (segment *file, backlog int64, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.last().end.compare(at) <= 0 {
		return nil, 0, nil
	}
	i := slices.IndexFunc(j.files, func(f file) bool { return f.start.compare(at) <= 0 && at.compare(f.end) < 0 })
	if i < 0 {
		return nil, 0, ErrNotKept
	}
	for _, f := range j.files[i:] {
		if !f.snapshot {
			backlog += f.size
		}
	}
	return new(j.files[i]), backlog, nil
}

// Backlog says roughly how many bytes lie between the cursor and the end.
func (c *Cursor) Backlog() int64 {
	_, backlog, _ := c.journal.segmentAfter(c.at)
	return backlog
}

// Next returns the next entries: at least one, and no more once they exceed maxBytes. At the end of
// the journal it returns none.
func (c *Cursor) Next(maxBytes int64) ([]Entry, error) {
	segment, _, err := c.journal.segmentAfter(c.at)
	if segment == nil {
		return nil, err
	}
	if c.handle == nil || c.start != segment.start {
		c.Close()
		if c.handle, err = os.Open(segment.path(c.journal.dir)); errors.Is(err, os.ErrNotExist) {
			return nil, ErrNotKept // pruned just now
		} else if err != nil {
			return nil, err
		}
		c.start, c.read, c.offset = segment.start, segment.start, frame.HeaderSize
	}
	if c.reader == nil {
		c.reader = bufio.NewReaderSize(nil, readBufferBytes)
	}
	c.reader.Reset(io.NewSectionReader(c.handle, c.offset, segment.size-c.offset))

	var entries []Entry
	for maxBytes > 0 && c.read != segment.end {
		entry, err := readEntry(c.reader, c.read)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", segment.path(c.journal.dir), err)
		}
		c.read, c.offset = entry.Position, c.offset+entry.size()
		if entry.Position.compare(c.at) <= 0 {
			continue
		}
		if entry.Previous != c.at {
			return nil, ErrNotKept // the position is none of this log's
		}
		entries, c.at, maxBytes = append(entries, entry), entry.Position, maxBytes-entry.size()
	}
	return entries, nil
}

// Close frees the cursor's file.
func (c *Cursor) Close() {
	if c.handle != nil {
		_ = c.handle.Close()
		c.handle = nil
	}
}
