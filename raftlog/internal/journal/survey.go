package journal

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/balsa/balsa/internal/disk"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog/internal/frame"
)

const readBufferBytes = 64 << 10

// Survey is what a look at a journal's files found. Looking changes nothing and takes no lock.
type Survey struct {
	// Damage, if not nil, says where the sound part of the journal ends before its files do.
	Damage error

	dir     string
	history metadatapb.UUID
	sound   []file // the last may be sound only up to its size
	suspect []file // the damaged file and all after it
}

// Inspect checks every checksum of the journal in dir, which need not exist. A zero history accepts
// any. Damage is no error, but another format version or another cluster's file is.
func Inspect(dir string, history metadatapb.UUID) (*Survey, error) {
	files, err := list(dir)
	if err != nil {
		return nil, err
	}
	s := &Survey{dir: dir, history: history}
	for i, f := range files {
		checked, err := s.check(f)
		if checked.size > 0 {
			s.sound = append(s.sound, checked)
		}
		if err == nil || errors.Is(err, frame.ErrTorn) && i == len(files)-1 && checked.size > 0 {
			continue // the torn end of the last segment is an append that was cut short
		}
		if err = fmt.Errorf("%s: %w", f.path(dir), err); !errors.Is(err, frame.ErrDamaged) {
			return nil, err
		}
		s.Damage, s.suspect = err, files[i:]
		break
	}
	// Damage in one file must not get those of another release or cluster set aside.
	for _, f := range s.suspect {
		kind := frame.Segment
		if f.snapshot {
			kind = frame.Snapshot
		}
		err := s.read(f, func(r io.Reader) error { return frame.ReadHeader(r, kind, history) })
		if err != nil && !errors.Is(err, frame.ErrDamaged) {
			return nil, fmt.Errorf("%s: %w", f.path(dir), err)
		}
	}
	return s, nil
}

// End returns the position up to which the journal is sound.
func (s *Survey) End() Position { return endOf(s.sound) }

func endOf(files []file) Position {
	if len(files) == 0 {
		return Position{}
	}
	return files[len(files)-1].end
}

// check returns the file with the size and the end of its sound part.
func (s *Survey) check(f file) (file, error) {
	if f.snapshot {
		err := s.read(f, func(r io.Reader) error {
			header, err := frame.CheckSnapshot(r, s.history)
			at := Position{header.GetPosition().GetGeneration(), header.GetPosition().GetOffset()}
			if err == nil && (at != f.start || at.compare(s.End()) < 0) {
				err = fmt.Errorf("%w: it holds position %s", frame.ErrDamaged, at)
			}
			return err
		})
		if err != nil {
			return file{}, err
		}
		return f, nil
	}

	sound := file{start: f.start, end: f.start, modified: f.modified}
	err := s.read(f, func(r io.Reader) error {
		if err := frame.ReadHeader(r, frame.Segment, s.history); err != nil {
			return err
		}
		if f.start != s.End() {
			return fmt.Errorf("%w: the files before it end at %s", frame.ErrDamaged, s.End())
		}
		sound.size = frame.HeaderSize
		return readEntries(r, f.start, func(entry Entry) error {
			sound.end, sound.size = entry.Position, sound.size+entry.size()
			return nil
		})
	})
	return sound, err
}

// read gives use the first f.size bytes of a file.
func (s *Survey) read(f file, use func(io.Reader) error) error {
	handle, err := os.Open(f.path(s.dir))
	if err != nil {
		return err
	}
	defer handle.Close()
	return use(bufio.NewReaderSize(io.LimitReader(handle, f.size), readBufferBytes))
}

func readEntries(r io.Reader, previous Position, each func(Entry) error) error {
	for {
		entry, err := readEntry(r, previous)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := each(entry); err != nil {
			return err
		}
		previous = entry.Position
	}
}

// Replay reads the sound part: its newest snapshot, if it has one, and each entry after that.
func (s *Survey) Replay(snapshot func(io.Reader) error, each func(Entry) error) error {
	return s.replay(s.sound[max(newestSnapshot(s.sound), 0):], snapshot, each)
}

// ReplayFrom is Replay from the newest snapshot that is early enough, or else from the oldest file. A
// later snapshot is read only where the entries before it are missing.
func (s *Survey) ReplayFrom(
	earlyEnough func(*metadatapb.SnapshotHeader) bool, snapshot func(io.Reader) error, each func(Entry) error,
) error {
	first := 0
	for i, f := range s.sound {
		if !f.snapshot {
			continue
		}
		err := s.read(f, func(r io.Reader) error {
			header, _, err := frame.ReadSnapshot(r, s.history)
			if err == nil && earlyEnough(header) {
				first = i
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", f.path(s.dir), err)
		}
	}
	return s.replay(s.sound[first:], snapshot, each)
}

func (s *Survey) replay(files []file, snapshot func(io.Reader) error, each func(Entry) error) error {
	for i, f := range files {
		use := snapshot
		switch {
		case !f.snapshot:
			use = func(r io.Reader) error {
				if err := frame.ReadHeader(r, frame.Segment, s.history); err != nil {
					return err
				}
				return readEntries(r, f.start, each)
			}
		case i > 0 && files[i-1].end == f.start:
			continue
		}
		if err := s.read(f, use); err != nil {
			return fmt.Errorf("%s: %w", f.path(s.dir), err)
		}
	}
	return nil
}

// newestSnapshot returns an index into files, or -1.
func newestSnapshot(files []file) int {
	for i, f := range slices.Backward(files) {
		if f.snapshot {
			return i
		}
	}
	return -1
}

// SetAside moves everything from the damage on into a new folder, whose path it returns. A segment
// that is sound in part is copied there, and left for Open to cut.
func (s *Survey) SetAside() (string, error) {
	aside, err := disk.MakeAsideDir(filepath.Dir(s.dir))
	if err != nil {
		return "", err
	}
	// Newest first, so that after a crash the same damage is found again.
	for _, f := range slices.Backward(s.suspect) {
		if len(s.sound) > 0 && s.sound[len(s.sound)-1].compare(f) == 0 {
			err = disk.WriteFile(f.path(aside), func(w io.Writer) error {
				return s.read(f, func(r io.Reader) error {
					_, err := io.Copy(w, r)
					return err
				})
			})
		} else {
			err = os.Rename(f.path(s.dir), f.path(aside))
		}
		if err != nil {
			return "", err
		}
	}
	s.Damage, s.suspect = nil, nil
	return aside, errors.Join(disk.SyncDir(aside), disk.SyncDir(s.dir))
}
