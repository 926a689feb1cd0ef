package inspect

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/kraft"
	"github.com/balsa/balsa/internal/seam"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// step is one operation of the history, with the images before and after it.
type step struct {
	// operation is nil for a step that was taken by snapshot: the first, or one over a gap.
	operation *metadatapb.Operation
	delta     *delta.MetadataDelta
	after     *image.MetadataImage
	// endsBatch is set if a node may have published the image after it.
	endsBatch bool
}

func (s step) before() *image.MetadataImage { return s.delta.Base() }

// first reports whether the step is the snapshot that the reading began with.
func (s step) first() bool {
	return s.operation == nil && s.before().Provenance().Position == raftlog.Position{}
}

// errEnough ends a walk early, and is no failure.
var errEnough = errors.New("the rest of the history is not needed")

// walk visits each step from a point, or from some way before it, on. It returns the last image that
// it reached.
func (j *Journal) walk(ctx context.Context, since Point, visit func(step) error) (*image.MetadataImage, error) {
	w := &walker{ctx: ctx, journal: j, image: image.Empty(), visit: visit}
	switch err := j.read(ctx, since, w, j.warn); {
	case errors.Is(err, errEnough):
		return w.image, nil
	case errors.Is(err, raftlog.ErrDamaged) && w.began:
		j.warn(fmt.Errorf("the history ends early: %w", err))
	case err != nil:
		return nil, err
	case !w.began:
		return nil, fmt.Errorf("node %d has no metadata there; if it has a metadata.log.dir or several log.dirs, give that or the first", j.NodeID)
	}
	return w.image, nil
}

// walker implements [raftlog.Feed]. Unlike a loader, it makes an image after each operation of a batch,
// so that every change has one cause.
type walker struct {
	ctx      context.Context
	journal  *Journal
	visit    func(step) error
	image    *image.MetadataImage
	began    bool
	diverged bool
}

func (w *walker) take(s step) error {
	w.image, w.began = s.after, true
	return errors.Join(w.visit(s), context.Cause(w.ctx))
}

func (w *walker) Restore(snapshot raftlog.Snapshot) error {
	l := loader.New(loader.Config{})
	if err := l.Restore(snapshot); err != nil {
		return err
	}
	return w.take(step{delta: delta.Between(w.image, l.Image()), after: l.Image(), endsBatch: true})
}

func (w *walker) Commit(at raftlog.Position, batch *metadatapb.Batch) error {
	for i, operation := range batch.GetOperations() {
		d := delta.New(w.image)
		for _, record := range operation.GetRecords() {
			if err := d.Replay(record); err != nil {
				return fmt.Errorf("the batch at %s: %w", at, err)
			}
		}
		after := d.Apply(image.MetadataProvenance{
			Position: at, Time: time.UnixMilli(operation.GetTimeMs()).UTC(),
			Controller: raftlog.Leader{ID: batch.GetControllerId(), Epoch: batch.GetControllerEpoch()},
		})
		if err := w.take(step{operation, d, after, i == len(batch.GetOperations())-1}); err != nil {
			return err
		}
	}
	if wrong := w.image.Fingerprint().Mismatches(batch.GetFingerprint()); len(wrong) > 0 && !w.diverged {
		w.diverged = true
		w.journal.warn(fmt.Errorf("from %s on, %w in: %s", at, raftlog.ErrDiverged, strings.Join(wrong, ", ")))
	}
	return nil
}

// At returns the image as it was at a point.
func (j *Journal) At(ctx context.Context, point Point) (View, error) {
	var found *image.MetadataImage
	var gap error
	last, err := j.walk(ctx, point, func(s step) error {
		switch {
		case !s.endsBatch:
		case !point.before(s.after.Provenance()):
			found = s.after
		case s.operation == nil && found != nil && point.compare(found.Provenance().Position.Offset, found.Provenance().Time) > 0:
			how := "it caught up by snapshot"
			if j.kafka != nil {
				how = "only a snapshot leads"
			}
			gap = fmt.Errorf("node %d does not have %s: %s from %s to %s; another node may",
				j.NodeID, point, how, provenanceText(found.Provenance()), provenanceText(s.after.Provenance()))
			fallthrough
		default:
			return errEnough
		}
		return nil
	})
	switch {
	case err != nil || gap != nil:
		return View{}, errors.Join(err, gap)
	case point.time.After(seam.Now()) && point.time.After(last.Provenance().Time):
		return View{}, fmt.Errorf("%w; that time is still to come, and one without a zone is in UTC", j.notKept(ctx, point))
	case found == nil || point.time.IsZero() && point.offset > last.Provenance().Position.Offset:
		return View{}, j.notKept(ctx, point)
	}
	return View{NodeID: j.NodeID, Image: found}, nil
}

