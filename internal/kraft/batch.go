package kraft

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/raftlog"
)

// The layout of a record batch of format 2.
const (
	lengthEnd   = 12 // the length counts what follows it
	checksumEnd = 21 // and so does the checksum
	headerBytes = 61

	compressionBits = 0x07
	controlBit      = 0x20

	// maxBatchBytes is eight times the largest batch that Kafka writes.
	maxBatchBytes = 64 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// batch is one of Kafka's record batches.
type batch struct {
	first, last int64
	epoch       int64
	timeMs      int64
	control     bool
	// records is valid until the scanner's next step.
	records []record
}

// record is a record that has not been decoded yet.
type record struct {
	offset     int64
	control    bool
	key, value []byte
}

// damage is a place in a file from which it cannot be read. It wraps [raftlog.ErrDamaged].
type damage struct {
	path    string
	at      int64
	problem string
	// torn is set if the file ends as a write that was cut short would leave it.
	torn bool
	// gap is set if what comes before the file is missing, as it is once Kafka has pruned its log.
	gap bool
}

func (d *damage) Error() string { return fmt.Sprintf("%s, at byte %d: %s", d.path, d.at, d.problem) }
func (*damage) Unwrap() error   { return raftlog.ErrDamaged }

// scanner reads the batches of one file.
type scanner struct {
	file file
	in   *bufio.Reader
	// at is the byte at which the next batch begins, and offset what its first record must have.
	at, offset int64
	buffer     []byte
	records    []record
}

func scan(f file, firstOffset int64) *scanner {
	return &scanner{file: f, in: bufio.NewReaderSize(io.NewSectionReader(f, 0, f.size), 64<<10), offset: firstOffset}
}

func (s *scanner) damaged(format string, args ...any) *damage {
	return &damage{path: s.file.Name(), at: s.at, problem: fmt.Sprintf(format, args...)}
}

func (s *scanner) torn() *damage {
	d := s.damaged("the batch at offset %d was not written whole", s.offset)
	d.torn = true
	return d
}

// next returns the next batch, or [io.EOF]. One that is not wanted has no records, and its checksum is not checked.
func (s *scanner) next(wanted func(batch) bool) (batch, error) {
	if s.at == s.file.size {
		return batch{}, io.EOF
	}
	b, header, err := s.peek()
	if err != nil {
		return batch{}, err
	}
	size := lengthEnd + int(header.Length)
	if left := s.file.size - s.at; wanted(b) || left < int64(size) {
		s.buffer = slices.Grow(s.buffer[:0], int(min(left, int64(size))))[:min(left, int64(size))]
		if _, err = io.ReadFull(s.in, s.buffer); err == nil {
			b.records, err = s.check(b, header)
		}
	} else {
		_, err = s.in.Discard(size)
	}
	if err != nil {
		return batch{}, s.explain(err)
	}
	s.at, s.offset = s.at+int64(size), b.last+1
	return b, nil
}

// explain takes an early end for a torn one: a running node may cut its log back.
func (s *scanner) explain(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return s.torn()
	}
	return err
}

// peek reads the next batch's header, and checks the fields that no checksum covers.
func (s *scanner) peek() (batch, kmsg.RecordBatch, error) {
	var header kmsg.RecordBatch
	raw, err := s.in.Peek(headerBytes)
	if err != nil {
		return batch{}, header, s.explain(err)
	}
	_ = header.UnsafeReadFrom(raw) // it fills in every field before it misses the records
	switch {
	case header.Magic == 0 && s.onlyZerosLeft():
		err = s.torn() // a file's size can reach the disk before its content
	case header.Magic != 2:
		err = s.damaged("no record batch begins here")
	case header.Length < headerBytes-lengthEnd || header.Length > maxBatchBytes:
		err = s.damaged("the batch at offset %d claims a length of %d bytes", s.offset, header.Length)
	case header.FirstOffset != s.offset:
		err = s.damaged("the batch is at offset %d, where %d is due", header.FirstOffset, s.offset)
	case header.LastOffsetDelta < 0 || s.offset > math.MaxInt64-math.MaxInt32-1:
		err = s.damaged("the batch at offset %d ends at an offset that cannot be", s.offset)
	}
	return batch{
		first: header.FirstOffset, last: header.FirstOffset + int64(header.LastOffsetDelta),
		epoch: int64(header.PartitionLeaderEpoch), timeMs: header.MaxTimestamp, control: header.Attributes&controlBit != 0,
	}, header, err
}

func (s *scanner) onlyZerosLeft() bool {
	for {
		if b, err := s.in.ReadByte(); err != nil || b != 0 {
			return errors.Is(err, io.EOF)
		}
	}
}

// check returns the records of the batch in the buffer, which holds less than all of it at the end of a file.
func (s *scanner) check(b batch, header kmsg.RecordBatch) ([]record, error) {
	rest, whole := s.split(b, s.buffer[headerBytes:])
	switch short := len(s.buffer) < lengthEnd+int(header.Length); {
	case short && whole:
		return nil, s.damaged("the batch at offset %d claims more bytes than its records have", b.first)
	case short:
		return nil, s.torn()
	case crc32.Checksum(s.buffer[checksumEnd:], castagnoli) != uint32(header.CRC):
		return nil, s.damaged("the batch at offset %d does not match its checksum", b.first)
	case header.Attributes&compressionBits != 0:
		return nil, s.damaged("the batch at offset %d is compressed, which Kafka's metadata never is", b.first)
	case !whole || len(rest) > 0:
		return nil, s.damaged("the batch at offset %d does not hold one record for each of its offsets", b.first)
	}
	return s.records, nil
}

// split takes a record for each of a batch's offsets off the front of its body.
func (s *scanner) split(b batch, body []byte) (rest []byte, whole bool) {
	s.records = s.records[:0]
	for offset := b.first; offset <= b.last; offset++ {
		length, n := binary.Varint(body)
		if n <= 0 || length < 0 || length > int64(len(body)-n) {
			return nil, false
		}
		var r kmsg.Record
		if r.UnsafeReadFrom(body[:n+int(length)]) != nil || b.first+int64(r.OffsetDelta) != offset {
			return nil, false
		}
		s.records, body = append(s.records, record{offset, b.control, r.Key, r.Value}), body[n+int(length):]
	}
	return body, true
}

func everyBatch(batch) bool { return true }
