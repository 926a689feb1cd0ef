package kraft

import (
	"errors"
	"fmt"

	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// maxTransactionBytes bounds a transaction, which is held until its end. The largest that Kafka writes is the
// migration from ZooKeeper, at some 100 bytes a partition.
const maxTransactionBytes = 256 << 20

// transaction is a run of records, over any number of batches, that counts only once it has ended.
type transaction struct {
	name           string
	first          int64
	records, bytes int
}

func (t *transaction) String() string {
	name := ""
	if t.name != "" {
		name = fmt.Sprintf(" %.*q", maxNoteRunes, t.name)
	}
	return fmt.Sprintf("the transaction%s from offset %d", name, t.first)
}

// dropped tells what became of a transaction that does not count.
func (t *transaction) dropped(fate string) Notice {
	return Notice(fmt.Sprintf("%s %s; records not applied: %d", t, fate, t.records))
}

// take feeds what a batch completes.
func (r *replay) take(b batch) error {
	if b.epoch != r.leader.Epoch {
		r.leader = raftlog.Leader{ID: raftlog.NoLeader, Epoch: b.epoch}
	}
	for _, raw := range b.records {
		if raw.offset < r.next { // a snapshot may end within a batch
			continue
		}
		if err := r.takeRecord(raw, b.timeMs); err != nil {
			return err
		}
	}
	if r.next = b.last + 1; r.open != nil {
		return nil
	}
	return r.step(b.last, b.timeMs, "")
}

func (r *replay) takeRecord(raw record, timeMs int64) error {
	where := place{offset: raw.offset}
	record, understood := decode(raw, where, &r.skipped)
	switch {
	case !understood:
		r.draft.contents.count("unreadable record")
		return nil
	case record.kind == beginTransaction:
		if r.open != nil {
			r.draft.misfit(record.name, place{offset: r.open.first}, errors.New("another transaction begins before its end, so none of its records count"))
			r.rollBack()
		} else if raw.offset > r.next { // what came before it in the batch stands on its own
			if err := r.step(raw.offset-1, timeMs, ""); err != nil {
				return err
			}
		}
		r.draft.apply(record, where)
		r.open = &transaction{name: r.draft.label, first: raw.offset}
		r.draft.label = ""
		return nil
	case record.kind != endTransaction && record.kind != abortTransaction:
		return r.apply(record, raw)
	case r.open == nil:
		r.draft.misfit(record.name, where, errors.New("no transaction is open"))
		return nil
	}

	r.draft.apply(record, where)
	prefix := "a transaction with "
	if record.kind == abortTransaction {
		fate := "was aborted"
		if r.draft.label != "" {
			fate += fmt.Sprintf(" (%.*q)", maxNoteRunes, r.draft.label)
		}
		notice := r.open.dropped(fate)
		if r.aborted++; r.aborted <= maxAborted {
			r.report(notice)
		}
		r.rollBack()
		prefix = string(notice)
	}
	r.open = nil
	return r.step(raw.offset, timeMs, prefix)
}

func (r *replay) apply(record decoded, raw record) error {
	r.draft.apply(record, place{offset: raw.offset})
	if elected := r.draft.elected; elected != nil {
		r.leader.ID, r.draft.elected = *elected, nil
	}
	if r.open == nil || raw.control {
		return nil
	}
	if r.open.records, r.open.bytes = r.open.records+1, r.open.bytes+len(raw.value); r.open.bytes > maxTransactionBytes {
		return fmt.Errorf("%s has over %d MiB, which is too much to hold", r.open, maxTransactionBytes>>20)
	}
	return nil
}

func (r *replay) rollBack() { r.draft = newDraft(r.draft.base, &r.skipped) }

// step feeds the draft as a batch at an offset, unless that offset has been fed.
func (r *replay) step(offset, timeMs int64, prefix string) error {
	previous, d := r.image, r.draft
	if previous != nil && previous.Provenance().Position.Offset == offset {
		return nil
	}
	r.reach(d.finish(r.provenance(offset, timeMs)))
	if previous == nil { // which has to bring what every image begins with
		return r.feed.Restore(r.image.Snapshot())
	}
	return r.feed.Commit(position(offset), &metadatapb.Batch{
		Previous: previous.Provenance().Position.Proto(), ControllerId: r.leader.ID, ControllerEpoch: r.leader.Epoch,
		Fingerprint: r.image.Fingerprint().Sums(),
		Operations: []*metadatapb.Operation{
			{TimeMs: timeMs, Cause: &metadatapb.Cause{Summary: prefix + d.contents.String()}, Records: d.records},
		},
	})
}
