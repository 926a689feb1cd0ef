package inspect

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// Point is a place in the history: an offset, or else a time. The zero value is before everything.
type Point struct {
	offset int64
	time   time.Time
}

// ParsePoint reads an offset, a time, or a negative duration, which counts back from now. A time
// without a zone is in UTC, like those that are printed, and one without a date is today's.
func ParsePoint(text string, now time.Time) (Point, error) {
	text = strings.TrimSpace(text)
	if offset, err := strconv.ParseInt(text, 10, 64); err == nil && offset >= 0 {
		return Point{offset: offset}, nil
	}
	if back, err := time.ParseDuration(text); err == nil && back < 0 {
		return Point{time: now.Add(back)}, nil
	}
	for _, whole := range []string{strings.Replace(text, " ", "T", 1), now.UTC().Format("2006-01-02T") + text} {
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
			if at, err := time.Parse(layout, whole); err == nil && !at.IsZero() {
				return Point{time: at}, nil
			}
		}
	}
	return Point{}, fmt.Errorf("%q is no point in the history: want an offset, a time such as 12:04:31 or "+
		"2027-01-15T12:04:31Z, or a time ago such as -10m", text)
}

func (p Point) String() string {
	if p.time.IsZero() {
		return fmt.Sprint("offset ", p.offset)
	}
	return timeText(p.time)
}

// Time returns the point's time, unless it is an offset.
func (p Point) Time() (time.Time, bool) { return p.time, !p.time.IsZero() }

// compare is negative if the point comes before an offset that has this time, and positive if after.
func (p Point) compare(offset int64, at time.Time) int {
	if p.time.IsZero() {
		return int(max(-1, min(1, p.offset-offset)))
	}
	return p.time.Compare(at)
}

func (p Point) before(provenance image.MetadataProvenance) bool {
	return p.compare(provenance.Position.Offset, provenance.Time) < 0
}

// followsSnapshot reports whether a snapshot holds nothing from this point on, so that what happened at
// the point can be replayed after it.
func (p Point) followsSnapshot(header *metadatapb.SnapshotHeader) bool {
	return p.compare(header.GetPosition().GetOffset(), time.UnixMilli(header.GetTimeMs())) > 0
}

// Span is a stretch of the history, with both its ends. The zero value is all of it.
type Span struct {
	Since Point
	// Until is nil for no end.
	Until *Point
}

func provenanceText(p image.MetadataProvenance) string {
	return fmt.Sprintf("offset %d (%s)", p.Position.Offset, timeText(p.Time))
}