// notKept says what there is, in place of a point that there is not.
func (j *Journal) notKept(ctx context.Context, point Point) error {
	var first *image.MetadataImage
	last, err := j.quiet().walk(ctx, Point{}, func(s step) error {
		if first == nil && s.endsBatch {
			first = s.after
		}
		return nil
	})
	if err != nil {
		return err
	}
	return fmt.Errorf("node %d does not have %s: its history runs from %s to %s",
		j.NodeID, point, provenanceText(first.Provenance()), provenanceText(last.Provenance()))
}

// within visits the steps of a span. If the history begins later than the span, the first of them is the
// snapshot that it begins with.
func (j *Journal) within(ctx context.Context, span Span, visit func(step) error) error {
	if until := span.Until; until != nil && until.time.IsZero() == span.Since.time.IsZero() && span.Since.compare(until.offset, until.time) > 0 {
		return fmt.Errorf("the span ends at %s, before it begins at %s", until, span.Since)
	}
	_, err := j.walk(ctx, span.Since, func(s step) error {
		at := s.after.Provenance()
		switch {
		case span.Until != nil && span.Until.before(at):
			if s.operation == nil {
				j.warn(fmt.Errorf("node %d lacks some or all of that history: it has none just before %s", j.NodeID, provenanceText(at)))
			}
			return errEnough
		case span.Since.compare(at.Position.Offset, at.Time) > 0:
			return nil
		}
		return visit(s)
	})
	return err
}

// cause says in one line why a step was taken. Of one of Kafka's, it says what it holds.
func (s step) cause() string {
	switch caller := s.operation.GetCause().GetCaller(); {
	case s.recovers():
		return s.recoveryCause()
	case s.first():
		return "the kept history begins here"
	case s.operation == nil && kraft.Made(s.after):
		return fmt.Sprintf("the history goes on from a snapshot, and lacks what happened since offset %d", s.before().Provenance().Position.Offset)
	case s.operation == nil:
		return fmt.Sprintf("the node caught up by snapshot, and lacks what happened since offset %d", s.before().Provenance().Position.Offset)
	case caller != nil:
		return fmt.Sprintf("%s (%s at %s, client %q)", s.operation.GetCause().GetSummary(), caller.GetPrincipal(), caller.GetAddress(), caller.GetClientId())
	}
	return s.operation.GetCause().GetSummary()
}

// origin returns the kind of a step's cause, and its summary without the caller.
func (s step) origin() (kind, summary string) {
	if cause := s.operation.GetCause(); s.recovers() {
		return "recovery", s.cause()
	} else if cause != nil {
		return strings.ToLower(strings.TrimPrefix(cause.GetKind().String(), "CAUSE_KIND_")), cause.GetSummary()
	}
	return "snapshot", s.cause()
}

// writeOrigin writes where a step stands and why it was taken, as members of a JSON object.
func (s step) writeOrigin(j *jsonWriter) {
	cause := s.operation.GetCause()
	kind, summary := s.origin()
	j.members(field{"offset", s.after.Provenance().Position.Offset}, field{"time", timeText(s.after.Provenance().Time)})
	if s.fromKafka() {
		j.members(field{"cause", nil}, field{"batch", summary})
		return
	}
	j.key("cause")
	j.open('{')
	j.members(field{"kind", kind}, field{"summary", summary})
	if cause != nil && cause.NodeId != nil {
		j.members(field{"node", cause.GetNodeId()})
	}
	if caller := cause.GetCaller(); caller != nil {
		j.members(field{"principal", caller.GetPrincipal()}, field{"address", caller.GetAddress()}, field{"client_id", caller.GetClientId()})
	}
	j.close('}')
}

// heading begins a step's line.
func (s step) heading() string {
	return fmt.Sprintf("%s  @%d", timeText(s.after.Provenance().Time), s.after.Provenance().Position.Offset)
}
