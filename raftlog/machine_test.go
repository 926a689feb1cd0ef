package raftlog

import (
	"fmt"
	"slices"
	"sync"

	"github.com/balsa/balsa/proto/metadatapb"
)

// state is a list of words, one for each batch, and what the log has said besides.
type state struct {
	at        Position
	words     []string
	restores  int
	leader    Leader
	watermark Position
}

type machine struct {
	// verdict, if not nil, is asked about each word that has been applied.
	verdict func(word string) error

	mu sync.Mutex
	state
}

func wordRecord(word string) *metadatapb.Record {
	return &metadatapb.Record{Kind: &metadatapb.Record_FeatureLevel{FeatureLevel: &metadatapb.FeatureLevel{Name: word}}}
}

func wordBatch(previous Position, word string) *metadatapb.Batch {
	operation := &metadatapb.Operation{Records: []*metadatapb.Record{wordRecord(word)}}
	return &metadatapb.Batch{Previous: previous.Proto(), Operations: []*metadatapb.Operation{operation}}
}

func (m *machine) update(change func()) state {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	return m.state
}

func (m *machine) get() state { return m.update(func() {}) }

func (m *machine) Commit(at Position, batch *metadatapb.Batch) error {
	if last := m.get().at; PositionFrom(batch.Previous) != last || !last.Before(at) {
		return fmt.Errorf("the batch at %s does not follow %s", at, last)
	}
	word := batch.Operations[0].Records[0].GetFeatureLevel().Name
	m.update(func() { m.at, m.words = at, append(slices.Clip(m.words), word) })
	if m.verdict != nil {
		return m.verdict(word)
	}
	return nil
}

func (m *machine) Restore(snapshot Snapshot) error {
	var words []string
	for record, err := range snapshot.Records {
		if err != nil {
			return err
		}
		words = append(words, record.GetFeatureLevel().Name)
	}
	m.update(func() { m.at, m.words, m.restores = PositionFrom(snapshot.Header.Position), words, m.restores+1 })
	return nil
}

func (m *machine) Snapshot() Snapshot {
	s := m.get()
	header := &metadatapb.SnapshotHeader{Position: s.at.Proto()}
	return Snapshot{Header: header, Records: func(yield func(*metadatapb.Record, error) bool) {
		for _, word := range s.words {
			if !yield(wordRecord(word), nil) {
				return
			}
		}
	}}
}

func (m *machine) SetHighWatermark(at Position) { m.update(func() { m.watermark = at }) }
func (m *machine) SetLeader(leader Leader)      { m.update(func() { m.leader = leader }) }
