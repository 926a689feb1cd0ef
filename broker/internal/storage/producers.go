package storage

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/proto/nodepb"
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
	Seen int64
	// Count says how many of Batches count. The newest is the first.
	Count   int8
	Batches [keptBatches]sentBatch
}

type sentBatch struct {
	BaseOffset, MaxTimestamp int64
	BaseSequence, LastDelta  int32
}

func (b sentBatch) lastSequence() int32 { return batch.AddToSequence(b.BaseSequence, b.LastDelta) }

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
	due := int32(0)
	if h.ProducerEpoch == p.Epoch {
		for _, sent := range p.Batches[:p.Count] {
			if sent.BaseSequence == h.BaseSequence && sent.LastDelta == h.LastDelta {
				return &sent, nil
			}
		}
		due = batch.AddToSequence(p.Batches[0].lastSequence(), 1)
	}
	if h.BaseSequence != due {
		return nil, nodepb.Errorf(kerr.OutOfOrderSequenceNumber.Code,
			"producer %d is due to send sequence number %d at epoch %d, and sent %d", p.ID, due, h.ProducerEpoch, h.BaseSequence)
	}
	return nil, nil
}

func (all producers) note(h batch.Header, now int64) {
	if h.ProducerID <= batch.NoProducer {
		return
	}
	p := all[h.ProducerID]
	if p == nil || p.Epoch != h.ProducerEpoch {
		all.makeRoom()
		p = &producer{ID: h.ProducerID, Epoch: h.ProducerEpoch}
		all[p.ID] = p
	}
	copy(p.Batches[1:], p.Batches[:])
	p.Batches[0] = sentBatch{h.BaseOffset, h.MaxTimestamp, h.BaseSequence, h.LastDelta}
	p.Count, p.Seen = min(p.Count+1, keptBatches), now
}

func (all producers) makeRoom() {
	if len(all) < maxProducers {
		return
	}
	byAge := slices.SortedFunc(maps.Values(all), func(a, b *producer) int { return cmp.Compare(a.Batches[0].BaseOffset, b.Batches[0].BaseOffset) })
	for _, p := range byAge[:maxProducers/10] {
		delete(all, p.ID)
	}
}

// expire forgets those that were last seen before a time.
func (all producers) expire(before int64) {
	maps.DeleteFunc(all, func(_ int64, p *producer) bool { return p.Seen < before })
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
		if all[p.ID] = &p; p.Count < 1 || p.Count > keptBatches {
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
		list = append(list, records.Producer{ID: p.ID, Epoch: p.Epoch, LastSequence: p.Batches[0].lastSequence(), LastTimestamp: p.Batches[0].MaxTimestamp})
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
	return all, nil
}
