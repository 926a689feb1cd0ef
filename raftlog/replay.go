package raftlog

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog/internal/frame"
	"github.com/balsa/balsa/raftlog/internal/journal"
)

// ErrDamaged is wrapped by errors about files whose bytes are not those that were written.
var ErrDamaged = frame.ErrDamaged

// Replay feeds a new state machine from the journal in a node's metadata folder: its newest
// snapshot, and every batch after that. It takes no lock and changes nothing, so the node may be
// running. A journal holds only what was committed.
//
// If the journal is damaged, everything before the damage is fed, and the error wraps [ErrDamaged].
// If the state machine diverges, the rest is fed all the same, and the error wraps [ErrDiverged].
func Replay(dir string, machine StateMachine) (err error) {
	for range 10 { // a running node may prune a file between the listing and the reading
		var survey *journal.Survey
		if survey, err = journal.Inspect(journalDir(dir), metadatapb.UUID{}); err == nil {
			if err = replay(survey, machine); err == nil {
				err = survey.Damage
			}
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}

// Feed is the part of a [StateMachine] that a journal's files can drive.
type Feed interface {
	Commit(at Position, batch *metadatapb.Batch) error
	Restore(snapshot Snapshot) error
}

// ReplayHistory is [Replay] from further back: from the newest snapshot that is early enough, or else
// from the oldest point that is kept. Restore is called again wherever the node once caught up by
// snapshot, and so never had the batches in between.
//
// It fails if a running node prunes a file that is still to be read.
func ReplayHistory(dir string, earlyEnough func(*metadatapb.SnapshotHeader) bool, feed Feed) error {
	survey, err := journal.Inspect(journalDir(dir), metadatapb.UUID{})
	if err != nil {
		return err
	}
	err = feedFrom(func(snapshot func(io.Reader) error, each func(journal.Entry) error) error {
		return survey.ReplayFrom(earlyEnough, snapshot, each)
	}, feed)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the node dropped old history while it was being read; try again (%w)", err)
	}
	return cmp.Or(err, survey.Damage)
}

// replay feeds the sound part of a journal to a state machine.
func replay(survey *journal.Survey, machine Feed) error { return feedFrom(survey.Replay, machine) }

func feedFrom(read func(snapshot func(io.Reader) error, each func(journal.Entry) error) error, machine Feed) error {
	var diverged error
	err := read(func(encoded io.Reader) error {
		header, records, err := frame.ReadSnapshot(encoded, metadatapb.UUID{})
		if err != nil {
			return err
		}
		err = machine.Restore(Snapshot{Header: header, Records: records})
		if errors.Is(err, ErrDiverged) { // which callers would live with, although nothing was restored
			return fmt.Errorf("%w: %s", errUnusableSnapshot, err.Error())
		}
		return err
	}, func(entry journal.Entry) error {
		batch, err := decodeBatch(Position(entry.Position), entry.Batch)
		if err == nil {
			err = machine.Commit(Position(entry.Position), batch)
		}
		if errors.Is(err, ErrDiverged) {
			diverged, err = err, nil
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("replaying the journal: %w", err)
	}
	return diverged
}
