package config

import (
	"path/filepath"
	"slices"
)

// givenDirs returns the data directories as they were written, and the key that has them.
func (s *settings) givenDirs() (key string, dirs []string) {
	for _, key := range []string{keyLogDirs, keyLogDir} {
		if dirs := s.list(key); len(dirs) > 0 {
			return key, dirs
		}
	}
	return keyLogDir, []string{defaultLogDir}
}

func (s *settings) readDirs(n *Node) error {
	key, given := s.givenDirs()
	if key == keyLogDirs {
		s.overrule(keyLogDir, keyLogDirs+" is set")
	}
	var dirs []string
	for _, dir := range given {
		dir, err := s.absolute(key, dir)
		if err != nil {
			return err
		}
		if slices.Contains(dirs, dir) {
			return s.errorf(key, "it names %s twice: want each directory once", dir)
		}
		dirs = append(dirs, dir)
	}
	if n.Broker {
		n.LogDirs = dirs
	}

	n.MetadataDir = dirs[0]
	var err error
	if dir := s.text(keyMetadataDir); dir != "" {
		n.MetadataDir, err = s.absolute(keyMetadataDir, dir)
	}
	return err
}

func (s *settings) absolute(key, dir string) (string, error) {
	// Kafka would make a directory with the quotation mark in its name, and leave the data behind.
	if dir[0] == '"' || dir[0] == '\'' {
		return "", s.errorf(key, "%.200q is not allowed: want a path without quotation marks", dir)
	}
	abs, err := filepath.Abs(dir)
	if err != nil {
		return "", s.errorf(key, "%w", err)
	}
	return abs, nil
}
