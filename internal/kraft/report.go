package kraft

import (
	"fmt"
	"slices"
	"strings"
)

// Notice tells of something that was not applied, and that a healthy node may leave in its folder: a transaction
// that was aborted or is still open, or a last batch that is not whole.
type Notice string

func (n Notice) Error() string { return string(n) }

const (
	// maxReasons bounds the reasons that are counted apart, and maxAborted the aborted transactions that are named.
	maxReasons = 20
	maxAborted = 20
	// maxNotes bounds the things that are named in one batch's summary, and maxNoteRunes each of them.
	maxNotes     = 6
	maxNoteRunes = 300
)

// place is where a record is: at an offset of the log, or in the snapshot that reaches that offset.
type place struct {
	offset   int64
	snapshot bool
}

func (p place) String() string {
	if p.snapshot {
		return fmt.Sprint("in the snapshot at offset ", p.offset)
	}
	return fmt.Sprint("at offset ", p.offset)
}

// tally counts the records that were not taken in whole, by reason.
type tally struct {
	rows []tallyRow
}

type tallyRow struct {
	reason string
	count  int
	// first is where the first of them is, and detail what more is known of that one.
	first  place
	detail error
}

func (t *tally) add(reason string, where place, detail error) {
	t.merge(tallyRow{reason, 1, where, detail})
}

func (t *tally) merge(rows ...tallyRow) {
	for _, row := range rows {
		i := slices.IndexFunc(t.rows, func(other tallyRow) bool { return other.reason == row.reason })
		switch {
		case i >= 0:
			t.rows[i].count += row.count
		case len(t.rows) > maxReasons:
			t.rows[maxReasons].count += row.count
		case len(t.rows) == maxReasons:
			t.rows = append(t.rows, tallyRow{reason: "not applied, or only in part, for yet other reasons", count: row.count, first: row.first})
		default:
			t.rows = append(t.rows, row)
		}
	}
}

func (t *tally) tell(report func(error)) {
	for _, row := range t.rows {
		err := fmt.Errorf("records %s: %d, the first %s", row.reason, row.count, row.first)
		if row.detail != nil {
			err = fmt.Errorf("%w (%w)", err, row.detail)
		}
		report(err)
	}
}

// contents says in one line what a batch holds, such as "broker 2 fenced, 12 partition changes".
type contents struct {
	notes   []string
	unnoted int
	nouns   []string
	counts  []int
}

func (c *contents) note(format string, args ...any) {
	if len(c.notes) == maxNotes {
		c.unnoted++
		return
	}
	c.notes = append(c.notes, fmt.Sprintf("%.*s", maxNoteRunes, fmt.Sprintf(format, args...)))
}

func (c *contents) count(noun string) {
	i := slices.Index(c.nouns, noun)
	if i < 0 {
		i, c.nouns, c.counts = len(c.nouns), append(c.nouns, noun), append(c.counts, 0)
	}
	c.counts[i]++
}

func (c *contents) String() string {
	parts := slices.Clone(c.notes)
	if c.unnoted > 0 {
		parts = append(parts, fmt.Sprint(c.unnoted, " more of the like"))
	}
	for i, noun := range c.nouns {
		if c.counts[i] > 1 {
			noun += "s"
		}
		parts = append(parts, fmt.Sprint(c.counts[i], " ", noun))
	}
	return strings.Join(parts, ", ")
}
