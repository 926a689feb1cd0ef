package storage

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/records"
)

func transactional(id int64, epoch int16, sequence int32, pairs ...string) batch.Batch {
	return build(batch.Header{Attributes: batch.Transactional, ProducerID: id, ProducerEpoch: epoch, BaseSequence: sequence}, batch.Uncompressed, nowMs(), pairs...)
}

func marker(id int64, epoch int16, outcome batch.Outcome, coordinatorEpoch int32) batch.Batch {
	return batch.NewMarker(id, epoch, batch.Marker{Outcome: outcome, CoordinatorEpoch: coordinatorEpoch}, nowMs())
}

// vouched takes a guard as if the coordinator had agreed.
func (r *rig) vouched(b batch.Batch) records.Guard {
	end, _ := r.Guard(b.Header())
	return records.Guard{LeaderEpoch: r.epoch, Offset: end, Verified: true, CoordinatorEpoch: math.MaxInt32}
}

// enlist adds to a producer's transaction, and finish ends that. Neither commits.
func (r *rig) enlist(id int64, pairs string) {
	b := transactional(id, 0, batch.NoSequence, strings.Fields(pairs)...)
	must(r.AppendGuarded(r.epoch, b, r.vouched(b)))
}

func (r *rig) finish(id int64, outcome batch.Outcome) { r.add(marker(id, 0, outcome, 0)) }

func (r *rig) commitAll() { r.Commit(r.Position().End.Offset) }

func (r *rig) stableOffset() int64 {
	_, stable := r.Stable()
	return stable
}

func (r *rig) refuses(code *kerr.Error, b batch.Batch, guard records.Guard) {
	_, err := r.AppendGuarded(r.epoch, b, guard)
	var refusal *nodepb.Error
	require.ErrorAs(r.t, err, &refusal)
	require.Equal(r.t, code, kerr.TypedErrorForCode(int16(refusal.GetCode())))
}

// readCommitted reads as a consumer does, so many bytes at a time.
func (r *rig) readCommitted(offset int64, maxBytes int) (seen []string) {
	for stable := r.stableOffset(); ; {
		span := must(r.Read(offset, stable, maxBytes, true))
		if span == nil {
			return seen
		}
		aborts, skipped := must(span.Aborted()), map[int64]bool{}
		for _, b := range split(must(span.AppendTo(nil))) {
			h := b.Header()
			aborts = slices.DeleteFunc(aborts, func(a records.Aborted) bool {
				skipped[a.ProducerID] = skipped[a.ProducerID] || a.FirstOffset < h.End()
				return a.FirstOffset < h.End()
			})
			if h.Marker.Outcome == batch.Aborted {
				delete(skipped, h.ProducerID)
			}
			if !h.Attributes.Has(batch.Control) && (!h.Attributes.Has(batch.Transactional) || !skipped[h.ProducerID]) {
				for _, record := range recordsOf([]batch.Batch{b}, offset) {
					seen = append(seen, record.key+"="+record.value)
				}
			}
		}
		offset = span.End()
	}
}

func (r *rig) markers() (count int) {
	for _, b := range split(r.all()) {
		if b.Header().Marker.Outcome != batch.Undecided {
			count++
		}
	}
	return count
}

func TestTheStableOffsetWaitsForACommittedMarker(t *testing.T) {
	r := newRig(t)
	r.commit("a=0")
	r.enlist(1, "a=1")
	r.enlist(2, "a=2")
	r.commit("a=3")
	require.EqualValues(t, 1, r.stableOffset())
	r.finish(1, batch.Aborted)
	require.EqualValues(t, 1, r.stableOffset())
	r.commitAll()
	require.EqualValues(t, 2, r.stableOffset())
	r.reopen()
	require.Equal(t, []records.Producer{
		{ID: 1, LastSequence: -1, TransactionStart: -1, LastTimestamp: r.Producers()[0].LastTimestamp},
		{ID: 2, LastSequence: -1, TransactionStart: 2, LastTimestamp: r.Producers()[1].LastTimestamp, CoordinatorEpoch: -1},
	}, r.Producers())
	r.finish(2, batch.Committed)
	r.commitAll()
	require.Equal(t, []string{"a=0", "a=2", "a=3"}, r.readCommitted(0, 1000))
}

func TestAGuardFailsOnceItsTransactionHasEnded(t *testing.T) {
	r := newRig(t)
	late := transactional(1, 0, 0, "a=1")
	r.refuses(kerr.InvalidTxnState, late, records.Guard{})
	guard := r.vouched(late)
	r.add(marker(1, 0, batch.Aborted, 5))
	r.refuses(kerr.InvalidTxnState, late, guard)

	guard = r.vouched(late)
	guard.CoordinatorEpoch = 4
	r.refuses(kerr.NotEnoughReplicas, late, guard)

	guard = r.vouched(late)
	r.lead(1)
	_, err := r.AppendGuarded(1, late, guard)
	require.ErrorIs(t, err, ErrFenced)

	must(r.AppendGuarded(1, late, r.vouched(late)))
	r.add(transactional(1, 0, 1, "a=2"))
	r.refuses(kerr.InvalidTxnState, sequenced(1, 0, 2, "a=3"), records.Guard{})
}

