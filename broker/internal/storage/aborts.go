package storage

import (
	"errors"
	"io/fs"
	"slices"
	"sort"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/records"
)

// Each segment has a list of the aborted transactions whose markers it holds. The last segment's is in memory and
// in the checkpoint. Any other's is a file, which is read when it is needed and rebuilt if it is lost.

const (
	abortsKind = "balsaABT"
	// maxAborts is the length of a list at which a new segment is begun.
	maxAborts = 16 << 10
	// cachedAborts is how many files' lists a log keeps in memory.
	cachedAborts = 4
)

// abort is an aborted transaction that had batches.
type abort struct {
	ProducerID, First, Marker int64
	// Undecided is where the oldest transaction began that was still open afterwards. No later abort begins lower.
	Undecided int64
}

// abortList is a list that has been read. It holds for as long as its view does.
type abortList struct {
	data *file
	cuts uint64
	list []abort
}

func (s *segment) noteAbort(a abort) {
	s.aborts = append(s.aborts, a)
	s.Aborts, s.FirstAborted = s.Aborts+1, min(s.FirstAborted, a.First)
}

func (l *Log) abortsFile(s *segment) *file { return l.store.files.file(l.path(s.name(abortsSuffix))) }

func (l *Log) writeAborts(s *segment, list []abort, sync bool) error {
	return writeFile(l.store.fs, l.path(s.name(abortsSuffix)), seal(appendList(beginSealed(abortsKind), list)), sync)
}

// saveAborts stores the list of a segment that is about to be followed by another. It needs writing.
func (l *Log) saveAborts(s *segment) error {
	if s.Aborts == 0 {
		return nil
	}
	if err := l.writeAborts(s, s.aborts, false); err != nil {
		return err
	}
	l.owed.others, l.owed.names = append(l.owed.others, l.abortsFile(s)), true
	return nil
}

// Aborted lists the aborted transactions that may have batches in the span, which must be stable.
func (s *Span) Aborted() (list []records.Aborted, err error) {
	found, err := s.view.aborted(s.from.Offset, s.to.Offset)
	for _, a := range found {
		list = append(list, records.Aborted{ProducerID: a.ProducerID, FirstOffset: a.First})
	}
	return list, err
}

// aborted finds, in the order of their markers, the aborts that overlap some offsets of the segment. It fails if
// compaction has replaced the segment, since the lists then leave out what only the old one has.
func (v *view) aborted(from, to int64) (found []abort, err error) {
	l := v.log
	var later []*view
	l.mu.Lock()
	if err = v.current(); err == nil {
		for _, s := range l.segments[l.segmentAt(v.Base):] {
			if s.FirstAborted < to {
				later = append(later, l.view(s))
			}
		}
	}
	l.mu.Unlock()
	for _, holder := range later {
		list, err := holder.abortList()
		if err != nil {
			return nil, err
		}
		for _, a := range list[sort.Search(len(list), func(i int) bool { return list[i].Marker >= from }):] {
			if a.First < to {
				found = append(found, a)
			}
			if a.Undecided >= to {
				return found, nil
			}
		}
	}
	return found, err
}

// current returns ErrMoved unless the log still has the segment. It needs mu or writing.
func (v *view) current() error {
	if l := v.log; v.holds() != nil || l.segments[l.segmentAt(v.Base)].data != v.data {
		return ErrMoved
	}
	return nil
}

func (v *view) abortList() ([]abort, error) {
	if len(v.aborts) == int(v.Aborts) {
		return v.aborts, nil
	}
	l := v.log
	l.mu.Lock()
	cached := l.abortLists
	l.mu.Unlock()
	if i := slices.IndexFunc(cached, func(c abortList) bool { return c.data == v.data && c.cuts == v.cuts }); i >= 0 {
		return cached[i].list, nil
	}

	var list []abort
	content, err := readSealed(l.store.fs, l.path(v.name(abortsSuffix)), abortsKind)
	if err == nil {
		list = readList[abort](content)
		err = content.err
	}
	if errors.Is(err, errUnsound) || errors.Is(err, fs.ErrNotExist) {
		list, err = v.rebuildAborts()
	}
	if err = l.judge(v, err); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.abortLists = append([]abortList{{v.data, v.cuts, list}}, l.abortLists[:min(len(l.abortLists), cachedAborts-1)]...)
	return list, nil
}

// rebuildAborts reads a whole segment, while appends wait.
func (v *view) rebuildAborts() ([]abort, error) {
	l := v.log
	defer l.lockFiles()()
	if err := v.current(); err != nil {
		return nil, err
	}
	all, err := l.producersBefore(l.segments[:l.segmentAt(v.Base)+1])
	if err != nil {
		return nil, err
	}
	scratch := contents{segments: []*segment{{summary: emptySummary(v.segmentID)}}}
	scratch.setProducers(all)
	_, err = v.walk(v.beginning().place, true, func(place, batch.Header) bool { return true }, func(h batch.Header) { scratch.noteProducer(h, 0) })
	if err != nil {
		return nil, err
	}
	list := scratch.active().aborts
	l.store.logger.Warn("a list of aborted transactions was missing or damaged, and has been rebuilt", "log", l.folder, "segment", v.Base)
	if err := l.writeAborts(&v.segment, list, true); err != nil {
		l.dir.met(err) // the next reader tries again
	}
	return list, nil
}
