// Package machine has what the coordinators' state machines share. A machine holds the state of one partition of an
// internal topic. It does no I/O, reads no clock and is not safe for concurrent use. Its driver begins each step,
// calls one method, and appends what that has written.
//
// A machine changes its state at once, ahead of the log. That is safe because the driver holds back every answer
// until all that was written before is committed, and throws the machine away if an append fails.
package machine

import (
	"cmp"
	"iter"
	"math"
	"time"

	"github.com/tidwall/btree"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

const (
	// MaxNameBytes is the longest id or name that a record can hold.
	MaxNameBytes = math.MaxInt16
	// MaxIDs bounds the groups, or the transactional ids, of one partition.
	MaxIDs = 100_000
)

// Record is a record of an internal topic. One without a value is a tombstone.
type Record struct{ Key, Value []byte }

// Machine is what a driver needs of either machine.
type Machine interface {
	// Base returns the part that the machines share.
	Base() *Core
	// Replay takes in a stored record. The producer is that of its transaction, or batch.NoProducer.
	Replay(record Record, producerID int64) error
	// EndTransaction takes in a marker.
	EndTransaction(producerID int64, commit bool)
	// Loaded follows the last record.
	Loaded()
	// Tick does whatever is due.
	Tick()
}

// Core is a machine's view of the world, its output, and its timers.
type Core struct {
	// Now and Image are set by the driver for each step.
	Now   time.Time
	Image *image.MetadataImage

	units [][]Record
	open  bool

	due    map[string]time.Time
	agenda *btree.BTreeG[appointment]
	// Chore is when something is due that belongs to no id, or zero.
	Chore time.Time
}

type appointment struct {
	at time.Time
	id string
}

// Base implements [Machine].
func (c *Core) Base() *Core { return c }

// Write adds records to the step's output. All up to the next Cut are stored together or not at all.
func (c *Core) Write(records ...Record) {
	if len(records) == 0 {
		return
	}
	if !c.open {
		c.units, c.open = append(c.units, nil), true
	}
	c.units[len(c.units)-1] = append(c.units[len(c.units)-1], records...)
}

// Cut marks a place where the output may be parted, since what comes before makes sense alone.
func (c *Core) Cut() { c.open = false }

// Take returns the step's output.
func (c *Core) Take() [][]Record {
	units := c.units
	c.units, c.open = nil, false
	return units
}

// WakeBy sees to it that Due yields an id no later than a time. So a deadline that is put off, as each heartbeat
// does, costs nothing here: whoever is woken too early asks again.
func (c *Core) WakeBy(id string, at time.Time) {
	if c.agenda == nil {
		c.due = map[string]time.Time{}
		c.agenda = btree.NewBTreeGOptions(func(a, b appointment) bool {
			return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.id, b.id)) < 0
		}, btree.Options{NoLocks: true})
	}
	if c.Passed(at) { // or Due could go on for ever
		at = at.Add(c.Now.Sub(at) + time.Millisecond)
	}
	if due, set := c.due[id]; !at.IsZero() && (!set || at.Before(due)) {
		c.Forget(id)
		c.due[id] = at
		c.agenda.Set(appointment{at, id})
	}
}

// Forget cancels an id's waking.
func (c *Core) Forget(id string) {
	if due, set := c.due[id]; set {
		c.agenda.Delete(appointment{due, id})
		delete(c.due, id)
	}
}

// Next returns when Tick is due, or zero.
func (c *Core) Next() time.Time {
	if len(c.due) == 0 {
		return c.Chore
	}
	first, _ := c.agenda.Min()
	if !c.Chore.IsZero() && c.Chore.Before(first.at) {
		return c.Chore
	}
	return first.at
}

// Due yields the ids whose time has come, and cuts the output after each.
func (c *Core) Due() iter.Seq[string] {
	return func(yield func(string) bool) {
		for len(c.due) > 0 {
			first, _ := c.agenda.Min()
			if !c.Passed(first.at) {
				return
			}
			if c.Forget(first.id); !yield(first.id) {
				return
			}
			c.Cut()
		}
	}
}

// Passed reports whether a deadline is set and has come.
func (c *Core) Passed(deadline time.Time) bool { return !deadline.IsZero() && !deadline.After(c.Now) }

// Refuse returns an error with one of Kafka's codes.
func Refuse(code *kerr.Error, format string, args ...any) error {
	return nodepb.Errorf(code.Code, format, args...)
}

// Millis is a length of time as Kafka's protocol gives it.
func Millis(ms int32) time.Duration { return time.Duration(ms) * time.Millisecond }
