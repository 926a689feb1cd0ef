package interop

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	trialTopic = "trial"
	// trialPartitions leaves every member a partition, even while a third of them rest.
	trialPartitions = 12
)

// offsets has one for each partition of the trial's topic.
type offsets [trialPartitions]int64

type member struct {
	group string
	id    int
}

// mark is how far the producer has come. It is not writing to the partitions that are resting.
type mark struct {
	written offsets
	resting [trialPartitions]bool
}

// ledger is what the producer has written, and what the members say they have read and committed.
// A record's value is its number in its partition, and so its offset.
type ledger struct {
	mu       sync.Mutex
	producer mark
	// seen is the offset below which a group has seen every record.
	seen            map[string]offsets
	groupCommits    map[string]offsets
	memberCommits   map[member]offsets
	memberPositions map[member]offsets
	fault           error
}

func newLedger() *ledger {
	return &ledger{
		seen: map[string]offsets{}, groupCommits: map[string]offsets{},
		memberCommits: map[member]offsets{}, memberPositions: map[member]offsets{},
	}
}

func (l *ledger) nextRecords() (records []*kgo.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for partition, offset := range l.producer.written {
		if !l.producer.resting[partition] {
			records = append(records, &kgo.Record{Topic: trialTopic, Partition: int32(partition), Value: fmt.Append(nil, offset)})
			l.producer.written[partition]++
		}
	}
	return records
}

// rest has the producer leave out every third partition, or none again.
func (l *ledger) rest(resting bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for partition := 0; partition < trialPartitions; partition += 3 {
		l.producer.resting[partition] = resting
	}
}

func (l *ledger) mark() mark {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producer
}

// read notes a record that a member has been given, before it commits that.
func (l *ledger) read(m member, partition int32, offset int64, value string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	seen, positions, committed := l.seen[m.group], l.memberPositions[m], l.groupCommits[m.group][partition]
	var wrong string
	switch {
	case value != fmt.Sprint(offset):
		wrong = "with the value " + value
	case offset > seen[partition]:
		wrong = fmt.Sprintf("but the group has not seen offset %d", seen[partition])
	case offset < committed && (offset == 0 || offset != positions[partition]):
		// Only where a member starts counts: one that has been expelled reads on until it learns of that.
		wrong = fmt.Sprintf("but a commit of offset %d had been acknowledged", committed)
	}
	if wrong != "" {
		l.fault = cmp.Or(l.fault, fmt.Errorf("member %v read offset %d of partition %d, %s", m, offset, partition, wrong))
	}
	seen[partition], positions[partition] = max(seen[partition], offset+1), offset+1
	l.seen[m.group], l.memberPositions[m] = seen, positions
}

// committed notes a commit that has been acknowledged.
func (l *ledger) committed(m member, partition int32, offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	ofGroup, ofMember := l.groupCommits[m.group], l.memberCommits[m]
	ofGroup[partition], ofMember[partition] = max(ofGroup[partition], offset), offset
	l.groupCommits[m.group], l.memberCommits[m] = ofGroup, ofMember
}

func (l *ledger) fail(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fault = cmp.Or(l.fault, err)
}

func (l *ledger) firstFault() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fault
}

func (l *ledger) acknowledged(group string) offsets {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.groupCommits[group]
}

func (l *ledger) committedPast(group string, members []int, past mark) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for partition, offset := range l.groupCommits[group] {
		if !past.resting[partition] && offset <= past.written[partition] {
			return fmt.Errorf("partition %d is committed up to %d, and not past %d", partition, offset, past.written[partition])
		}
	}
	for _, id := range members {
		active := false
		for partition, offset := range l.memberCommits[member{group, id}] {
			active = active || offset > past.written[partition]
		}
		if !active {
			return fmt.Errorf("member %d has committed nothing new", id)
		}
	}
	return nil
}

func (l *ledger) sawAll(group string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.seen[group] != l.producer.written {
		return fmt.Errorf("it has seen %v of %v", l.seen[group], l.producer.written)
	}
	return nil
}
