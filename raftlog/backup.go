package raftlog

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/balsa/balsa/internal/disk"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog/internal/frame"
)

// Origin says whose metadata a backup holds.
type Origin struct {
	History metadatapb.UUID
	NodeID  int32
}

// WriteBackup replaces the file at path with a backup, or leaves it as it was.
func WriteBackup(path string, origin Origin, snapshot Snapshot) error {
	return disk.WriteFile(path, func(w io.Writer) error {
		head := frame.Append(frame.Header(frame.Backup, origin.History), binary.BigEndian.AppendUint32(nil, uint32(origin.NodeID)))
		if _, err := w.Write(head); err != nil {
			return err
		}
		return frame.WriteSnapshot(w, origin.History, snapshot.Header, snapshot.Records)
	})
}

// ReplayBackup feeds the snapshot in a backup. If any byte of the file is wrong, the error wraps [ErrDamaged], and
// whatever was fed must be dropped.
func ReplayBackup(path string, feed Feed) (Origin, error) {
	file, err := os.Open(path)
	if err != nil {
		return Origin{}, err
	}
	defer file.Close()
	r := bufio.NewReaderSize(file, 64<<10)
	header, err := r.Peek(frame.HeaderSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return Origin{}, err
	}
	if len(header) < frame.HeaderSize || frame.Kind(header[:len(frame.Backup)]) != frame.Backup {
		return Origin{}, fmt.Errorf(`%s is no backup from "balsa quorum backup", or its beginning is %w`, path, ErrDamaged)
	}
	origin := Origin{History: frame.History(header)}
	if err := readBackup(r, &origin, feed); err != nil {
		return Origin{}, fmt.Errorf("the backup %s cannot be used: %w", path, err)
	}
	return origin, nil
}

func readBackup(r *bufio.Reader, origin *Origin, feed Feed) error {
	if err := frame.ReadHeader(r, frame.Backup, origin.History); err != nil {
		return err
	}
	head, err := frame.MustRead(r)
	if err != nil {
		return err
	} else if len(head) < 4 {
		return fmt.Errorf("%w: its first frame is too short", ErrDamaged)
	}
	origin.NodeID = int32(binary.BigEndian.Uint32(head))
	header, records, err := frame.ReadSnapshot(r, origin.History)
	if err != nil {
		return err
	}
	if err := feed.Restore(Snapshot{Header: header, Records: records}); err != nil {
		return err
	}
	if _, err = r.ReadByte(); err == nil {
		return fmt.Errorf("%w: it goes on past its end", ErrDamaged)
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}
