package connector

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	rotatedEnding = regexp.MustCompile(`^[._-][0-9._-]*$`)
	// countedEnding is that of log.1, which is newer than log.2. Any other is taken for a date.
	countedEnding = regexp.MustCompile(`^\.[0-9]{1,4}$`)
)

// rotated returns the files that the path has been rotated to, such as log.1 or log-20260101, oldest first.
// Their names decide where the file system's clock is too coarse to.
func (s *fileSource) rotated() (infos []fs.FileInfo, _ error) {
	base := filepath.Base(s.place.name)
	entries, err := fs.ReadDir(s.root.FS(), filepath.Dir(s.place.name))
	for _, entry := range entries {
		if ending, named := strings.CutPrefix(entry.Name(), base); named && rotatedEnding.MatchString(ending) {
			if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
				infos = append(infos, info)
			}
		}
	}
	slices.SortFunc(infos, func(a, b fs.FileInfo) int {
		x, y := a.Name()[len(base):], b.Name()[len(base):]
		if countedEnding.MatchString(x) && countedEnding.MatchString(y) {
			x, y = y, x
		}
		return cmp.Or(a.ModTime().Compare(b.ModTime()), cmp.Compare(len(x), len(y)), cmp.Compare(x, y))
	})
	return infos, err
}

func (s *fileSource) nameOf(info fs.FileInfo) string {
	return filepath.Join(filepath.Dir(s.place.name), info.Name())
}

// following returns the file that was written after the one in hand, once that has begun. Until then a writer may still have the old one open.
func (s *fileSource) following() (fs.FileInfo, error) {
	own, err := s.file.Stat()
	if err != nil {
		return nil, err
	}
	present, err := s.root.Stat(s.place.name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	} else if os.SameFile(own, present) {
		return nil, nil
	}
	later, err := s.rotated()
	if err != nil {
		return nil, err
	}
	later = later[1+slices.IndexFunc(later, func(info fs.FileInfo) bool { return os.SameFile(info, own) }):]
	later = slices.DeleteFunc(later, func(info fs.FileInfo) bool { return info.ModTime().Before(own.ModTime()) })
	for _, info := range append(later, present) {
		if info != nil && info.Size() > 0 {
			return info, nil
		}
	}
	return nil, nil
}

// successor opens the following file. It gives nil if there is none, or if names are changing just now, which could make it skip one.
func (s *fileSource) successor() (*os.File, error) {
	next, err := s.following()
	if next == nil {
		return nil, err
	}
	file, err := openPlain(s.root, s.nameOf(next), os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	opened, err := file.Stat()
	if err == nil {
		next, err = s.following()
	}
	if err != nil || !os.SameFile(opened, next) {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
