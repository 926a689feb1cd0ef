package trial

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/balsa/balsa/test/faults/check"
	"github.com/balsa/balsa/test/internal/procs"
)

var allPlants = flag.Bool("plants", false, "try every planted bug, and not only the first")

// plant is a bug that is compiled in from an overlay, and so is in no other binary.
type plant struct {
	name   string
	edits  []procs.Edit
	faults []*fault
	// shows has the invariants of which it must break one.
	shows []check.Invariant
}

var losses = []check.Invariant{check.NoHoles, check.NoLoss}

var plants = []plant{{
	name:   "acknowledging before replication",
	edits:  []procs.Edit{{File: "broker/internal/replica/watermark.go", Old: "if counts && f.endOffset < committed {", New: "if false {"}},
	faults: []*fault{partition}, shows: losses,
}, {
	name: "skipping truncation",
	edits: []procs.Edit{{
		File: "broker/internal/replica/leader.go", Old: "if shared.Epoch < s.end.Epoch || shared.Offset < s.end.Offset {", New: "if false {",
	}},
	faults: []*fault{partition}, shows: []check.Invariant{check.SameReplicas, check.Agreement},
}, {
	// A controller that leads again writes the batch that it was deposed over, and the state machine lets it.
	name: "accepting a stale metadata entry",
	edits: []procs.Edit{{
		File: "raftlog/fsm.go", Old: "if isStale(batch, entry, applied) {",
		New: "if batch.Previous = applied.Proto(); false {",
	}, {
		File: "controller/writer.go", Old: "if !errors.Is(err, logwiring.ErrNotAppended) {",
		New: "if err != nil && len(b.operations) > 0 { stale = b }\nif !errors.Is(err, logwiring.ErrNotAppended) {",
	}, {
		File: "controller/writer.go", Old: "w.sessions.restart()",
		New: "w.sessions.restart()\nif b := stale; b != nil { stale = nil; _, _ = w.term.Append(ctx, b.proto()) }",
	}, {
		File: "controller/writer.go", Old: "var errDeposed", New: "var stale *batch\nvar errDeposed",
	}},
	faults: []*fault{partition}, shows: []check.Invariant{check.SameMetadata, check.Linearizable},
}, {
	name:   "answering a change that did not commit",
	edits:  []procs.Edit{{File: "controller/writer.go", Old: "a.send(position, err)", New: "a.send(b.base.Provenance().Position, nil)"}},
	faults: []*fault{partition}, shows: []check.Invariant{check.Linearizable},
}, {
	name:   "acknowledging before the sync",
	edits:  []procs.Edit{{File: "broker/internal/storage/flush.go", Old: "if unsynced > 0 && (unsynced >= settings.FlushMessages || settings.FlushMs == 0) {", New: "if false {"}},
	faults: []*fault{blackout}, shows: losses,
}, {
	name:   "storing a repeated batch",
	edits:  []procs.Edit{{File: "broker/internal/storage/producers.go", Old: "if h.BaseSequence == batch.NoSequence {", New: "if true {"}},
	faults: []*fault{partition, kill}, shows: []check.Invariant{check.NoDuplicates},
}, {
	name: "reading past the last stable offset",
	edits: []procs.Edit{{
		File: "broker/internal/replica/read.go", Old: "at, stable := p.log.Stable()\n\tread.StartOffset,",
		New: "at := p.log.Position()\nstable := at.HighWatermark\nread.StartOffset,",
	}},
	faults: []*fault{delay}, shows: []check.Invariant{check.NoDirtyRead},
}}

// This is quick, so it tells of a plant that a change has displaced long before the trials would.
func TestEveryPlantStillFitsTheCode(t *testing.T) {
	for _, bug := range plants {
		assert.NotEmpty(t, procs.Overlay(t, bug.edits...), bug.name)
	}
}

func TestPlantedBugsAreCaught(t *testing.T) {
	const tries = 6
	for i, bug := range plants {
		if i > 0 && !*allPlants {
			break
		}
		t.Run(bug.name, func(t *testing.T) {
			binary := procs.Build(t, "-tags=faults", procs.Overlay(t, bug.edits...))
			for seed := range uint64(tries) {
				p := newPlan(4 * seed).with(bug.faults...)
				p.patience = 10 * time.Second // much that it waits for will never be
				dir, _, broken := try(t, binary, 0, p, once)
				discard(t, dir)
				for _, v := range broken {
					if t.Logf("broken: %s: %s", v.Invariant, v.Account); slices.Contains(bug.shows, v.Invariant) {
						return
					}
				}
			}
			t.Errorf("in %d trials it broke none of %q", tries, bug.shows)
		})
	}
}