func TestWithEpochsForEachTransactionOnlyItsOwnMarkerFencesABatch(t *testing.T) {
	r, b := newRig(t), transactional(1, 1, 0, "a=1")
	guard := r.vouched(b)
	guard.Bumps = true
	r.add(marker(1, 1, batch.Committed, 0))
	must(r.AppendGuarded(0, b, guard))
	r.add(marker(1, 2, batch.Aborted, 0))
	r.refuses(kerr.InvalidProducerEpoch, transactional(1, 1, 1, "a=2"), guard)
}

func TestALaterBatchCannotOvertakeOneThatWaitsForItsCoordinator(t *testing.T) {
	r := newRig(t)
	first, second := transactional(1, 0, 7, "a=1"), transactional(1, 0, 8, "a=2")
	r.Guard(first.Header())
	r.refuses(kerr.OutOfOrderSequenceNumber, second, r.vouched(second))
	must(r.AppendGuarded(0, first, r.vouched(first)))
	r.add(second)

	// KAFKA-18202: with an epoch for each transaction, the first batch is known.
	unknown := transactional(2, 3, 1, "a=3")
	guard := r.vouched(unknown)
	guard.Bumps = true
	r.refuses(kerr.OutOfOrderSequenceNumber, unknown, guard)
}

func TestKAFKA19999AMarkerMayBeRepeatedButEndsNoLaterTransaction(t *testing.T) {
	r, bumps := newRig(t), records.Guard{Bumps: true}
	open := func(epoch int16) {
		b := transactional(1, epoch, 0, "a=1")
		must(r.AppendGuarded(0, b, r.vouched(b)))
	}
	open(0)
	must(r.AppendGuarded(0, marker(1, 1, batch.Committed, 3), bumps))
	must(r.AppendGuarded(0, marker(1, 1, batch.Committed, 4), bumps))
	r.refuses(kerr.TransactionCoordinatorFenced, marker(1, 1, batch.Committed, 3), bumps)
	r.refuses(kerr.InvalidProducerEpoch, transactional(1, 0, 1, "a=2"), r.vouched(transactional(1, 0, 1)))
	open(1)
	r.refuses(kerr.InvalidProducerEpoch, marker(1, 1, batch.Committed, 4), bumps)
	r.refuses(kerr.InvalidProducerEpoch, marker(1, 0, batch.Committed, 4), records.Guard{})
}

func TestAProducerWithAnOpenTransactionNeverExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(s *Settings) { s.ProducerExpiryMs = 1 })
		r.enlist(1, "a=1")
		r.finish(2, batch.Aborted)
		time.Sleep(time.Second)
		r.retain()
		require.Len(t, r.Producers(), 2, "a guard may still be held against the marker")
		time.Sleep(time.Hour)
		r.retain()
		require.Len(t, r.Producers(), 1)
	})
}

func TestKAFKA14055AKeyLikeAMarkersDoesNotReplaceIt(t *testing.T) {
	r := newRig(t, compacted)
	r.commit("\x00\x00\x00\x01=before")
	r.enlist(1, "a=1")
	r.finish(1, batch.Committed)
	r.enlist(2, "b=1")
	r.finish(2, batch.Aborted)
	r.commit("\x00\x00\x00\x00=after", "end=")
	r.compact()
	require.Equal(t, 2, r.markers())
	require.Equal(t, []string{"\x00\x00\x00\x01=before", "a=1", "\x00\x00\x00\x00=after", "end="}, r.readCommitted(0, 1000))
}

func TestKAFKA8351AMarkerOutlivesItsRecordsInOtherSegments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, compacted)
		age := func() {
			for range 3 {
				r.commit("end=")
				r.configure(func(s *Settings) { s.MinDirtyRatio = 0 })
				r.compact()
				time.Sleep(2 * time.Hour)
			}
		}
		r.enlist(1, "a=1")
		r.finish(1, batch.Committed)
		age()
		require.Equal(t, 1, r.markers())

		r.commit("a=2")
		r.configure(merging)
		r.SetOutOfSync(true)
		age()
		require.Equal(t, 1, r.markers(), "a replica that is away may have the record, and need the marker")
	})
}

func TestMarkersGoWhenTheirRecordsHaveAndAllReplicasKnow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, compacted, merging)
		r.commit("a=0")
		r.enlist(1, "a=1")
		r.finish(1, batch.Aborted)
		r.enlist(1, "b=1")
		r.finish(1, batch.Committed)
		r.commit("b=2")
		r.configure(compacted)
		r.commit("end=")
		r.SetOutOfSync(true)
		r.compact()
		time.Sleep(2 * time.Hour)
		require.Zero(t, r.compact())
		require.Equal(t, 2, r.markers())
		r.SetOutOfSync(false)
		require.Equal(t, 1, r.compact())
		require.Equal(t, "0:a=0 4:() 5:b=2 6:end=", r.show(), "a header tells followers the producer's epoch")
	})
}

