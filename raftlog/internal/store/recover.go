package store

import (
	"bufio"
	"errors"
	"io"

	"github.com/hashicorp/raft"
)

// Read gives out a store that [Inspect] has found sound: its snapshot, if it has one, and each entry after that.
// It changes nothing.
func Read(dir string, identity Identity, snapshot func(io.Reader) error, each func(*raft.Log) error) error {
	s, err := open(dir, true)
	if err != nil {
		return err
	}
	defer s.Close()
	snapshots, err := s.Snapshots(identity.History)
	if err != nil {
		return err
	}
	first, last, err := s.bounds()
	if err != nil {
		return err
	}
	if latest := snapshots.Latest(); latest != nil {
		_, body, err := snapshots.Open(latest.ID)
		if err != nil {
			return err
		}
		defer body.Close()
		if err := snapshot(bufio.NewReader(body)); err != nil {
			return err
		}
		first = latest.Index + 1
	}
	for index := max(first, 1); index <= last; index++ {
		var entry raft.Log
		if err := s.GetLog(index, &entry); err != nil {
			return err
		}
		if err := each(&entry); err != nil {
			return err
		}
	}
	return nil
}

// Seed makes a new store begin with a snapshot, which write encodes, and with no entry.
func (s *Store) Seed(identity Identity, index, term uint64, members raft.Configuration, write func(io.Writer) error) error {
	snapshots, err := s.Snapshots(identity.History)
	if err != nil {
		return err
	}
	sink, err := snapshots.Create(raft.SnapshotVersionMax, index, term, members, index, nil)
	if err != nil {
		return err
	}
	if err := write(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return errors.Join(sink.Close(), s.SetUint64([]byte(termKey), term))
}
