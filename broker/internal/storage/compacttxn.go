package storage

import (
	"sort"

	"github.com/balsa/balsa/internal/batch"
)

// transactionWatch is what a pass knows of transactions. Aborted batches supersede nothing, and go. A marker is
// treated as a tombstone once no batch of its transaction is left, not even an empty one.
type transactionWatch struct {
	// aborts has, by producer, those that overlap the segment watched.
	aborts  map[int64][]abort
	watched *view
	// holding has the producers that have had a batch kept since their last marker.
	holding map[int64]bool
}

func (w *transactionWatch) watch(v *view) error {
	if w.watched == v {
		return nil
	}
	list, err := v.aborted(v.Base, v.End)
	if err != nil {
		return err
	}
	w.aborts, w.watched = map[int64][]abort{}, v
	for _, a := range list {
		w.aborts[a.ProducerID] = append(w.aborts[a.ProducerID], a)
	}
	return nil
}

// abortOf finds the aborted transaction of which a batch of the watched segment is a part, or the marker.
func (w *transactionWatch) abortOf(h batch.Header) (abort, bool) {
	list := w.aborts[h.ProducerID]
	i := sort.Search(len(list), func(i int) bool { return list[i].Marker >= h.BaseOffset })
	if !h.Attributes.Has(batch.Transactional) || i == len(list) || list[i].First > h.BaseOffset {
		return abort{}, false
	}
	return list[i], true
}

// void reports whether a batch has no record that counts for its key.
func (w *transactionWatch) void(h batch.Header) bool {
	_, aborted := w.abortOf(h)
	return aborted || h.Attributes.Has(batch.Control)
}

// passed follows the decision on each batch in turn.
func (w *transactionWatch) passed(h batch.Header, kept bool) {
	if h.Attributes.Has(batch.Control) {
		delete(w.holding, h.ProducerID)
	} else if kept && h.Attributes.Has(batch.Transactional) {
		w.holding[h.ProducerID] = true
	}
}
