package connector

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/balsa/balsa/function"
	"github.com/balsa/balsa/internal/notify"
)

const (
	// maxLineBytes is where a line is cut, and how much is read at a time. All pieces but the last have continuedHeader.
	maxLineBytes    = 512 << 10
	continuedHeader = "balsa.continued"
	// tailBytes before an offset tell a file from another, whatever it is called by then and on whichever host it is mounted.
	tailBytes = 256
	filePoll  = 100 * time.Millisecond
	// A position is its version, the offset, and the hash of the tail.
	filePositionVersion = 1
	filePositionBytes   = 17
)

// filePosition is where the next line begins.
type filePosition struct {
	offset int64
	hash   uint64
}

var fileStart = filePosition{0, xxhash.Sum64(nil)}

func (p filePosition) bytes() []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte{filePositionVersion}, uint64(p.offset)), p.hash)
}

// readAt returns the tail, and up to so many bytes after it. It reports whether the tail is the position's.
func (p filePosition) readAt(file *os.File, room []byte) (data []byte, tail int, matches bool, _ error) {
	tail = int(min(p.offset, tailBytes))
	size, err := file.ReadAt(room[tailBytes-tail:], p.offset-int64(tail))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, 0, false, err
	}
	data = room[tailBytes-tail:][:size]
	return data, tail, size >= tail && xxhash.Sum64(data[:tail]) == p.hash, nil
}

// fileSource makes a record of each line, and follows the file when it is renamed or copied and truncated.
type fileSource struct {
	builtIn
	place place
	// cursor is the path as it was given, which stays when the operator allows other folders.
	cursor string
	logger *slog.Logger
	root   *os.Root
	// file is nil while it is yet to be found.
	file *os.File
	at   filePosition
	room []byte
}

func (s *fileSource) Configure(setup function.Setup) error {
	o := s.options(setup)
	s.cursor = filepath.Clean(setup.Options["path"])
	if s.place, s.logger = o.place("path"), setup.Logger; setup.Instances > 1 {
		o.note(errors.New("one file is read by one instance, so parallelism must be 1"))
	}
	return o.done()
}

func (s *fileSource) Open(_ context.Context, positions map[string][]byte) (err error) {
	s.at, s.room = fileStart, make([]byte, tailBytes+maxLineBytes)
	if stored := positions[s.cursor]; len(stored) == filePositionBytes && stored[0] == filePositionVersion {
		s.at = filePosition{int64(binary.BigEndian.Uint64(stored[1:])), binary.BigEndian.Uint64(stored[9:])}
	} else if stored != nil {
		return errors.New("the stored position is in no format that this release knows")
	}
	if s.root, err = s.place.open(); err != nil {
		return err
	}
	if err = s.find(); err == nil && s.file == nil {
		s.logger.Info("waiting for the file to be created", "path", s.place)
	}
	return err
}

func (s *fileSource) Close() error {
	if s.use(nil); s.root != nil {
		return s.root.Close()
	}
	return nil
}

func (s *fileSource) use(file *os.File) {
	_ = s.file.Close() // which was only read, and may be nil
	s.file = file
}

// find opens whichever file has the position.
func (s *fileSource) find() error {
	names := []string{s.place.name}
	if s.at != fileStart {
		rotated, err := s.rotated()
		if err != nil {
			return err
		}
		for _, info := range slices.Backward(rotated) {
			names = append(names, s.nameOf(info))
		}
	}
	for _, name := range names {
		file, err := openPlain(s.root, name, os.O_RDONLY)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		s.use(file)
		if _, _, matches, err := s.at.readAt(file, s.room[:tailBytes]); matches || err != nil {
			return err
		}
	}
	if s.use(nil); s.at == fileStart {
		return nil
	}
	s.logger.Warn("the file that was being read is gone, with any lines that were left; going on with the start of the present one", "path", s.place)
	s.at = fileStart
	return s.find()
}

func (s *fileSource) Read(ctx context.Context) ([]function.Entry, error) {
	for {
		if entries, err := s.poll(); len(entries) > 0 || err != nil {
			return entries, err
		}
		if err := notify.Sleep(ctx, filePoll, nil); err != nil {
			return nil, err
		}
	}
}

func (s *fileSource) poll() ([]function.Entry, error) {
	if s.file == nil {
		return nil, s.find()
	}
	if entries, err := s.lines(false); len(entries) > 0 || err != nil || s.file == nil {
		return entries, err
	}
	next, err := s.successor()
	if next == nil {
		return nil, err
	}
	if entries, err := s.lines(true); len(entries) > 0 || err != nil || s.file == nil {
		return entries, errors.Join(err, next.Close())
	}
	s.use(next)
	s.at = fileStart
	return s.lines(false)
}

// lines reads those that are whole, and at the file's last end also what has no line break. It lets go of a file that has been truncated.
func (s *fileSource) lines(last bool) (entries []function.Entry, _ error) {
	data, begin, matches, err := s.at.readAt(s.file, s.room)
	if err != nil {
		return nil, err
	} else if !matches {
		s.use(nil)
		return nil, nil
	}
	for data = bytes.Clone(data); begin < len(data) && len(entries) < 10_000; {
		line, _, whole := bytes.Cut(data[begin:], []byte("\n"))
		entry, size := function.Entry{Record: function.Record{Offset: s.at.offset, Value: line}, Cursor: s.cursor}, len(line)
		switch {
		case whole:
			entry.Value, size = bytes.TrimSuffix(line, []byte("\r")), size+1
		case size == maxLineBytes:
			entry.Value = bytes.TrimSuffix(line, []byte("\r")) // which may be half of the line's end, and so waits for the next piece
			size = len(entry.Value)
			entry.Headers = []function.Header{{Key: continuedHeader, Value: []byte("true")}}
		case !last || len(entries) > 0:
			return entries, nil
		}
		begin += size
		s.at = filePosition{s.at.offset + int64(size), xxhash.Sum64(data[max(begin-tailBytes, 0):begin])}
		entry.Position = s.at.bytes()
		entries = append(entries, entry)
	}
	return entries, nil
}
