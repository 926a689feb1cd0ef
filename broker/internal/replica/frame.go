package replica

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/buffer"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/proto/metadatapb"
)

// A stream is a sequence of frames. Each is a kind (1 byte), the size of its body (4), and the body.
// Numbers are big-endian.
//
//	open       follower  the newest version that it speaks (2), its broker epoch (8)
//	accept     leader    the version of this stream (2)
//	subscribe  follower  any number of standings. Leader epoch -1 ends a subscription
//	ping       both      nothing. The follower sends it, and the leader answers
//	progress   follower  any number of standings, of subscriptions that go on
//	records    leader    a standing, whose end is where the follower's log should end; then batches
//	truncate   leader    a standing, whose end is the last epoch that the logs share, and where the leader's ends
//	restart    leader    a standing, whose start is where the follower must begin again
//	paced      leader    as records. No other such frame follows until the follower has sent credit
//	credit     follower  nothing
//	ask        follower  any number of standings, of replicas that cannot follow because their disk is full
//	starts     leader    those of them whose log starts later here, with that start
//
// A standing is a topic id (16), a partition (4), a leader epoch (4), a log's last epoch (4) and end offset
// (8), its start (8), an offset up to which it is safe (8): a leader's high watermark, or what a follower
// has as durably as the topic asks; and a leader's swept offset (8). The follower answers truncate and restart by
// subscribing again.
//
// A stream begins with open and accept, which are the same in every version. The format is not
// protobuf so that a body can be a piece of a file, sent behind its header without being copied.
const (
	streamVersion = 1

	headerSize   = 5
	standingSize = 60
	// fixedBytes is room for all of a frame but its standings and batches.
	fixedBytes = 16
	// maxStandings bounds one frame.
	maxStandings = 4096

	pingInterval = 2 * time.Second
	// streamTimeout bounds each dial, read and write. A peer that is silent for so long is given up. A frame
	// gets a second more for each chunkBytes.
	streamTimeout = 10 * time.Second
	// chunkBytes is the most that a frame has of batches, unless one is larger.
	chunkBytes = 1 << 20
)

type frameKind uint8

const (
	frameOpen frameKind = iota + 1
	frameAccept
	frameSubscribe
	framePing
	frameProgress
	frameRecords
	frameTruncate
	frameRestart
	framePaced
	frameCredit
	frameAsk
	frameStarts
)

var errBadFrame = errors.New("bad replication frame")

// frame is one message. Its kind says which of the other fields count.
type frame struct {
	kind        frameKind
	version     uint16
	brokerEpoch int64
	standings   []standing
	batches     []byte
}

// standing is how a replica stands at a leader epoch. As a subscription it replaces the stream's last one for
// the partition, and has records.NoEpoch for that epoch if the replica no longer follows this broker.
type standing struct {
	id          records.Partition
	leaderEpoch int32
	end         records.EpochEnd
	start, safe int64
	swept       int64
}

// appendTo counts in the size some more bytes of batches, which the caller sends behind the frame.
func (f frame) appendTo(b []byte, more int) []byte {
	be, begin := binary.BigEndian, len(b)
	b = append(slices.Grow(b, fixedBytes+len(f.standings)*standingSize), byte(f.kind), 0, 0, 0, 0)
	switch f.kind {
	case frameOpen:
		b = be.AppendUint64(be.AppendUint16(b, f.version), uint64(f.brokerEpoch))
	case frameAccept:
		b = be.AppendUint16(b, f.version)
	}
	for _, s := range f.standings {
		b = be.AppendUint32(append(b, s.id.Topic[:]...), uint32(s.id.Index))
		b = be.AppendUint32(be.AppendUint32(b, uint32(s.leaderEpoch)), uint32(s.end.Epoch))
		b = be.AppendUint64(be.AppendUint64(be.AppendUint64(b, uint64(s.end.Offset)), uint64(s.start)), uint64(s.safe))
		b = be.AppendUint64(b, uint64(s.swept))
	}
	b = append(b, f.batches...)
	be.PutUint32(b[begin+1:], uint32(len(b)-begin-headerSize+more))
	return b
}

