package check

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/balsa/balsa/test/faults/history"
)

var here = history.Partition{Topic: "t"}

// story builds the history of one partition. Each step takes a second.
type story struct {
	history.History
	now time.Duration
}

func (s *story) span() history.Span {
	s.now += time.Second
	return history.Span{Began: s.now, Ended: s.now + time.Millisecond}
}

// send numbers the values from 1.
func (s *story) send(outcome history.Outcome, offset int64) *history.Send {
	send := &history.Send{Span: s.span(), Value: int64(len(s.Sends) + 1), Producer: "p", Partition: here, Outcome: outcome, Offset: offset}
	s.Sends = append(s.Sends, send)
	return send
}

// acked sends values that are acknowledged with these offsets.
func (s *story) acked(offsets ...int64) {
	for _, offset := range offsets {
		s.send(history.Done, offset)
	}
}

// end ends a transaction of some values. They are numbered from 101.
func (s *story) end(outcome history.Outcome, values ...int64) {
	transaction := &history.Transaction{Span: s.span(), ID: int64(len(s.Transactions) + 101), Outcome: outcome}
	s.Transactions = append(s.Transactions, transaction)
	for _, value := range values {
		s.Sends[value-1].Transaction = transaction.ID
	}
}

// records takes a value for each offset, or 0 for none.
func records(values ...int64) (all []history.Record) {
	for offset, value := range values {
		if value != 0 {
			all = append(all, history.Record{Offset: int64(offset), Value: value})
		}
	}
	return all
}

func (s *story) poll(consumer string, values ...int64) *history.Poll {
	s.Polls = append(s.Polls, history.Poll{At: s.span().Began, Consumer: consumer, Partition: here, Committed: true, Records: records(values...)})
	return &s.Polls[len(s.Polls)-1]
}

func (s *story) final(values ...int64) *history.Log {
	s.Logs = []history.Log{{Partition: here, All: records(values...), Committed: records(values...)}}
	return &s.Logs[0]
}

func (s *story) change(verb history.Verb, argument int64, outcome history.Outcome) *history.Change {
	s.Changes = append(s.Changes, history.Change{Span: s.span(), Object: "o", Verb: verb, Argument: argument, Outcome: outcome})
	return &s.Changes[len(s.Changes)-1]
}

func (s *story) keyed() {
	for _, send := range s.Sends {
		send.Key = "k"
	}
	s.Logs[0].Compacted = true
}

