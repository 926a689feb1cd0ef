package check

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/balsa/balsa/test/faults/history"
)

// afterHealing is the time of the final reads.
const afterHealing time.Duration = math.MaxInt64

// judge is a history with its indexes.
type judge struct {
	*Violations
	*history.History
	sends        map[int64]*history.Send
	transactions map[int64]*history.Transaction
	logs         map[history.Partition]*history.Log
	// offsets has the place of each value that was acknowledged or read. It is filled by places.
	offsets map[int64]int64
	// kept has the values that read_committed gave in the end.
	kept map[int64]bool
}

func newJudge(v *Violations, h *history.History) *judge {
	j := &judge{
		Violations: v, History: h, sends: map[int64]*history.Send{}, transactions: map[int64]*history.Transaction{},
		logs: map[history.Partition]*history.Log{}, offsets: map[int64]int64{}, kept: map[int64]bool{},
	}
	for _, send := range h.Sends {
		j.sends[send.Value] = send
	}
	for _, transaction := range h.Transactions {
		j.transactions[transaction.ID] = transaction
	}
	for i, log := range h.Logs {
		j.logs[log.Partition] = &h.Logs[i]
		for _, r := range log.Committed {
			j.kept[r.Value] = true
		}
	}
	return j
}

// reads yields the polls, and then the final reads as if they were polls too.
func (j *judge) reads() iter.Seq[*history.Poll] {
	return func(yield func(*history.Poll) bool) {
		for i := range j.Polls {
			if !yield(&j.Polls[i]) {
				return
			}
		}
		for _, log := range j.Logs {
			if !yield(&history.Poll{At: afterHealing, Consumer: "the final read_uncommitted", Partition: log.Partition, Records: log.All}) ||
				!yield(&history.Poll{At: afterHealing, Consumer: "the final read_committed", Partition: log.Partition, Records: log.Committed, Committed: true}) {
				return
			}
		}
	}
}

// fate is the outcome of a send, taking its transaction's into account.
func (j *judge) fate(send *history.Send) history.Outcome {
	if transaction := j.transactions[send.Transaction]; transaction != nil && transaction.Outcome != history.Done && send.Outcome != history.Failed {
		return transaction.Outcome
	}
	return send.Outcome
}

// mustKeep reports whether the final log would still have to hold a record at an offset.
func (j *judge) mustKeep(p history.Partition, offset int64) bool {
	log := j.logs[p]
	return log != nil && !log.Compacted && offset >= log.Start
}

// from returns the records from an offset on.
func from(records []history.Record, offset int64) []history.Record {
	i, _ := slices.BinarySearchFunc(records, offset, func(r history.Record, offset int64) int { return cmp.Compare(r.Offset, offset) })
	return records[i:]
}

func visible(log *history.Log, committed bool) []history.Record {
	if committed {
		return log.Committed
	}
	return log.All
}

// told puts a send into words, if that is ever needed.
type told struct{ *history.Send }

func (s told) String() string {
	text := fmt.Sprintf("value %d (sent by %s to %s at %.3f s", s.Value, s.Producer, s.Partition, s.Began.Seconds())
	if s.Transaction != 0 {
		text += fmt.Sprint(" in transaction ", s.Transaction)
	}
	if s.Outcome == history.Done {
		return fmt.Sprintf("%s, acknowledged at %.3f s with offset %d)", text, s.Ended.Seconds(), s.Offset)
	}
	return fmt.Sprintf("%s, %s: %s)", text, s.Outcome, s.Error)
}