func TestACutDoesNotReopenATransactionThatCompactionHasRemoved(t *testing.T) {
	r := newRig(t, compacted, merging)
	r.commit("x=0")
	r.enlist(1, "a=1")
	r.commit("a=2")
	r.configure(compacted)
	r.finish(1, batch.Committed)
	r.commit("end=")
	r.compact()
	require.NoError(t, r.Truncate(0, 3))
	require.EqualValues(t, 3, r.stableOffset())
}

func TestAFullListOfAbortsBeginsASegment(t *testing.T) {
	r := newRig(t)
	for range maxAborts + 1 {
		r.enlist(1, "a=1")
		r.finish(1, batch.Aborted)
	}
	r.commit("a=2")
	require.Len(t, r.names(r.folder, abortsSuffix), 1)
	require.Equal(t, []string{"a=2"}, r.readCommitted(0, 100_000))
}

// step is one batch of a model's log: a record, or with no text a marker.
type step struct {
	producer int64
	text     string
	outcome  batch.Outcome
}

// visible returns a model's stable offset, and the committed records below it.
func visible(log []step) (stable int64, seen []string) {
	stable, outcomes := int64(len(log)), map[int64]batch.Outcome{batch.NoProducer: batch.Committed}
	for i, s := range slices.Backward(log) {
		switch {
		case s.text == "":
			outcomes[s.producer] = s.outcome
		case outcomes[s.producer] == batch.Undecided:
			stable, seen = int64(i), nil
		case outcomes[s.producer] == batch.Committed:
			seen = append(seen, s.text)
		}
	}
	slices.Reverse(seen)
	return stable, seen
}

func latest(seen []string) map[string]string {
	values := map[string]string{}
	for _, pair := range seen {
		key, value, _ := strings.Cut(pair, "=")
		values[key] = value
	}
	return values
}

// TestReadersSeeWhatWasCommitted holds a leader, and a follower that begins late, to a model through cuts, crashes,
// compaction and the loss of derived files.
func TestReadersSeeWhatWasCommitted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		compacts := rapid.Bool().Draw(t, "compacts")
		r := newRig(t, small, func(s *Settings) { s.Compact, s.DeleteRetentionMs, s.MinDirtyRatio = compacts, 0, 0 })
		var log []step
		check := func(r *rig) {
			r.commitAll()
			stable, want := visible(log)
			got := r.readCommitted(0, rapid.SampledFrom([]int{1, 200, 10_000}).Draw(t, "bytes"))
			require.Equal(t, stable, r.stableOffset())
			require.Subset(t, want, got)
			require.True(t, maps.Equal(latest(want), latest(got)), "want %v, got %v", want, got)
			require.True(t, compacts || slices.Equal(want, got))
		}
		written, producers := 0, rapid.Int64Range(1, 3)
		record := func(producer int64) string {
			written++
			log = append(log, step{producer: producer, text: fmt.Sprintf("%c=%d", 'a'+rapid.IntRange(0, 3).Draw(t, "key"), written)})
			return log[len(log)-1].text
		}
		write := func(t *rapid.T) {
			id := producers.Draw(t, "producer")
			r.enlist(id, record(id))
		}
		finish := func(t *rapid.T) {
			s := step{producer: producers.Draw(t, "producer"), outcome: batch.Outcome(rapid.IntRange(1, 2).Draw(t, "outcome"))}
			r.finish(s.producer, s.outcome)
			log = append(log, s)
		}
		t.Repeat(map[string]func(*rapid.T){
			"write": write, "write again": write, "finish": finish, "finish again": finish,
			"plain":   func(*rapid.T) { r.add(plain(1, record(batch.NoProducer))) },
			"compact": func(*rapid.T) { r.compact() },
			"reopen":  func(*rapid.T) { r.reopen() },
			"crash": func(*rapid.T) {
				r.syncNow()
				r.cutPower(nil)
			},
			"cut": func(t *rapid.T) {
				// A cut never reaches a marker that compaction has relied on.
				if !compacts {
					log = log[:rapid.IntRange(0, len(log)).Draw(t, "to")]
					require.NoError(t, r.Truncate(r.epoch, int64(len(log))))
				}
			},
			"lose": func(t *rapid.T) {
				r.stop()
				for _, name := range r.names(r.folder, rapid.SampledFrom([]string{abortsSuffix, producersSuffix}).Draw(t, "suffix")) {
					require.NoError(t, r.disk.Remove(r.path(name)))
				}
				r.open(true)
			},
			"": func(*rapid.T) { check(r) },
		})
		follower := newRig(t, small)
		follower.follow(r, 300)
		check(follower)
	})
}
