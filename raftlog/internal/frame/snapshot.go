package frame

import (
	"errors"
	"fmt"
	"io"
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/proto/metadatapb"
)

// Records is the content of a snapshot.
type Records = iter.Seq2[*metadatapb.Record, error]

// WriteSnapshot encodes a snapshot: a frame for its header, one for each record, and an empty one.
// The journal, the Raft store and the follow stream all hold this form.
func WriteSnapshot(w io.Writer, history metadatapb.UUID, header *metadatapb.SnapshotHeader, records Records) error {
	if _, err := w.Write(Header(Snapshot, history)); err != nil {
		return err
	}
	var payload, buffer []byte
	write := func(message proto.Message) (err error) {
		if payload, err = (proto.MarshalOptions{}).MarshalAppend(payload[:0], message); err != nil {
			return err
		}
		if err := CheckSize(len(payload)); err != nil {
			return err
		}
		if _, isRecord := message.(*metadatapb.Record); isRecord && len(payload) == 0 {
			return errors.New("a record is empty, and would read as the snapshot's end")
		}
		buffer = Append(buffer[:0], payload)
		_, err = w.Write(buffer)
		return err
	}
	if err := write(header); err != nil {
		return err
	}
	for record, err := range records {
		if err == nil {
			err = write(record)
		}
		if err != nil {
			return err
		}
	}
	_, err := w.Write(Append(nil))
	return err
}

// ReadSnapshot decodes a snapshot's header at once, and its records as they are ranged over.
func ReadSnapshot(r io.Reader, history metadatapb.UUID) (*metadatapb.SnapshotHeader, Records, error) {
	if err := ReadHeader(r, Snapshot, history); err != nil {
		return nil, nil, err
	}
	header := new(metadatapb.SnapshotHeader)
	if _, err := readMessage(r, header); err != nil {
		return nil, nil, err
	}
	return header, func(yield func(*metadatapb.Record, error) bool) {
		for {
			record := new(metadatapb.Record)
			empty, err := readMessage(r, record)
			if err != nil {
				yield(nil, err)
				return
			}
			if empty || !yield(record, nil) {
				return
			}
		}
	}, nil
}

// CheckSnapshot reads a snapshot to its end for its checksums, and returns its header.
func CheckSnapshot(r io.Reader, history metadatapb.UUID) (*metadatapb.SnapshotHeader, error) {
	header, _, err := ReadSnapshot(r, history)
	for err == nil {
		var payload []byte
		if payload, err = MustRead(r); len(payload) == 0 {
			break
		}
	}
	return header, err
}

func readMessage(r io.Reader, message proto.Message) (empty bool, err error) {
	payload, err := MustRead(r)
	if err != nil {
		return false, err
	}
	if err := proto.Unmarshal(payload, message); err != nil {
		return false, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return len(payload) == 0, nil
}
