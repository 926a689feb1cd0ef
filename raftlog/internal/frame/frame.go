// Package frame is the layout that all of the metadata log's files share: a header, and then
// checksummed frames. Numbers are big-endian, and checksums are CRC-32C.
//
//	header: kind (8 bytes), format version (4), history id (16), checksum of those (4)
//	frame:  length (4), checksum of the payload (4), checksum of those (4), payload
//
// The header is the same in every format version. A frame's length has a checksum of its own so
// that a flipped bit in it is not taken for a file that ends early.
package frame

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/balsa/balsa/proto/metadatapb"
)

// Kind opens a file, and says what its frames hold.
type Kind string

// The kinds of file.
const (
	Segment      Kind = "balsaLOG"
	Snapshot     Kind = "balsaSNP"
	RaftSnapshot Kind = "balsaRFT"
	Backup       Kind = "balsaBAK"
)

const (
	// HeaderSize is the size of a file's header.
	HeaderSize = 32
	// Overhead is the size of a frame without its payload.
	Overhead = 12

	version         = 1
	maxPayloadBytes = 16 << 20
)

var (
	// ErrDamaged is wrapped by errors about bytes that are not those that were written.
	ErrDamaged = errors.New("damaged")
	// ErrTorn is the damage of ending in the middle, which at the end of a file that was being
	// appended to is what a crash leaves.
	ErrTorn = fmt.Errorf("%w: it ends too early", ErrDamaged)
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum returns the CRC-32C of the parts, joined.
func Checksum(parts ...[]byte) (sum uint32) {
	for _, part := range parts {
		sum = crc32.Update(sum, castagnoli, part)
	}
	return sum
}

// VersionError is the error for something that another release wrote.
func VersionError(found, known uint32) error {
	return fmt.Errorf("it has format version %d, and this release reads only version %d; run the release that wrote it, or a later one",
		found, known)
}

// Header returns the header of a new file.
func Header(kind Kind, history metadatapb.UUID) []byte {
	header := append(binary.BigEndian.AppendUint32([]byte(kind), version), history[:]...)
	return binary.BigEndian.AppendUint32(header, Checksum(header))
}

// History returns the history id in a header, which it does not check.
func History(header []byte) metadatapb.UUID { return metadatapb.UUID(header[12:28]) }

// ReadHeader checks a file's header. A zero history accepts any.
func ReadHeader(r io.Reader, kind Kind, history metadatapb.UUID) error {
	var header [HeaderSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return torn(err)
	}
	if Checksum(header[:28]) != binary.BigEndian.Uint32(header[28:]) || Kind(header[:8]) != kind {
		return fmt.Errorf("%w: its header is wrong", ErrDamaged)
	}
	if found := binary.BigEndian.Uint32(header[8:]); found != version {
		return VersionError(found, version)
	}
	if found := History(header[:]); !history.IsZero() && found != history {
		return fmt.Errorf("it belongs to another cluster (history %s, not %s); give this node its own directory or an empty one",
			found, history)
	}
	return nil
}

// CheckSize fails for a payload that [Read] would take for damage.
func CheckSize(length int) error {
	if length > maxPayloadBytes {
		return fmt.Errorf("%d bytes exceed a frame's limit of %d", length, maxPayloadBytes)
	}
	return nil
}

// Append adds to buffer one frame, whose payload is the parts joined.
func Append(buffer []byte, parts ...[]byte) []byte {
	start, length := len(buffer), 0
	for _, part := range parts {
		length += len(part)
	}
	buffer = binary.BigEndian.AppendUint32(buffer, uint32(length))
	buffer = binary.BigEndian.AppendUint32(buffer, Checksum(parts...))
	buffer = binary.BigEndian.AppendUint32(buffer, Checksum(buffer[start:]))
	for _, part := range parts {
		buffer = append(buffer, part...)
	}
	return buffer
}

// Read returns the next frame's payload, or [io.EOF] if the input ends where a frame would begin.
func Read(r io.Reader) ([]byte, error) {
	var head [Overhead]byte
	if n, err := io.ReadFull(r, head[:]); n == 0 && errors.Is(err, io.EOF) {
		return nil, io.EOF
	} else if err != nil {
		return nil, torn(err)
	}
	length := binary.BigEndian.Uint32(head[:])
	if Checksum(head[:8]) != binary.BigEndian.Uint32(head[8:]) || length > maxPayloadBytes {
		return nil, fmt.Errorf("%w: a frame's length is wrong", ErrDamaged)
	}
	payload := make([]byte, length)
	if _, err := io.ReadFull(r, payload); err != nil {
		return nil, torn(err)
	}
	if Checksum(payload) != binary.BigEndian.Uint32(head[4:]) {
		return nil, fmt.Errorf("%w: a frame's checksum is wrong", ErrDamaged)
	}
	return payload, nil
}

// MustRead is Read for a place where the input may not end.
func MustRead(r io.Reader) ([]byte, error) {
	payload, err := Read(r)
	return payload, torn(err)
}

func torn(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return ErrTorn
	}
	return err
}
