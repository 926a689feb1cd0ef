package storage

import (
	"bytes"
	"context"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/balsa/balsa/internal/batch"
)

func TestCompactedLogMatchesItsModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			m := newMachine(t)
			m.anonymous = rapid.Bool().Draw(t, "anonymous")
			m.config.CleanerBufferBytes = oneOf[int64](t, "keys", 100, 1, 3) * keyBytes
			m.reopen()
			m.configure(func(s *Settings) {
				s.Compact, s.MinDirtyRatio = true, oneOf(t, "min.cleanable.dirty.ratio", 0, 0.4)
				s.DeleteRetentionMs = oneOf[int64](t, "delete.retention.ms", 0, 1000, math.MaxInt64)
				s.MaxCompactionLagMs = oneOf[int64](t, "max.compaction.lag.ms", math.MaxInt64, 500)
			})
			actions := m.actions()
			actions["compact"], actions["follow"] = m.compact, m.checkFollower
			actions["append and compact"] = func() {
				m.several(m.append)
				m.commit()
				m.several(m.compact)
			}
			for range 2 {
				m.repeatActions(actions)
			}
		})
	})
}

func (m *machine) compact() {
	if !m.anonymous { // the model does not say what a producer's state is in the midst of compacted batches
		m.floor = max(m.floor, m.model.highWatermark)
	}
	m.compacting = true
	m.attempt(func() error {
		_, err := m.clean(context.Background())
		return err
	}, m.model)
	m.compacting = false
}

// allowCompaction requires that a log's content is a lawful compaction of a model, and makes it the model's.
func (m *machine) allowCompaction(before model, content []byte) model {
	if !m.compacting {
		return before
	}
	after, left := before, map[int64]batch.Batch{}
	after.compacted = map[int64]batch.Batch{}
	maps.Copy(after.compacted, before.compacted)
	for _, b := range split(content) {
		left[b.Header().BaseOffset] = b
	}
	had, has := recordsOf(before.from(before.start), before.start), recordsOf(split(content), before.start)
	for _, b := range before.from(before.start) {
		h := b.Header()
		if !bytes.Equal(left[h.BaseOffset], b) {
			require.LessOrEqual(m.t, h.End(), m.model.highWatermark)
			after.compacted[h.BaseOffset] = left[h.BaseOffset]
		}
		for _, r := range recordsOf([]batch.Batch{b}, before.start) {
			superseded := slices.ContainsFunc(had, func(later record) bool {
				return later.key == r.key && later.Offset > r.Offset && later.Offset < m.model.highWatermark
			})
			uncovers := slices.ContainsFunc(has, func(earlier record) bool { return earlier.key == r.key && earlier.Offset < r.Offset })
			expired := r.tombstone && h.Attributes.Has(batch.DeleteHorizon) && h.FirstTimestamp <= nowMs()
			require.True(m.t, slices.Contains(has, r) || (superseded || expired) && !uncovers, "%+v is lost", r)
		}
	}
	seen := map[string]bool{}
	for _, r := range has {
		require.True(m.t, slices.Contains(had, r), "%+v is new", r)
		require.False(m.t, seen[r.key] && r.Offset < m.cleaned, "%+v is not the first of its key", r)
		seen[r.key] = true
	}
	return after
}

// checkFollower has a new replica copy the log, and lose power.
func (m *machine) checkFollower() {
	follower := newRig(m.t, func(s *Settings) { s.SegmentBytes = 500 })
	defer func() { require.NoError(m.t, follower.store.Close(false)) }()
	follower.follow(m.rig, int(m.between(1, 400)))
	follower.syncNow()
	follower.cutPower(nil)
	require.Equal(m.t, Health{}, follower.Health())
	require.Equal(m.t, m.all(), must(readFrom(follower.Log, m.model.start, 1000)))
	if m.model.start > m.model.base || len(m.model.history) == 0 {
		return
	}
	for epoch := range m.epoch + 1 {
		require.Equal(m.t, m.EpochEnd(epoch), follower.EpochEnd(epoch))
	}
	want, got := m.Producers(), follower.Producers()
	require.Len(m.t, got, len(want))
	for i := range want {
		want[i].LastTimestamp = got[i].LastTimestamp // which is that of the records that are left
	}
	require.Equal(m.t, want, got)
}
