package replica

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/balsa/balsa/proto/metadatapb"
)

// A stream is a sequence of frames. Each is a kind (1 byte), the size of its body (4), and the body.
// Numbers are big-endian.
//
//	open       follower  the newest version that it speaks (2), its broker epoch (8)
//	accept     leader    the version of this stream (2)
//	subscribe  follower  any number of: topic id (16), partition (4), leader epoch (4), and its log's
//	                     last epoch (4) and end offset (8). Leader epoch -1 ends a subscription
//	ping       both      nothing. The follower sends it, and the leader answers
//
// A stream begins with open and accept, which are the same in every version. The format is not
// protobuf so that a body can be a piece of a file, sent behind its header without being copied.
const (
	streamVersion = 1

	headerSize       = 5
	subscriptionSize = 36
	// maxSubscriptions bounds one frame.
	maxSubscriptions = 4096

	pingInterval = 2 * time.Second
	// streamTimeout bounds each dial, read and write. A peer that is silent for so long is given up.
	streamTimeout = 10 * time.Second
)

type frameKind uint8

const (
	frameOpen frameKind = iota + 1
	frameAccept
	frameSubscribe
	framePing
)

var errBadFrame = errors.New("bad replication frame")

// frame is one message. Its kind says which of the other fields count.
type frame struct {
	kind          frameKind
	version       uint16
	brokerEpoch   int64
	subscriptions []subscription
}

// subscription says that a replica follows at a leader epoch, and where its log ends. It replaces
// the stream's last one for the partition.
type subscription struct {
	id partitionID
	// leaderEpoch is noEpoch if the replica no longer follows this broker.
	leaderEpoch int32
	end         logEnd
}

func (f frame) encode() []byte {
	be := binary.BigEndian
	b := make([]byte, headerSize, 16+len(f.subscriptions)*subscriptionSize)
	switch f.kind {
	case frameOpen:
		b = be.AppendUint64(be.AppendUint16(b, f.version), uint64(f.brokerEpoch))
	case frameAccept:
		b = be.AppendUint16(b, f.version)
	case frameSubscribe:
		for _, s := range f.subscriptions {
			b = append(b, s.id.topic[:]...)
			b = be.AppendUint32(b, uint32(s.id.index))
			b = be.AppendUint32(b, uint32(s.leaderEpoch))
			b = be.AppendUint32(b, uint32(s.end.epoch))
			b = be.AppendUint64(b, uint64(s.end.offset))
		}
	case framePing:
	}
	b[0] = byte(f.kind)
	be.PutUint32(b[1:], uint32(len(b)-headerSize))
	return b
}

// fits reports whether a frame of this kind can have a body of this size.
func (k frameKind) fits(size uint32) bool {
	switch k {
	case frameOpen:
		return size == 10
	case frameAccept:
		return size == 2
	case frameSubscribe:
		return size%subscriptionSize == 0 && size/subscriptionSize <= maxSubscriptions
	case framePing:
		return size == 0
	}
	return false
}

// decodeFrame reads one frame, which must be of a wanted kind. It returns io.EOF only if r ends
// before the frame begins.
func decodeFrame(r io.Reader, wanted ...frameKind) (frame, error) {
	be := binary.BigEndian
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return frame{}, err
	}
	f, size := frame{kind: frameKind(header[0])}, be.Uint32(header[1:])
	if !slices.Contains(wanted, f.kind) {
		return frame{}, fmt.Errorf("%w: kind %d is not expected here", errBadFrame, f.kind)
	}
	if !f.kind.fits(size) {
		return frame{}, fmt.Errorf("%w: kind %d cannot have %d bytes", errBadFrame, f.kind, size)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		return frame{}, err
	}

	switch f.kind {
	case frameOpen:
		f.version, f.brokerEpoch = be.Uint16(body), int64(be.Uint64(body[2:]))
	case frameAccept:
		f.version = be.Uint16(body)
	case frameSubscribe:
		f.subscriptions = make([]subscription, 0, size/subscriptionSize)
		for b := range slices.Chunk(body, subscriptionSize) {
			s := subscription{
				id:          partitionID{metadatapb.UUID(b), int32(be.Uint32(b[16:]))},
				leaderEpoch: int32(be.Uint32(b[20:])),
				end:         logEnd{int32(be.Uint32(b[24:])), int64(be.Uint64(b[28:]))},
			}
			if s.id.index < 0 || s.leaderEpoch < noEpoch || s.end.epoch < noEpoch || s.end.offset < 0 {
				return frame{}, fmt.Errorf("%w: a subscription to partition %d of topic %s has a negative number",
					errBadFrame, s.id.index, s.id.topic)
			}
			f.subscriptions = append(f.subscriptions, s)
		}
	case framePing:
	}
	return f, nil
}

// send and receive ignore a failure to set the deadline. It means that the connection is closed,
// which the write or the read reports better.

func send(conn net.Conn, f frame) error {
	_ = conn.SetWriteDeadline(time.Now().Add(streamTimeout))
	_, err := conn.Write(f.encode())
	return err
}

func receive(conn net.Conn, wanted ...frameKind) (frame, error) {
	_ = conn.SetReadDeadline(time.Now().Add(streamTimeout))
	return decodeFrame(conn, wanted...)
}
