package storage

import (
	"bytes"
	"maps"
	"slices"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/records"
)

// model is what a log should be, kept in the plainest way. Its methods return changed copies.
type model struct {
	// history has every batch since the log last began again, even those before the start.
	history []batch.Batch
	// compacted has, by base offset, what compaction has left of batches, which is nil for nothing.
	compacted map[int64]batch.Batch
	// base is where it then began.
	base, start, highWatermark int64
	// durable is the offset up to which a power cut may take nothing.
	durable int64
}

func emptyModel(offset int64) model {
	return model{base: offset, start: offset, highWatermark: offset, durable: offset}
}

func (m model) end() int64 {
	if len(m.history) == 0 {
		return m.base
	}
	return m.history[len(m.history)-1].Header().End()
}

func (m model) with(batches ...batch.Batch) model {
	m.history = slices.Concat(m.history, batches)
	return m
}

// below keeps the batches that end at or before an offset.
func (m model) below(offset int64) model {
	m.history = slices.DeleteFunc(slices.Clone(m.history), func(b batch.Batch) bool { return b.Header().End() > offset })
	for len(m.history) > 0 && m.left(m.history[len(m.history)-1]) == nil {
		m.history = m.history[:len(m.history)-1]
	}
	m.compacted = maps.Clone(m.compacted)
	maps.DeleteFunc(m.compacted, func(base int64, _ batch.Batch) bool { return base >= m.end() })
	m.highWatermark, m.durable = min(m.highWatermark, m.end()), min(m.durable, m.end())
	return m
}

func (m model) truncated(offset int64) model {
	if offset >= m.end() {
		return m
	}
	if m = m.below(offset); offset < m.start || m.end() < m.start {
		return emptyModel(min(offset, m.start))
	}
	return m.synced()
}

func (m model) synced() model {
	m.durable = m.end()
	return m
}

func (m model) startingAt(offset int64) model {
	if offset = min(offset, m.highWatermark); offset <= m.start {
		return m
	}
	m.start = offset
	return m.synced()
}

func (m model) left(b batch.Batch) batch.Batch {
	if left, changed := m.compacted[b.Header().BaseOffset]; changed {
		return left
	}
	return b
}

// from returns what is left of the batches that end after an offset.
func (m model) from(offset int64) (batches []batch.Batch) {
	for _, b := range m.history {
		if left := m.left(b); b.Header().End() > offset && left != nil {
			batches = append(batches, left)
		}
	}
	return batches
}

func join(batches []batch.Batch) []byte { return slices.Concat(batches...) }

func (m model) is(start, end int64, content []byte) bool {
	return m.start == start && m.end() == end && bytes.Equal(join(m.from(start)), content)
}

// sent has each producer's batches of its latest epoch.
func (m model) sent() map[int64][]batch.Batch {
	sent := map[int64][]batch.Batch{}
	for _, b := range m.history {
		h := b.Header()
		if before := sent[h.ProducerID]; len(before) > 0 && before[0].Header().ProducerEpoch != h.ProducerEpoch {
			sent[h.ProducerID] = nil
		}
		sent[h.ProducerID] = append(sent[h.ProducerID], b)
	}
	delete(sent, batch.NoProducer)
	return sent
}

func (m model) producers() (list []records.Producer) {
	sent := m.sent()
	for _, id := range slices.Sorted(maps.Keys(sent)) {
		h := sent[id][len(sent[id])-1].Header()
		list = append(list, records.Producer{
			ID: id, Epoch: h.ProducerEpoch, LastSequence: h.LastSequence(), LastTimestamp: h.MaxTimestamp, CoordinatorEpoch: -1, TransactionStart: -1,
		})
	}
	return list
}

// record is a batch.Record that can be kept and compared.
type record struct {
	records.Found
	key, value         string
	keyless, tombstone bool
}

func recordsOf(batches []batch.Batch, start int64) (all []record) {
	for _, b := range batches {
		must(0, b.Each(func(r batch.Record) bool {
			if r.Offset >= start {
				at := records.Found{Offset: r.Offset, Timestamp: r.Timestamp, LeaderEpoch: b.Header().LeaderEpoch}
				all = append(all, record{at, string(r.Key), string(r.Value), r.Key == nil, r.Value == nil})
			}
			return true
		}))
	}
	return all
}

func (m model) findTime(timestamp int64) records.Found {
	found := NotFound
	for _, r := range recordsOf(m.from(m.start), m.start) {
		if timestamp == records.MaxTimestamp && r.Timestamp > found.Timestamp {
			found = r.Found
		} else if timestamp >= 0 && r.Timestamp >= timestamp {
			return r.Found
		}
	}
	return found
}

func (m model) epochEnd(epoch int32) records.EpochEnd {
	found := records.EpochEnd{Epoch: epoch, Offset: m.end()}
	for _, b := range m.history {
		h := b.Header()
		if h.LeaderEpoch > epoch {
			found.Offset = h.BaseOffset
			break
		}
		found.Epoch = h.LeaderEpoch
	}
	return found
}
