package raftlog

import (
	"cmp"
	"errors"
	"fmt"
	"iter"

	"github.com/balsa/balsa/proto/metadatapb"
)

// Position is a place in the log. The zero value is the place before the first batch.
type Position struct {
	// Generation is raised only by disaster recovery.
	Generation uint32
	// Offset is a Raft index. Offsets have gaps.
	Offset int64
}

// PositionFrom converts the stored form. Nil gives the zero position.
func PositionFrom(p *metadatapb.Position) Position {
	return Position{Generation: p.GetGeneration(), Offset: p.GetOffset()}
}

// Proto returns the stored form.
func (p Position) Proto() *metadatapb.Position {
	return &metadatapb.Position{Generation: p.Generation, Offset: p.Offset}
}

// Before reports whether p comes earlier in the log than other.
func (p Position) Before(other Position) bool {
	return cmp.Or(cmp.Compare(p.Generation, other.Generation), cmp.Compare(p.Offset, other.Offset)) < 0
}

func (p Position) String() string { return fmt.Sprintf("%d:%d", p.Generation, p.Offset) }

// NoLeader is the id of a [Leader] that is not known.
const NoLeader int32 = -1

// Leader is the active controller, as far as a node knows.
type Leader struct {
	// ID is the controller's node id, or [NoLeader].
	ID int32
	// Epoch is the Raft term.
	Epoch int64
}

// Snapshot is the whole state at one position, as records that rebuild it from nothing.
type Snapshot struct {
	Header *metadatapb.SnapshotHeader
	// Records ends early, with an error, if the source turns out to be damaged. It can be ranged
	// over once.
	Records iter.Seq2[*metadatapb.Record, error]
}

// ErrDiverged is wrapped by a [StateMachine] that has applied a batch and reached another state
// than the controller did. A broker then carries on, but writes no more snapshots. A controller
// stops, because it would hand its state to others.
var ErrDiverged = errors.New("this node's metadata differs from the controller's")

// StateMachine is what the log feeds. Commit, Restore and Snapshot are called one at a time, and
// must not wait for anything slow; the other two may be called alongside them.
type StateMachine interface {
	// Commit applies the batch that follows the last one applied. Any error but [ErrDiverged]
	// stops the log.
	Commit(at Position, batch *metadatapb.Batch) error
	// Restore replaces the whole state. If it fails, the state is unchanged.
	Restore(snapshot Snapshot) error
	// Snapshot captures the state. The records are read later, while more batches are applied.
	Snapshot() Snapshot
	// SetHighWatermark says that the log was committed up to this position a moment ago.
	SetHighWatermark(at Position)
	// SetLeader says who leads the quorum now.
	SetLeader(leader Leader)
}
