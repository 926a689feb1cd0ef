// Package machinetest drives a coordinator's state machine from scripts, on fake time and with a log in memory.
//
// A script is in the format of github.com/cockroachdb/datadriven; go test -rewrite fills in the results. Each line
// of a "do" block is a command, with words and KEY=VALUE pairs. These are for any machine:
//
//	topic NAME COUNT   creates a topic, or adds partitions
//	delete-topic NAME
//	wait DURATION      lets time pass, with each tick at its moment
//	failover           loads a new machine from the log, compacted; with behind=N, on a clock that is N minutes slow
//
// After each command, machines that are loaded from the log, whole and compacted, must agree with the running one on
// all that is meant to last.
package machinetest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/broker/internal/coordinator/machine"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

// Start is when every script begins.
var Start = time.UnixMilli(1_800_000_000_000)

// entry is a record, or with no key a marker.
type entry struct {
	machine.Record
	producerID int64
	commit     bool
}

// Bench holds a machine and its surroundings.
type Bench[M machine.Machine] struct {
	T *testing.T
	// New makes an empty machine, and Lasting describes what a failover must not change.
	New     func() M
	Lasting func(M) string
	// Do carries out the commands that are the machine's own, and Stepped follows each step, if it is set.
	Do      func(Command)
	Stepped func()

	Machine  M
	Metadata *metatest.Log
	now      time.Time
	log      []entry
	topics   int
	said     []string
}

// Command is one line of a script.
type Command struct {
	Name  string
	Words []string
	pairs map[string]string
}

// Text returns a value, and whether it is given.
func (c Command) Text(key string) (string, bool) {
	value, given := c.pairs[key]
	return value, given
}

// Has reports whether a word or a key is given.
func (c Command) Has(word string) bool {
	_, given := c.pairs[word]
	return given || slices.Contains(c.Words, word)
}

// Number returns a value or its default.
func (c Command) Number(key string, fallback int) int {
	if n, err := strconv.Atoi(c.pairs[key]); err == nil {
		return n
	}
	return fallback
}

// List returns a value that is separated by commas. It is nil only if none is given.
func (c Command) List(key, fallback string) []string {
	value, given := c.pairs[key]
	if !given && fallback == "" {
		return nil
	} else if !given {
		value = fallback
	}
	return append([]string{}, strings.FieldsFunc(value, func(r rune) bool { return r == ',' })...)
}

// Code names an error's code.
func Code(err error) string {
	if err == nil {
		return "ok"
	}
	return CodeName(int16(err.(*nodepb.Error).GetCode())) //nolint:errorlint // a machine wraps nothing
}

// CodeName names one of Kafka's codes.
func CodeName(code int16) string {
	if code == 0 {
		return "ok"
	}
	return kerr.TypedErrorForCode(code).Message
}

// Say adds a line to the result of the command in hand.
func (b *Bench[M]) Say(format string, args ...any) {
	b.said = append(b.said, fmt.Sprintf(format, args...))
}

// Begin starts with an empty log and no topics.
func (b *Bench[M]) Begin() {
	b.now, b.Metadata, b.log, b.topics = Start, metatest.NewLog(b.T), nil, 0
	b.Metadata.Append(metatest.Founding())
	b.failOver()
}

// Run plays a script. A "new" block begins afresh.
func (b *Bench[M]) Run(path string, reset func()) {
	datadriven.RunTest(b.T, path, func(t *testing.T, block *datadriven.TestData) string {
		if b.T = t; block.Cmd == "new" {
			reset()
			b.Begin()
		}
		var result strings.Builder
		for line := range strings.Lines(block.Input) {
			for _, said := range b.Play(line) {
				fmt.Fprintf(&result, "%s: %s\n", strings.Fields(line)[0], said)
			}
		}
		return result.String()
	})
}

