package storage

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/records"
)

const (
	// keptBatches is as many as a producer may have in flight.
	keptBatches = 5
	// maxProducers bounds what one log remembers. Past it, the tenth that has been silent longest is forgotten.
	maxProducers  = 100_000
	producersKind = "balsaPRD"
)

// producers has a log's idempotent producers by id. Every replica derives it from the batches alone.
type producers map[int64]*producer

type producer struct {
	ID    int64
	Epoch int16
	// Seen is by the broker's clock, so that a producer of old timestamps does not expire at once.
	Seen          int64
	LastTimestamp int64
	// TxnStart is the first offset of its open transaction, and LastMarker that of its last marker. Either may be
	// noOffset. CoordinatorEpoch is that marker's, or -1.
	TxnStart, LastMarker int64
	CoordinatorEpoch     int32
	// Count says how many of Batches count, which are all of its epoch. The newest is the first.
	Count   int8
	Batches [keptBatches]sentBatch
}

type sentBatch struct {
	BaseOffset, MaxTimestamp int64
	BaseSequence, LastDelta  int32
}

// lastSequence is batch.NoSequence if it has sent nothing at its epoch.
func (p *producer) lastSequence() int32 {
	if p.Count == 0 {
		return batch.NoSequence
	}
	return batch.AddToSequence(p.Batches[0].BaseSequence, p.Batches[0].LastDelta)
}

// check finds the earlier copy of a batch, or nil if it is new and in order.
func (all producers) check(h batch.Header) (*sentBatch, error) {
	p := all[h.ProducerID]
	if p == nil {
		return nil, nil // its batches may have been deleted, so it can begin anywhere
	}
	if h.ProducerEpoch < p.Epoch {
		return nil, nodepb.Errorf(kerr.InvalidProducerEpoch.Code,
			"producer %d has written with epoch %d, and this batch has %d", p.ID, p.Epoch, h.ProducerEpoch)
	}
	if h.BaseSequence == batch.NoSequence {
		return nil, nil
	}
	due := int32(0)
	if h.ProducerEpoch == p.Epoch {
		for _, sent := range p.Batches[:p.Count] {
			if sent.BaseSequence == h.BaseSequence && sent.LastDelta == h.LastDelta {
				return &sent, nil
			}
		}
		due = batch.AddToSequence(p.lastSequence(), 1)
	}
	if h.BaseSequence != due {
		return nil, nodepb.Errorf(kerr.OutOfOrderSequenceNumber.Code,
			"producer %d is due to send sequence number %d at epoch %d, and sent %d", p.ID, due, h.ProducerEpoch, h.BaseSequence)
	}
	return nil, nil
}

// note takes in a batch, and returns where its producer's open transaction began before it, and begins after it.
func (all producers) note(h batch.Header, now int64) (before, after int64) {
	if h.ProducerID <= batch.NoProducer {
		return noOffset, noOffset
	}
	p := all[h.ProducerID]
	if p == nil {
		all.makeRoom()
		p = &producer{ID: h.ProducerID, Epoch: h.ProducerEpoch, TxnStart: noOffset, LastMarker: noOffset, CoordinatorEpoch: -1}
		all[p.ID] = p
	} else if p.Epoch != h.ProducerEpoch {
		p.Epoch, p.Count, p.Batches = h.ProducerEpoch, 0, [keptBatches]sentBatch{}
	}
	before, p.Seen, p.LastTimestamp = p.TxnStart, now, h.MaxTimestamp
	if h.Attributes.Has(batch.Control) {
		if p.TxnStart, p.LastMarker = noOffset, h.BaseOffset; h.Marker.Outcome != batch.Undecided {
			p.CoordinatorEpoch = h.Marker.CoordinatorEpoch
		}
		return before, noOffset
	}
	if h.BaseSequence != batch.NoSequence {
		copy(p.Batches[1:], p.Batches[:])
		p.Batches[0], p.Count = sentBatch{h.BaseOffset, h.MaxTimestamp, h.BaseSequence, h.LastDelta}, min(p.Count+1, keptBatches)
	}
	if h.Attributes.Has(batch.Transactional) && before == noOffset {
		p.TxnStart = h.BaseOffset
	}
	return before, p.TxnStart
}

func (all producers) makeRoom() {
	if len(all) < maxProducers {
		return
	}
	last := func(p *producer) int64 { return max(p.Batches[0].BaseOffset, p.LastMarker) }
	byAge := slices.SortedFunc(maps.Values(all), func(a, b *producer) int { return cmp.Compare(last(a), last(b)) })
	byAge = slices.DeleteFunc(byAge, func(p *producer) bool { return p.TxnStart != noOffset })
	for _, p := range byAge[:min(len(byAge), maxProducers/10)] {
		delete(all, p.ID)
	}
}

// expire forgets those that have been silent for a time and have no transaction open. A marker is remembered for
// as long as a guard may be held.
func (all producers) expire(now, silentMs int64) {
	maps.DeleteFunc(all, func(_ int64, p *producer) bool {
		silent := now - p.Seen
		return silent > silentMs && p.TxnStart == noOffset && (p.LastMarker == noOffset || silent > records.GuardLife.Milliseconds())
	})
}

func (all producers) sorted() []producer {
	list := make([]producer, 0, len(all))
	for _, id := range slices.Sorted(maps.Keys(all)) {
		list = append(list, *all[id])
	}
	return list
}

func readProducers(b *body) producers {
	all := producers{}
	for _, p := range readList[producer](b) {
		if all[p.ID] = &p; p.Count < 0 || p.Count > keptBatches {
			b.err = errUnsound
		}
	}
	return all
}

// Producers lists the idempotent producers by id. It may be called on nil.
func (l *Log) Producers() (list []records.Producer) {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.producers.sorted() {
		list = append(list, records.Producer{
			ID: p.ID, Epoch: p.Epoch, LastSequence: p.lastSequence(), LastTimestamp: p.LastTimestamp,
			CoordinatorEpoch: p.CoordinatorEpoch, TransactionStart: p.TxnStart,
		})
	}
	return list
}

// saveProducers stores the producers as they are where a segment begins, so that cutting the log never has to
// read more than that segment. It needs writing.
func (l *Log) saveProducers(all producers, base int64) error {
	path := l.path(producersName(base))
	if err := writeFile(l.store.fs, path, seal(appendList(beginSealed(producersKind), all.sorted())), false); err != nil {
		return err
	}
	l.owed.others, l.owed.names = append(l.owed.others, l.store.files.file(path)), true
	return nil
}

// producersBefore works out the producers as they were before the last of some segments. If those were not
// stored, it reads the segments before, as far as they are sound.
func (l *Log) producersBefore(segments []*segment) (producers, error) {
	last := len(segments) - 1
	all, from := producers{}, last
	for ; from >= 0; from-- {
		content, err := readSealed(l.store.fs, l.path(producersName(segments[from].Base)), producersKind)
		if err == nil {
			if stored := readProducers(content); content.err == nil {
				all = stored
				break
			}
		} else if !errors.Is(err, errUnsound) && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	for _, s := range segments[max(from, 0):last] {
		v := &view{segment: *s, log: l}
		_, err := v.walk(s.beginning().place, true, func(place, batch.Header) bool { return true }, func(h batch.Header) { all.note(h, s.Written) })
		if err != nil && !unsound(err) && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	l.closeVanished(all, segments[:last])
	return all, nil
}