func TestHistories(t *testing.T) {
	const done, failed, unknown = history.Done, history.Failed, history.Unknown
	for _, c := range []struct {
		name   string
		tell   func(*story)
		broken []Invariant
	}{
		{"gaps, and unknown writes either way", func(s *story) {
			s.acked(0, 2)
			s.send(unknown, 0)
			s.send(unknown, 0)
			s.send(failed, 0)
			s.poll("c", 1)
			s.poll("c", 0, 0, 2, 4)
			s.final(1, 0, 2, 4)
		}, nil},
		{"two values at one offset", func(s *story) { s.acked(0); s.send(unknown, 0).Producer = "q"; s.poll("c", 2) }, []Invariant{Agreement}},
		{"a value from nowhere", func(s *story) { s.final(7) }, []Invariant{Agreement}},
		{"a duplicate", func(s *story) { s.acked(0); s.final(1, 1) }, []Invariant{NoDuplicates}},
		{"a hole", func(s *story) { s.acked(0, 1); s.final(0, 2) }, []Invariant{NoHoles}},
		{"a lost tail", func(s *story) { s.acked(0, 1); s.final(1) }, []Invariant{NoLoss}},
		{"an unknown write that is read and then lost", func(s *story) { s.send(unknown, 0); s.poll("c", 1); s.final() }, []Invariant{NoLoss}},
		{"a failed write is read", func(s *story) { s.send(failed, 0); s.final(1) }, []Invariant{NoAbortedRead}},
		{"an aborted write is read", func(s *story) { s.acked(0); s.end(failed, 1); s.final(1) }, []Invariant{NoAbortedRead}},
		{"only read_uncommitted reads an aborted write", func(s *story) {
			s.acked(0)
			s.poll("c", 1).Committed = false
			s.end(failed, 1)
			s.final(1).Committed = nil
		}, nil},
		{"a skip within a poll", func(s *story) { s.acked(0, 1, 2); s.poll("c", 1, 0, 3); s.final(1, 2, 3) }, []Invariant{NoSkips}},
		{"a skip between polls", func(s *story) { s.acked(0, 1, 2); s.poll("c", 1); s.poll("c", 0, 0, 3); s.final(1, 2, 3) }, []Invariant{NoSkips}},
		{"going back", func(s *story) { s.acked(0, 1); s.poll("c", 1, 2); s.poll("c", 0, 2) }, []Invariant{NoSkips}},
		{"going back with a new assignment", func(s *story) { s.acked(0, 1); s.poll("c", 1, 2); s.poll("d", 0, 2) }, nil},
		{"a group commits past what it read", func(s *story) {
			s.acked(0, 1)
			s.poll("c", 0, 2).Group = "g"
			s.final(1, 2).Groups = map[string]int64{"g": 2}
		}, []Invariant{NoSkips}},
		{"reordering", func(s *story) { s.send(unknown, 0); s.acked(0); s.final(2, 1) }, []Invariant{Order}},
		{"a torn transaction", func(s *story) { s.acked(0, 1); s.end(unknown, 1, 2); s.final(1, 2).Committed = records(1) }, []Invariant{Atomicity}},
		{"interleaved transactions", func(s *story) { s.acked(0, 1, 2, 3); s.end(done, 1, 4); s.end(unknown, 2, 3); s.final(1, 2, 3, 4) }, nil},
		{"a transaction reads its own write", func(s *story) { s.acked(0); s.end(done, 1); s.poll("c", 1).Transaction = 101 }, []Invariant{NoDirtyRead}},
		{"a read before the commit", func(s *story) { s.acked(0); s.poll("c", 1); s.end(done, 1) }, []Invariant{NoDirtyRead}},
		{"circular information", func(s *story) {
			s.acked(0, 1)
			s.end(done, 1)
			s.end(done, 2)
			s.poll("c", 0, 2).Transaction = 101
			s.poll("d", 1).Transaction = 102
		}, []Invariant{NoCycles}},
		{"a copy made twice", func(s *story) { s.acked(0); s.send(done, 1).Source = 1; s.send(done, 2).Source = 1; s.final(1, 2, 3) }, []Invariant{ExactlyOnce}},
		{"a copy left out", func(s *story) { s.acked(0, 1); s.send(done, 2).Source = 2; s.final(1, 2, 3) }, []Invariant{ExactlyOnce}},
		{"compaction", func(s *story) { s.acked(0, 1); s.send(unknown, 0); s.final(0, 2); s.keyed() }, nil},
		{"a deletion", func(s *story) { s.acked(0); s.send(unknown, 0).Tombstone = true; s.final(); s.keyed() }, nil},
		{"a lost key", func(s *story) { s.acked(0); s.final(); s.keyed() }, []Invariant{Compaction}},
		{"a deleted key comes back", func(s *story) { s.acked(0); s.send(done, 1).Tombstone = true; s.final(1); s.keyed() }, []Invariant{Compaction}},
		{"a cut", func(s *story) {
			s.acked(0, 1)
			s.Trims = []history.Trim{{Partition: here, Offset: 1, Outcome: unknown}}
			s.final(0, 2).Start = 1
		}, nil},
		{"a cut that nobody asked for", func(s *story) { s.acked(0, 1); s.final(0, 2).Start = 1 }, []Invariant{Trimming}},
		{"a cut is undone", func(s *story) { s.Trims = []history.Trim{{Partition: here, Offset: 1, Outcome: done}}; s.final() }, []Invariant{Trimming}},
		{"an alarm", func(s *story) { s.Alarms = []history.Event{{What: "data loss"}} }, []Invariant{NoAlarms}},
		{"an unknown change takes effect late", func(s *story) {
			s.change(history.Create, 1, done)
			s.change(history.Delete, 0, unknown)
			s.change(history.Grow, 3, done)
			s.change(history.Grow, 2, failed).Refusal = history.NoGrowth
			s.change(history.Create, 2, done)
			s.change(history.Delete, 0, failed)
			s.change(history.Set, 9, done)
			s.change(history.Look, 0, done).State = history.State{Partitions: 2, Value: 9}
		}, nil},
		{"a topic is created twice", func(s *story) { s.change(history.Create, 1, done); s.change(history.Create, 1, done) }, []Invariant{Linearizable}},
		{"a stale refusal", func(s *story) {
			s.change(history.Create, 1, done)
			s.change(history.Delete, 0, failed).Refusal = history.Missing
		}, []Invariant{Linearizable}},
		{"a lost commit", func(s *story) {
			s.change(history.Commit, 1, done)
			s.change(history.Commit, 2, done)
			s.change(history.Look, 0, done).State.Value = 1
		}, []Invariant{Linearizable}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var s story
			var found Violations
			c.tell(&s)
			found.History(&s.History)
			var broken []Invariant
			for _, v := range found.List() {
				broken = append(broken, v.Invariant)
			}
			assert.Equal(t, c.broken, broken, "%+v", found.List())
		})
	}
}

func TestTheEarliestBreachIsTold(t *testing.T) {
	var v Violations
	v.Add(Order, 5, "later")
	v.Add(NoLoss, 4, "other")
	v.Add(Order, 3, "first")
	assert.Equal(t, []Violation{{Order, 3, "first", 1}, {NoLoss, 4, "other", 0}}, v.List())
}

func TestReplicas(t *testing.T) {
	old, current := history.Entry{Offset: 0, Key: "k", Value: "old"}, history.Entry{Offset: 1, Key: "k", Value: "new"}
	tombstone := history.Entry{Offset: 2, Key: "k", Tombstone: true}
	compare := func(compacted bool, one, other []history.Entry) error {
		return Replicas([]history.Replica{{Compacted: compacted, All: one, Committed: one}, {Compacted: compacted, All: other, Committed: other}})
	}
	assert.NoError(t, compare(false, []history.Entry{old, current}, []history.Entry{old, current}))
	assert.ErrorContains(t, compare(false, []history.Entry{old, current}, []history.Entry{old}), "nothing more")
	assert.Error(t, compare(false, []history.Entry{old, current}, []history.Entry{current}))
	assert.NoError(t, compare(true, []history.Entry{old, current}, []history.Entry{current}))
	assert.NoError(t, compare(true, []history.Entry{current, tombstone}, nil))
	assert.Error(t, compare(true, []history.Entry{current}, nil))
	assert.ErrorContains(t, Replicas([]history.Replica{{End: 1}, {End: 2}}), "ends at offset 1")
	assert.Error(t, Replicas([]history.Replica{{All: []history.Entry{old}}, {All: []history.Entry{old}, Committed: []history.Entry{old}}}))
}
