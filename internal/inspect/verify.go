package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/kraft"
	"github.com/balsa/balsa/raftlog"
)

// maxFaults bounds how many things are named for one divergence, and for one node's broken invariants.
const maxFaults = 10

// Subject is a node that is to be verified.
type Subject struct {
	// Source is the address or the directory.
	Source  string
	Journal *Journal
	// Published fetches the image that a live node serves. It is nil for a directory.
	Published func(context.Context) (View, error)
}

// Verdict is what [Verify] found.
type Verdict struct {
	// Offset is the latest that all nodes have, and nil if there is none.
	Offset *int64        `json:"offset"`
	Nodes  []NodeVerdict `json:"nodes"`
	Faults []Fault       `json:"faults"`
	// Kafka is set if the nodes are Apache Kafka's, which state no fingerprints to check.
	Kafka bool `json:"kafka,omitempty"`
}

// NodeVerdict is one node's part in a [Verdict].
type NodeVerdict struct {
	ID     int32  `json:"id"`
	Source string `json:"source"`
	// First and Last are the ends of the history that was checked.
	First int64 `json:"first_offset"`
	Last  int64 `json:"last_offset"`
	// Fingerprint is the one at the verdict's offset. Kafka has none.
	Fingerprint string `json:"fingerprint,omitempty"`
}

// Fault is one thing that is wrong with a node's metadata.
type Fault struct {
	Node int32 `json:"node"`
	// Offset is where it first shows, and Path what it concerns, if these are known.
	Offset  int64  `json:"offset,omitempty"`
	Path    string `json:"path,omitempty"`
	Problem string `json:"problem"`
}

// mark is a node's fingerprint after one batch, folded as it is for printing.
type mark struct {
	at  raftlog.Position
	sum uint64
}

func comparePositions(a, b raftlog.Position) int {
	return cmp.Or(cmp.Compare(a.Generation, b.Generation), cmp.Compare(a.Offset, b.Offset))
}

// trail is what one node's history came to.
type trail struct {
	Subject
	marks []mark
	// trusted counts the marks before the first that is not the fingerprint which its batch states.
	trusted int
	faults  []Fault
}

func (t *trail) find(at raftlog.Position) (index int, found bool) {
	return slices.BinarySearchFunc(t.marks, at, func(m mark, at raftlog.Position) int { return comparePositions(m.at, at) })
}

func (t *trail) blame(offset int64, path, problem string) {
	if fault := (Fault{t.Journal.NodeID, offset, path, problem}); !slices.Contains(t.faults, fault) {
		t.faults = append(t.faults, fault)
	}
}

// Verify replays each node's history, to its end or to a point. It checks the invariants after every
// operation, that a live node serves the image that its history gives, and that the nodes have the same
// fingerprint wherever they have the same offset. Nodes are read one by one, so that memory does not
// have to hold all their images.
func Verify(ctx context.Context, subjects []Subject, until *Point) (Verdict, error) {
	if err := checkComparable(subjects); err != nil {
		return Verdict{}, err
	}
	var trails, readable []*trail
	for _, subject := range subjects {
		t := &trail{Subject: subject}
		t.follow(ctx, until)
		if trails = append(trails, t); len(t.marks) > 0 {
			readable = append(readable, t)
		}
	}
	compareTrails(ctx, readable)

	verdict := Verdict{Nodes: []NodeVerdict{}, Faults: []Fault{}, Kafka: len(subjects) > 0 && subjects[0].Journal.kafka != nil}
	common, shared := latestShared(readable)
	if shared {
		verdict.Offset = &common.Offset
	}
	for _, t := range readable {
		node := NodeVerdict{ID: t.Journal.NodeID, Source: t.Source, First: t.marks[0].at.Offset, Last: t.marks[len(t.marks)-1].at.Offset}
		if i, found := t.find(common); found && t.Journal.kafka == nil {
			node.Fingerprint = fmt.Sprintf("%016x", t.marks[i].sum)
		}
		if !shared && !t.overlapsAnother(readable) {
			t.blame(0, "", "it could not be compared: no other node keeps any of its offsets")
		}
		verdict.Nodes = append(verdict.Nodes, node)
	}
	for _, t := range trails {
		verdict.Faults = append(verdict.Faults, t.faults...)
	}
	return verdict, context.Cause(ctx)
}

