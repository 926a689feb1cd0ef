package storage

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/disk"
	"github.com/balsa/balsa/internal/vfs"
)

// Checkpoints, manifests and lists of producers are sealed files: a kind (8 bytes), the format's version (4), a
// body, and a CRC-32C of all that. The body is values of fixed size, and lists of them behind a count (4).
const (
	formatVersion  = 1
	sealBytes      = 4
	maxSealedBytes = 256 << 20
)

var (
	be = binary.BigEndian

	errUnsound = errors.New("the file is damaged")
	errFormat  = errors.New("the file has a format that this release does not know; run the release that wrote it, or a later one")
)

func beginSealed(kind string) []byte { return be.AppendUint32([]byte(kind), formatVersion) }

func seal(b []byte) []byte { return be.AppendUint32(b, batch.Checksum(0, b)) }

func appendValue(b []byte, value any) []byte {
	b, err := binary.Append(b, be, value)
	if err != nil {
		panic(err) // a type without a fixed size
	}
	return b
}

func appendList[T any](b []byte, values []T) []byte {
	return appendValue(be.AppendUint32(b, uint32(len(values))), values)
}

// body is what is left to read of a sealed file. After an error it yields nothing.
type body struct {
	rest []byte
	err  error
}

func (b *body) value(into any) {
	if b.err != nil {
		return
	}
	n, err := binary.Decode(b.rest, be, into)
	if b.rest = b.rest[n:]; err != nil {
		b.err = errUnsound
	}
}

func readList[T any](b *body) []T {
	var count uint32
	if b.value(&count); int64(count)*int64(binary.Size(new(T))) > int64(len(b.rest)) {
		count, b.err = 0, errUnsound
	}
	values := make([]T, count)
	b.value(values)
	return values
}

func readSealed(fs vfs.FS, path, kind string) (*body, error) {
	file, err := fs.Open(path, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(io.NewSectionReader(file, 0, math.MaxInt64), maxSealedBytes))
	if err != nil {
		return nil, err
	}
	begin, end := len(beginSealed(kind)), len(content)-sealBytes
	if end < begin || be.Uint32(content[end:]) != batch.Checksum(0, content[:end]) || !bytes.HasPrefix(content, []byte(kind)) {
		return nil, fmt.Errorf("%s: %w", path, errUnsound)
	}
	if version := be.Uint32(content[len(kind):]); version != formatVersion {
		return nil, fmt.Errorf("%s, version %d: %w", path, version, errFormat)
	}
	return &body{rest: content[begin:end]}, nil
}

// replaceFile leaves, after any crash, the old content or the new. Only a sync of the directory says which.
func replaceFile(fs vfs.FS, path string, content []byte) error {
	if err := writeFile(fs, path+disk.TempSuffix, content, true); err != nil {
		return err
	}
	return fs.Rename(path+disk.TempSuffix, path)
}

func writeFile(fs vfs.FS, path string, content []byte, sync bool) error {
	file, err := fs.Open(path, os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(content, 0); err == nil && sync {
		err = file.Sync()
	}
	return cmp.Or(err, file.Close())
}