// Play carries out one command, and returns what it has said.
func (b *Bench[M]) Play(line string) []string {
	fields := strings.Fields(line)
	c := Command{Name: fields[0], pairs: map[string]string{}}
	for _, field := range fields[1:] {
		if key, value, paired := strings.Cut(field, "="); paired {
			c.pairs[key] = value
		} else {
			c.Words = append(c.Words, field)
		}
	}
	switch b.said = nil; c.Name {
	case "topic":
		count, err := strconv.Atoi(c.Words[1])
		require.NoError(b.T, err)
		b.sizeTopic(c.Words[0], count)
	case "delete-topic":
		b.Metadata.Append(metatest.RemoveTopic(b.Metadata.Image().Topics().ByName(c.Words[0]).ID()))
	case "wait":
		d, err := time.ParseDuration(c.Words[0])
		require.NoError(b.T, err)
		b.wait(d)
	case "failover":
		b.now = b.now.Add(-time.Duration(c.Number("behind", 0)) * time.Minute)
		b.failOver()
	default:
		b.Step(func() { b.Do(c) })
	}
	want := b.Lasting(b.begin(b.Machine))
	require.Equal(b.T, want, b.Lasting(b.load(b.log)), "loaded after %s", line)
	require.Equal(b.T, want, b.Lasting(b.load(compacted(b.log))), "compacted and loaded after %s", line)
	return b.said
}

func (b *Bench[M]) sizeTopic(name string, count int) {
	partitions := slices.Repeat([]image.Partition{metatest.Partition(1)}, count)
	if t := b.Metadata.Image().Topics().ByName(name); t != nil {
		b.Metadata.Append(image.PartitionsRecord(t.ID(), t.PartitionCount(), partitions[t.PartitionCount():]))
		return
	}
	b.topics++
	b.Metadata.Append(metatest.CreateTopic(metatest.ID(b.topics), name, partitions...)...)
}

func (b *Bench[M]) wait(d time.Duration) {
	end := b.now.Add(d)
	for next := b.Machine.Base().Next(); !next.IsZero() && !next.After(end); next = b.Machine.Base().Next() {
		if next.After(b.now) {
			b.now = next
		}
		b.Step(b.Machine.Tick)
		require.True(b.T, b.Machine.Base().Next().IsZero() || b.Machine.Base().Next().After(b.now), "a tick has left something due")
	}
	b.now = end
}

// Elapsed is the time since the start.
func (b *Bench[M]) Elapsed() time.Duration { return b.now.Sub(Start) }

func (b *Bench[M]) begin(m M) M {
	m.Base().Now, m.Base().Image = b.now, b.Metadata.Image()
	return m
}

// Step lets work use the machine, and stores what that writes.
func (b *Bench[M]) Step(work func()) {
	b.begin(b.Machine)
	work()
	for _, record := range slices.Concat(b.Machine.Base().Take()...) {
		b.log = append(b.log, entry{Record: record, producerID: batch.NoProducer})
	}
	if b.Stepped != nil {
		b.Stepped()
	}
}

// Records returns how many entries the log has.
func (b *Bench[M]) Records() int { return len(b.log) }

// AppendInTransaction stores records that the machine has decided on, and lets it replay them.
func (b *Bench[M]) AppendInTransaction(producerID int64, decided []machine.Record) {
	for _, record := range decided {
		b.log = append(b.log, entry{Record: record, producerID: producerID})
		require.NoError(b.T, b.Machine.Replay(record, producerID))
	}
}

// AppendMarker ends a transaction.
func (b *Bench[M]) AppendMarker(producerID int64, commit bool) {
	b.log = append(b.log, entry{producerID: producerID, commit: commit})
	b.Machine.EndTransaction(producerID, commit)
}

func (b *Bench[M]) failOver() {
	b.log = compacted(b.log)
	b.Machine = b.load(b.log)
	b.Step(b.Machine.Loaded)
}

func (b *Bench[M]) load(log []entry) M {
	m := b.New()
	for _, e := range log {
		if e.Key == nil {
			m.EndTransaction(e.producerID, e.commit)
		} else {
			require.NoError(b.T, m.Replay(e.Record, e.producerID))
		}
	}
	return b.begin(m)
}

// compacted leaves, before the first open transaction, only each key's last committed record, and no tombstone.
func compacted(log []entry) (kept []entry) {
	stable, aborted, outcomes := len(log), map[int]bool{}, map[int64]bool{}
	for i, e := range slices.Backward(log) {
		if commit, ended := outcomes[e.producerID]; e.Key == nil {
			outcomes[e.producerID] = e.commit
		} else if aborted[i] = ended && !commit; !ended && e.producerID != batch.NoProducer {
			stable = i
		}
	}
	last := map[string]int{}
	for i, e := range log[:stable] {
		if !aborted[i] {
			last[string(e.Key)] = i
		}
	}
	for i, e := range log {
		if i >= stable || e.Key == nil || !aborted[i] && last[string(e.Key)] == i && e.Value != nil {
			kept = append(kept, e)
		}
	}
	return kept
}