// follow walks a node's history, and notes its marks and whatever is wrong within it.
func (t *trail) follow(ctx context.Context, until *Point) {
	var published *image.MetadataImage
	if t.Published != nil && until == nil { // first, so that the history reaches at least as far
		view, err := t.Published(ctx)
		if err != nil {
			t.blame(0, "", "its image could not be fetched: "+err.Error())
		}
		published = view.Image
	}
	diverged, broken, left := false, map[string]bool{}, 0
	journal := *t.Journal
	journal.Warn = func(err error) {
		if _, harmless := errors.AsType[kraft.Notice](err); harmless {
			t.Journal.warn(fmt.Errorf("node %d: %w", journal.NodeID, err))
			return
		}
		if errors.Is(err, raftlog.ErrDiverged) { // at the last mark
			diverged, t.trusted = true, len(t.marks)-1
		}
		t.blame(0, "", err.Error())
	}
	_, err := journal.walk(ctx, Point{}, func(s step) error {
		provenance := s.after.Provenance()
		if until != nil && until.before(provenance) {
			return errEnough
		}
		if s.operation == nil && !s.first() && !s.recovers() {
			t.Journal.warn(fmt.Errorf("node %d lacks the history between offsets %d and %d, which was not checked",
				journal.NodeID, s.before().Provenance().Position.Offset, provenance.Position.Offset))
		}
		for path, fault := range s.brokenInvariants() {
			if len(broken) == maxFaults || broken[path] {
				continue
			}
			if s.keptByKafka(path) {
				if left++; left <= maxFaults {
					journal.Warn(kraft.Notice("its snapshot has " + path + ", which Kafka kept when the topic was deleted"))
				}
				continue
			}
			broken[path] = true
			t.blame(provenance.Position.Offset, path, fault)
		}
		if !s.endsBatch {
			return nil
		}
		if published != nil && published.Provenance().Position == provenance.Position {
			t.blameDifferences(s.after, published, "from its own history to the image that it serves")
			published = nil
		}
		m := mark{at: provenance.Position}
		for _, sum := range s.after.Fingerprint().Sums() {
			m.sum += sum
		}
		if t.marks = append(t.marks, m); !diverged {
			t.trusted = len(t.marks)
		}
		return nil
	})
	if err == nil && journal.kafka != nil {
		err = journal.kafka.CheckSnapshots(journal.Warn)
	}
	switch {
	case err != nil:
		t.blame(0, "", "its history could not be replayed: "+err.Error())
	case len(t.marks) == 0 && until != nil:
		t.blame(0, "", t.Journal.notKept(ctx, *until).Error())
	case published != nil:
		t.blame(published.Provenance().Position.Offset, "", "it serves an image that its history does not have")
	}
}

func (t *trail) blameDifferences(right, wrong *image.MetadataImage, direction string) {
	if right.Fingerprint() == wrong.Fingerprint() {
		return
	}
	offset, changes := wrong.Provenance().Position.Offset, changesIn("", delta.Between(right, wrong), wrong)
	if len(changes) == 0 {
		t.blame(offset, "", "the fingerprint changes, "+direction)
	}
	for _, c := range changes[:min(len(changes), maxFaults)] {
		t.blame(offset, c.path, c.text()+", "+direction)
	}
}

// compareTrails blames each node for the first position at which it departs from the others.
func compareTrails(ctx context.Context, trails []*trail) {
	seen, disputed := map[raftlog.Position]uint64{}, map[raftlog.Position]bool{}
	for _, t := range trails {
		for _, m := range t.marks {
			if sum, known := seen[m.at]; !known {
				seen[m.at] = m.sum
			} else if sum != m.sum {
				disputed[m.at] = true
			}
		}
	}
	agreeing := slices.Clone(trails)
	for _, at := range slices.SortedFunc(maps.Keys(disputed), comparePositions) {
		right, sum := reference(agreeing, at)
		agreeing = slices.DeleteFunc(agreeing, func(t *trail) bool {
			i, found := t.find(at)
			departs := found && t.marks[i].sum != sum
			if departs {
				t.blameDeparture(ctx, right, at.Offset)
			}
			return departs
		})
	}
}

// reference picks the node to believe at a position. One that has the fingerprint which the controller
// stated outweighs any number that have not; otherwise the most win.
func reference(trails []*trail, at raftlog.Position) (right *trail, sum uint64) {
	votes, most := map[uint64]int{}, 0
	for _, t := range trails {
		i, found := t.find(at)
		if !found {
			continue
		}
		own := t.marks[i].sum
		if votes[own]++; i < t.trusted {
			votes[own] += len(trails)
		}
		if votes[own] > most {
			right, sum, most = t, own, votes[own]
		}
	}
	return right, sum
}

func (t *trail) blameDeparture(ctx context.Context, right *trail, offset int64) {
	direction := fmt.Sprintf("from node %d to node %d", right.Journal.NodeID, t.Journal.NodeID)
	if right.Journal.NodeID == t.Journal.NodeID {
		direction = fmt.Sprintf("from %s to %s", right.Source, t.Source)
	}
	theirs, err := right.Journal.quiet().At(ctx, Point{offset: offset})
	own, ownErr := t.Journal.quiet().At(ctx, Point{offset: offset})
	if err = cmp.Or(err, ownErr); err != nil {
		t.blame(offset, "", fmt.Sprintf("the fingerprint changes, %s; the images could not be read again: %v", direction, err))
		return
	}
	if a, b := theirs.Image.Provenance().Controller.Epoch, own.Image.Provenance().Controller.Epoch; a != b && t.Journal.kafka != nil {
		t.blame(offset, "", fmt.Sprintf("the epoch changes from %d to %d, %s: one of the two was never committed, "+
			"and Kafka drops it when that node next follows a leader", a, b, direction))
	}
	t.blameDifferences(theirs.Image, own.Image, direction)
}

func latestShared(trails []*trail) (raftlog.Position, bool) {
	if len(trails) == 0 {
		return raftlog.Position{}, false
	}
	for _, m := range slices.Backward(trails[0].marks) {
		if !slices.ContainsFunc(trails, func(t *trail) bool { return !t.has(m) }) {
			return m.at, true
		}
	}
	return raftlog.Position{}, false
}

// has reports whether the trail has a mark's position.
func (t *trail) has(m mark) bool {
	_, found := t.find(m.at)
	return found
}

func (t *trail) overlapsAnother(trails []*trail) bool {
	return slices.ContainsFunc(trails, func(other *trail) bool { return other != t && slices.ContainsFunc(t.marks, other.has) })
}
