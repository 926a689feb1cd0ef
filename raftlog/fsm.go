package raftlog

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/balsa/balsa/internal/wiring/logwiring"
	"github.com/balsa/balsa/proto/metadatapb"
)

// errStale is the state machine's verdict on a batch that it ignores.
var errStale = fmt.Errorf("the batch was decided on a state that is no longer current, so %w", logwiring.ErrNotAppended)

// fsm is the ledger as Raft sees it. Raft calls it from one goroutine.
type fsm struct {
	ledger     *ledger
	generation uint32
	fail       func(error)
	failed     error
	// reconfigured is told of each change of the members that commits.
	reconfigured func([]raft.Server)
	// delivered is the last offset that Raft has given. It is behind the ledger while a restarted
	// instance delivers entries again.
	delivered int64
}

var _ raft.ConfigurationStore = (*fsm)(nil)

// Apply returns nil if it accepted the entry, and otherwise an error.
//
// Raft gives an entry its term only on appending it, so one that was decided before a change of
// leader can commit after it. Every member ignores such an entry alike, by its stamps.
func (f *fsm) Apply(entry *raft.Log) any {
	at, applied := Position{f.generation, int64(entry.Index)}, f.ledger.applied.Get()
	f.delivered = at.Offset
	if f.failed != nil || !applied.Before(at) { // a restarted instance delivers entries again
		return errors.Join(f.failed, errors.New("the entry was not applied here"))
	}
	batch, err := decodeBatch(at, entry.Data)
	if err == nil {
		if isStale(batch, entry, applied) {
			return errStale
		}
		err = f.ledger.commit(at, batch, entry.Data)
	}
	return f.stopOn(err)
}

func isStale(batch *metadatapb.Batch, entry *raft.Log, applied Position) bool {
	return batch.ControllerEpoch != int64(entry.Term) || PositionFrom(batch.Previous) != applied
}

// stopOn stops the member if err is not nil. Until it has stopped, nothing more is applied and no
// snapshot is taken.
func (f *fsm) stopOn(err error) error {
	if err != nil {
		f.failed = err
		f.fail(err)
	}
	return err
}

// StoreConfiguration also makes Raft count configuration entries as applied. It refuses to take a
// snapshot while the last of them is not.
func (f *fsm) StoreConfiguration(_ uint64, c raft.Configuration) { f.reconfigured(c.Servers) }

func (f *fsm) Restore(body io.ReadCloser) error {
	defer body.Close()
	before := f.ledger.applied.Get()
	err := f.ledger.restore(bufio.NewReader(body))
	f.delivered = 0 // if the snapshot was an old one, Raft goes back to it
	if applied := f.ledger.applied.Get(); applied != before {
		f.delivered = applied.Offset
	}
	return f.stopOn(err)
}

func (f *fsm) Snapshot() (raft.FSMSnapshot, error) {
	if f.failed != nil {
		return nil, f.failed
	}
	// Raft would label the state with an earlier index. A member that installed it would have a
	// journal longer than its store, which is taken for damage.
	if f.delivered < f.ledger.applied.Get().Offset {
		return nil, errors.New("entries are being delivered again")
	}
	return fsmSnapshot{f, f.ledger.capture()}, nil
}

type fsmSnapshot struct {
	fsm      *fsm
	snapshot Snapshot
}

// Persist syncs the journal first: Raft will not deliver the entries before this snapshot again.
func (s fsmSnapshot) Persist(sink raft.SnapshotSink) error {
	if err := s.fsm.ledger.journal.Sync(); err != nil {
		s.fsm.fail(fmt.Errorf("syncing the journal: %w", err))
		return err
	}
	return s.fsm.ledger.encode(sink, s.snapshot)
}

func (fsmSnapshot) Release() {}
