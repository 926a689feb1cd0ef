//go:build !faults || !linux

package seam

import (
	"io"
	"os"
	"time"
)

// Now is [time.Now], for a time that is used as a date. Whatever it is compared with as a date must come from here too.
func Now() time.Time { return time.Now() }

// Create comes before the creation of a file or a directory that may exist already.
func Create(string) error { return nil }

// WriteAt is [os.File.WriteAt].
func WriteAt(file *os.File, p []byte, offset int64) (int, error) { return file.WriteAt(p, offset) }

// Appender returns the writer for a file that is only written at its end.
func Appender(file *os.File) io.Writer { return file }

// Sync makes a file or a directory durable, by calling sync.
func Sync(file *os.File, sync func(*os.File) error) error { return sync(file) }

// Commit comes before each change to a database, in the given directory, that writes and syncs by itself.
func Commit(string) error { return nil }

// Usable returns how many bytes can still be used, of a disk that says so many.
func Usable(bytes int64) int64 { return bytes }