// fits reports whether a frame of this kind can have a body of this size.
func (k frameKind) fits(size uint32) bool {
	switch k {
	case frameOpen:
		return size == 10
	case frameAccept:
		return size == 2
	case frameSubscribe, frameProgress, frameAsk, frameStarts:
		return size%standingSize == 0 && size/standingSize <= maxStandings
	case framePing, frameCredit:
		return size == 0
	case frameRecords, framePaced:
		return size >= standingSize && size <= standingSize+batch.MaxSize
	case frameTruncate, frameRestart:
		return size == standingSize
	}
	return false
}

// receiver reads the frames of one connection.
type receiver struct {
	source io.Reader
	// allow gives the peer time to send so many bytes.
	allow func(bytes int)
	// These are used again, so a frame lasts only until the next is read.
	header    [headerSize]byte
	body      []byte
	standings []standing
}

// Setting a deadline fails only if the connection is closed, which the write or the read reports better.

func deadline(bytes int) time.Time {
	return time.Now().Add(streamTimeout + time.Duration(bytes/chunkBytes)*time.Second)
}

func newReceiver(conn net.Conn) *receiver {
	return &receiver{source: bufio.NewReaderSize(conn, 16<<10), allow: func(bytes int) { _ = conn.SetReadDeadline(deadline(bytes)) }}
}

// receive reads one frame, which must be of a wanted kind. It returns io.EOF only if the stream ends
// before the frame begins.
func (r *receiver) receive(wanted ...frameKind) (frame, error) {
	r.allow(0)
	if _, err := io.ReadFull(r.source, r.header[:]); err != nil {
		return frame{}, err
	}
	kind, size := frameKind(r.header[0]), binary.BigEndian.Uint32(r.header[1:])
	if !slices.Contains(wanted, kind) {
		return frame{}, fmt.Errorf("%w: kind %d is not expected here", errBadFrame, kind)
	}
	if !kind.fits(size) {
		return frame{}, fmt.Errorf("%w: kind %d cannot have %d bytes", errBadFrame, kind, size)
	}
	if kind == framePing || cap(r.body) > 2*chunkBytes {
		r.body, r.standings = nil, nil // an idle stream keeps no memory
	}
	if r.body = slices.Grow(r.body[:0], int(size))[:size]; size > chunkBytes {
		r.allow(int(size))
	}
	if _, err := io.ReadFull(r.source, r.body); errors.Is(err, io.EOF) {
		return frame{}, io.ErrUnexpectedEOF
	} else if err != nil {
		return frame{}, err
	}
	return r.decodeBody(kind)
}

func (r *receiver) decodeBody(kind frameKind) (frame, error) {
	be, f, body := binary.BigEndian, frame{kind: kind}, r.body
	switch kind {
	case frameOpen:
		f.version, f.brokerEpoch = be.Uint16(body), int64(be.Uint64(body[2:]))
		return f, nil
	case frameAccept:
		f.version = be.Uint16(body)
		return f, nil
	case frameRecords, framePaced:
		body, f.batches = body[:standingSize], body[standingSize:]
	}
	if len(body) > 0 {
		r.standings = slices.Grow(r.standings[:0], len(body)/standingSize)
		f.standings = r.standings
	}
	for b := range slices.Chunk(body, standingSize) {
		s := standing{
			id:          records.Partition{Topic: metadatapb.UUID(b), Index: int32(be.Uint32(b[16:]))},
			leaderEpoch: int32(be.Uint32(b[20:])),
			end:         records.EpochEnd{Epoch: int32(be.Uint32(b[24:])), Offset: int64(be.Uint64(b[28:]))},
			start:       int64(be.Uint64(b[36:])),
			safe:        int64(be.Uint64(b[44:])),
			swept:       int64(be.Uint64(b[52:])),
		}
		if s.id.Index < 0 || min(s.leaderEpoch, s.end.Epoch) < records.NoEpoch || min(s.end.Offset, s.start, s.safe, s.swept) < 0 {
			return frame{}, fmt.Errorf("%w: the standing of partition %d of topic %s has a negative number", errBadFrame, s.id.Index, s.id.Topic)
		}
		f.standings = append(f.standings, s)
	}
	return f, nil
}

func send(conn net.Conn, f frame) error {
	room := buffer.Get(fixedBytes + len(f.standings)*standingSize)
	defer room.Free()
	return write(conn, f.appendTo(room.Bytes[:0], 0))
}

func write(conn net.Conn, frames []byte) error {
	_ = conn.SetWriteDeadline(deadline(len(frames)))
	_, err := conn.Write(frames)
	return err
}
