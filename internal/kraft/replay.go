package kraft

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// replay is one reading of a folder. This file has its way through the files, and steps.go what it makes of
// the log's batches.
type replay struct {
	folder  *Folder
	files   *files
	feed    raftlog.Feed
	report  func(error)
	skipped tally
	// unsound has the paths of the snapshots that were found damaged.
	unsound map[string]bool

	// image is what has been fed, and is nil until something has.
	image *image.MetadataImage
	// next is the first offset that has not been read.
	next   int64
	leader raftlog.Leader
	draft  *draft
	// open is nil outside a transaction.
	open    *transaction
	aborted int
}

// tellCounts reports what has only been counted so far.
func (r *replay) tellCounts() {
	if r.aborted > maxAborted {
		r.report(Notice(fmt.Sprint("further transactions that were aborted: ", r.aborted-maxAborted)))
	}
	r.skipped.tell(r.report)
}

func (r *replay) run(earlyEnough func(*metadatapb.SnapshotHeader) bool) error {
	if err := r.begin(earlyEnough); err != nil {
		return err
	}
	for {
		err := r.follow()
		damaged, isDamage := errors.AsType[*damage](err)
		if err != nil && !isDamage {
			return err
		}
		if isDamage && damaged.torn {
			r.report(Notice(damaged.Error() + "; Kafka is writing it, or was stopped while it did"))
			err = nil
		}
		if r.open != nil {
			r.report(r.open.dropped("has no end in this log"))
		}
		restored, restoreErr := r.restoreNext()
		switch {
		case restoreErr != nil:
			return restoreErr
		case !restored && r.image == nil && err == nil:
			return fmt.Errorf("%s holds no metadata that can be read: no sound snapshot, and no log from offset 0", r.folder.path)
		case !restored:
			return err
		case err != nil && !damaged.gap:
			r.report(fmt.Errorf("the log is damaged, and the history goes on from a later snapshot: %w", err))
		}
	}
}

// begin feeds the newest snapshot that is early enough and sound, if there is one.
func (r *replay) begin(earlyEnough func(*metadatapb.SnapshotHeader) bool) error {
	r.leader, r.draft = raftlog.Leader{ID: raftlog.NoLeader}, newDraft(origin(r.folder.clusterID), &r.skipped)
	for _, f := range slices.Backward(r.files.snapshots) {
		if _, _, header, err := openSnapshot(f); err == nil && !earlyEnough(header) {
			continue
		}
		if restored, err := r.restore(f); restored || err != nil {
			return err
		}
	}
	return nil
}

// restoreNext feeds the oldest sound snapshot that reaches further than the log has been read.
func (r *replay) restoreNext() (restored bool, err error) {
	for _, f := range r.files.snapshots {
		if f.offset <= r.next {
			continue
		}
		if restored, err = r.restore(f); restored || err != nil {
			break
		}
	}
	return restored, err
}

// restore feeds a snapshot. One that is damaged is reported, once.
func (r *replay) restore(f file) (restored bool, err error) {
	if r.unsound[f.Name()] {
		return false, nil
	}
	var skipped tally
	d, where := newDraft(origin(r.folder.clusterID), &skipped), place{f.offset - 1, true}
	d.snapshot = true
	header, err := readSnapshot(f, func(raw record) {
		if decoded, understood := decode(raw, where, &skipped); understood {
			d.apply(decoded, where)
		}
	})
	if errors.Is(err, raftlog.ErrDamaged) {
		r.unsound[f.Name()] = true
		r.report(unusable(err))
		return false, nil
	} else if err != nil {
		return false, err
	}
	r.leader, r.next, r.open = raftlog.Leader{ID: r.leaderOf(f.epoch), Epoch: f.epoch}, f.offset, nil
	r.reach(d.finish(r.provenance(f.offset-1, header.GetTimeMs())))
	r.skipped.merge(skipped.rows...)
	return true, r.feed.Restore(r.image.Snapshot())
}

func (r *replay) provenance(offset, timeMs int64) image.MetadataProvenance {
	return image.MetadataProvenance{Position: position(offset), Time: time.UnixMilli(timeMs).UTC(), Controller: r.leader}
}

func (r *replay) reach(img *image.MetadataImage) { r.image, r.draft = img, newDraft(img, &r.skipped) }

// leaderOf finds who led an epoch, which a snapshot does not say. An epoch's first batch does, if it is still kept.
func (r *replay) leaderOf(epoch int64) int32 {
	if id, known := votedLeader(r.folder.path, epoch); known {
		return id
	}
	for _, segment := range r.files.segments {
		for s := scan(segment, segment.offset); ; {
			b, err := s.next(func(b batch) bool { return b.epoch == epoch })
			if err != nil { // damage is reported where it costs more than this
				break
			}
			if b.epoch == epoch && b.records[0].controlType() == leaderChange {
				return b.records[0].controlBody().Int32()
			}
			if b.epoch >= epoch {
				return raftlog.NoLeader
			}
		}
	}
	return raftlog.NoLeader
}

// follow feeds the log from the next offset to its end, or to where it cannot be read.
func (r *replay) follow() error {
	for i, segment := range r.files.segments {
		last := i == len(r.files.segments)-1
		if !last && r.files.segments[i+1].offset <= r.next {
			continue
		}
		if segment.offset > r.next {
			problem := fmt.Sprintf("offsets %d to %d, which come before it, are missing", r.next, segment.offset-1)
			return &damage{path: segment.Name(), problem: problem, gap: true}
		}
		for s := scan(segment, segment.offset); ; {
			b, err := s.next(func(b batch) bool { return b.last >= r.next })
			if errors.Is(err, io.EOF) {
				break
			}
			if damaged, isDamage := errors.AsType[*damage](err); isDamage && !last {
				damaged.torn = false // Kafka finishes a segment before it begins the next
			}
			if err == nil && b.last >= r.next {
				err = r.take(b)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
