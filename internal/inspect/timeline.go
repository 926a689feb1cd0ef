package inspect

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/internal/table"
)

const (
	// changesShown and changesCounted bound a Moment, since one operation may change a million partitions.
	changesShown   = 4
	changesCounted = 1000
	// recentOffsets is how far back a timeline looks at first, before it replays all that is kept.
	recentOffsets = 1000
)

// Change is what happened to the thing at one path.
type Change struct {
	Path string `json:"path"`
	// Kind is "created", "changed" or "deleted".
	Kind string `json:"kind"`
	Text string `json:"text"`
}

// Moment is one operation of the history. Those of a batch have one offset.
type Moment struct {
	Offset int64     `json:"offset"`
	Time   time.Time `json:"time"`
	// Kind is that of the cause, or "batch" for one of Kafka's, whose Cause only says what it holds.
	Kind   string `json:"kind"`
	Cause  string `json:"cause"`
	Caller string `json:"caller"`
	// Changes has the first few of Count. Uncounted says that there are more than that.
	Changes   []Change `json:"changes"`
	Count     int      `json:"count"`
	Uncounted bool     `json:"uncounted"`
}

// Timeline is a stretch of the history, newest first.
type Timeline struct {
	Moments []Moment `json:"moments"`
	// Earlier is the offset at which the stretch before it ends, or nil if there is none.
	Earlier *int64 `json:"earlier"`
}

// Timeline returns up to limit operations before and at a point: all, or those that changed something at or below a path.
func (j *Journal) Timeline(ctx context.Context, path string, until Point, limit int) (Timeline, error) {
	within := scopeOf(path)
	if err := within.check(); err != nil {
		return Timeline{}, err
	}
	var steps []step
	collect := func(s step) error {
		if until.before(s.after.Provenance()) {
			return errEnough
		}
		if !s.idle() && (within == "" || len(firstChangesIn(within, s.delta, s.after, 1)) > 0) {
			steps = append(steps[max(len(steps)-limit, 0):], s)
		}
		return nil
	}
	var err error
	if within == "" && until.offset > recentOffsets {
		_, err = j.walk(ctx, Point{offset: until.offset - recentOffsets}, collect)
	}
	if err == nil && len(steps) <= limit {
		steps = nil
		_, err = j.walk(ctx, Point{}, collect)
	}
	if err != nil {
		return Timeline{}, err
	}
	timeline := Timeline{Moments: []Moment{}}
	if len(steps) > limit { // a stretch begins with a whole batch, unless it is all one
		cut := steps[0].offset()
		if whole := slices.IndexFunc(steps, func(s step) bool { return s.offset() > cut }); whole > 0 {
			steps, timeline.Earlier = steps[whole:], &cut
		} else {
			steps, timeline.Earlier = steps[1:], new(max(cut-1, 0))
			j.warn(fmt.Errorf(`only the last %d operations at offset %d are shown; "balsa image log" has all`, limit, cut))
		}
	}
	for _, s := range slices.Backward(steps) {
		timeline.Moments = append(timeline.Moments, s.moment(within))
	}
	return timeline, context.Cause(ctx)
}

func (s step) offset() int64 { return s.after.Provenance().Position.Offset }

func (s step) moment(within scope) Moment {
	changes := firstChangesIn(within, s.delta, s.after, changesCounted+1)
	m := Moment{
		Offset: s.offset(), Time: s.after.Provenance().Time, Changes: []Change{},
		Count: min(len(changes), changesCounted), Uncounted: len(changes) > changesCounted,
	}
	if m.Kind, m.Cause = s.origin(); s.fromKafka() {
		m.Kind = "batch"
	}
	if m.Cause = clip(m.Cause); s.operation.GetCause().GetCaller() != nil {
		caller := s.operation.GetCause().GetCaller()
		m.Caller = clip(fmt.Sprintf("%s at %s, client %s", caller.GetPrincipal(), caller.GetAddress(), table.Text(caller.GetClientId())))
	}
	for _, c := range changes[:min(len(changes), changesShown)] {
		m.Changes = append(m.Changes, Change{c.path, c.kind(), clip(s.textOf(c))})
	}
	return m
}

// Changes is the first of what [Diff] writes, up to a limit, and whether there is more.
func Changes(first, second View, path string, limit int) (listed []Change, more bool) {
	changes := firstChangesIn(scopeOf(path), delta.Between(first.Image, second.Image), second.Image, limit+1)
	listed = []Change{}
	for _, c := range changes[:min(len(changes), limit)] {
		listed = append(listed, Change{c.path, c.kind(), clip(c.text())})
	}
	return listed, len(changes) > limit
}
