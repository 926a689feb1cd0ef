// Package history is the record of a trial: what each client asked for and was told, and what the cluster held in
// the end. It knows nothing of how that is gathered or judged.
package history

import (
	"fmt"
	"time"
)

// Outcome is what a client knows of an operation's effect.
type Outcome string

// The outcomes. An operation that is Unknown may take effect at any later time, or never.
const (
	Done    Outcome = "done"
	Failed  Outcome = "failed"
	Unknown Outcome = "unknown"
)

// Span is when an operation began and ended, since the start of the trial.
type Span struct{ Began, Ended time.Duration }

// Partition names a partition.
type Partition struct {
	Topic string
	Index int32
}

func (p Partition) String() string { return fmt.Sprint(p.Topic, "/", p.Index) }

// Send is the write of one record.
type Send struct {
	Span
	// Value is written only once in a trial. Values rise in the order of the sends.
	Value int64
	// Producer is a client whose sends must keep their order.
	Producer  string
	Partition Partition
	// Key is set in a compacted topic, where each key has one writer. Tombstone deletes it.
	Key       string `json:",omitempty"`
	Tombstone bool   `json:",omitempty"`
	// Transaction is 0 for none. The outcome of a send says nothing of its transaction's.
	Transaction int64 `json:",omitempty"`
	// Source is the value that this record is a copy of, which it must be exactly once.
	Source  int64 `json:",omitempty"`
	Outcome Outcome
	// Offset counts if the send is Done.
	Offset int64
	Error  string `json:",omitempty"`
}

// Record is a record that was read. Its value is 0 if it is not one that a trial could have written.
type Record struct{ Offset, Value int64 }

// Poll is what one poll gave for one partition.
type Poll struct {
	At time.Duration
	// Consumer names a client for as long as it has the partition and does not seek.
	Consumer  string
	Partition Partition
	// Committed is set for read_committed.
	Committed bool `json:",omitempty"`
	// Transaction is the one that the poll is a part of, or 0.
	Transaction int64 `json:",omitempty"`
	// Group is the consumer's group, which commits only what it has polled.
	Group   string `json:",omitempty"`
	Records []Record
}

// Transaction is Done if it committed, and Failed if it aborted or its commit was never asked for. Its span is that of
// the commit or the abort.
type Transaction struct {
	Span
	ID      int64
	Outcome Outcome
	Error   string `json:",omitempty"`
}

// Trim is a request to delete the records before an offset.
type Trim struct {
	Span
	Partition Partition
	Offset    int64
	Outcome   Outcome
}

// Verb is a kind of [Change].
type Verb string

// The verbs.
const (
	// Create makes a topic with Argument partitions, and Grow raises their number to that.
	Create Verb = "create"
	Grow   Verb = "grow"
	Delete Verb = "delete"
	// Set gives a topic's setting the value Argument.
	Set Verb = "set"
	// Commit stores Argument as a group's offset.
	Commit Verb = "commit"
	// Put gives a setting of a group the value Argument.
	Put Verb = "put"
	// Look reads the State, after healing.
	Look Verb = "look"
)

// Refusal is why a [Change] Failed.
type Refusal string

// The refusals that tell of an object's state. Any other is "".
const (
	Exists   Refusal = "exists"
	Missing  Refusal = "missing"
	NoGrowth Refusal = "has as many"
)

// State is that of a topic, which has no partitions if it is missing, or of a group's offset.
type State struct{ Partitions, Value int64 }

// Change is an administrative request about a topic or a group, sent exactly once.
type Change struct {
	Span
	Object   string
	Verb     Verb
	Argument int64 `json:",omitempty"`
	Outcome  Outcome
	Refusal  Refusal `json:",omitempty"`
	State    State   `json:",omitzero"`
	Error    string  `json:",omitempty"`
}

// Log is a partition as clients read it after healing.
type Log struct {
	Partition Partition
	Compacted bool
	Start     int64
	// All is what read_uncommitted gave, and Committed what read_committed did.
	All, Committed []Record
	// Groups has the offsets that groups have committed here.
	Groups map[string]int64
}

// Entry is all that a replica holds at an offset.
type Entry struct {
	Offset, Timestamp, ProducerID int64
	LeaderEpoch                   int32
	Key, Value                    string
	Tombstone                     bool
}

// Replica is what one broker serves of a partition after healing, from where its leader's log starts.
type Replica struct {
	Broker    int32
	Partition Partition
	Compacted bool
	// End is the high watermark.
	End            int64
	All, Committed []Entry
}

// Event is a fault, a healing, or anything else that helps to explain a trial.
type Event struct {
	At   time.Duration
	What string
}

// History is all that is known of a trial. Each client's entries are in its own order.
type History struct {
	Sends        []*Send
	Polls        []Poll
	Transactions []*Transaction
	Trims        []Trim
	Changes      []Change
	// Alarms are errors by which a client says that data was lost, or that it cannot go on.
	Alarms []Event
	Events []Event
	Logs   []Log
}
