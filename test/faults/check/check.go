// Package check judges the history of a trial. It does no I/O.
package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/balsa/balsa/test/faults/history"
)

// Invariant is something that must hold whatever the faults.
type Invariant string

// The invariants that a history can break.
const (
	Agreement     Invariant = "all agree on the value at each offset"
	NoDuplicates  Invariant = "no value is stored twice"
	NoHoles       Invariant = "an acknowledged write below the highest offset read is read"
	NoLoss        Invariant = "every acknowledged write is there after healing"
	NoAbortedRead Invariant = "a failed or aborted write is never read"
	NoSkips       Invariant = "a consumer neither skips nor goes back"
	Order         Invariant = "a producer's sends keep their order"
	Atomicity     Invariant = "a transaction is read whole or not at all"
	NoDirtyRead   Invariant = "read_committed sees no write before its commit"
	NoCycles      Invariant = "no transactions depend on each other in a cycle"
	ExactlyOnce   Invariant = "a transactional copy has each record once"
	Compaction    Invariant = "each key keeps its last value"
	Trimming      Invariant = "a log starts where it was cut"
	NoAlarms      Invariant = "no client detects a loss or has to give up"
	Linearizable  Invariant = "administrative writes are linearizable"
)

// The invariants that only the running cluster can show.
const (
	SameReplicas Invariant = "replicas are identical"
	SameMetadata Invariant = "all nodes have one metadata fingerprint"
	Progress     Invariant = "everything goes on after healing"
	NoCrashes    Invariant = "no node stops without a cause"
	NoLeaks      Invariant = "memory, goroutines and files stay flat"
)

// Violation is the first breach of an invariant.
type Violation struct {
	Invariant Invariant
	// At is when it can first be seen to have happened.
	At      time.Duration
	Account string
	// More counts the other breaches.
	More int
}

// Violations gathers breaches. The zero value is empty.
type Violations struct{ first map[Invariant]Violation }

// Add notes a breach.
func (v *Violations) Add(invariant Invariant, at time.Duration, format string, args ...any) {
	if v.first == nil {
		v.first = map[Invariant]Violation{}
	}
	known, seen := v.first[invariant]
	if seen {
		known.More++
	}
	if !seen || at < known.At {
		known.Invariant, known.At, known.Account = invariant, at, fmt.Sprintf(format, args...)
	}
	v.first[invariant] = known
}

// List returns the broken invariants, earliest first.
func (v *Violations) List() []Violation {
	return slices.SortedFunc(maps.Values(v.first), func(a, b Violation) int {
		return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Invariant, b.Invariant))
	})
}

// History adds what a history shows to be broken. A partition whose final log is missing is judged without that.
func (v *Violations) History(h *history.History) {
	j := newJudge(v, h)
	j.places()
	j.losses()
	j.order()
	j.consumers()
	j.groups()
	j.isolation()
	j.atomicity()
	j.cycles()
	j.copies()
	j.keys()
	j.trims()
	j.changes()
	for _, alarm := range h.Alarms {
		v.Add(NoAlarms, alarm.At, "%s", alarm.What)
	}
}
