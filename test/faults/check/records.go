package check

import (
	"cmp"
	"slices"
	"time"

	"github.com/balsa/balsa/test/faults/history"
)

// places holds each value to one offset, and each offset to one value.
func (j *judge) places() {
	type place struct {
		history.Partition
		offset int64
	}
	values := map[place]*history.Send{}
	see := func(send *history.Send, offset int64, at time.Duration, by string) {
		here := place{send.Partition, offset}
		if other, taken := values[here]; !taken {
			values[here] = send
		} else if other != send {
			j.Add(Agreement, min(at, max(other.Began, send.Began)), "offset %d has %s, and for %s it has %s", offset, told{other}, by, told{send})
		}
		if other, placed := j.offsets[send.Value]; !placed {
			j.offsets[send.Value] = offset
		} else if other != offset {
			j.Add(NoDuplicates, send.Began, "%s is at offset %d, and for %s at %d", told{send}, other, by, offset)
		}
	}
	for _, send := range j.Sends {
		if send.Outcome == history.Done {
			see(send, send.Offset, send.Ended, send.Producer)
		}
	}
	for poll := range j.reads() {
		for _, r := range poll.Records {
			if send := j.sends[r.Value]; send == nil || send.Partition != poll.Partition {
				j.Add(Agreement, poll.At, "%s read value %d at offset %d of %s, where nobody sent it", poll.Consumer, r.Value, r.Offset, poll.Partition)
			} else {
				see(send, r.Offset, poll.At, poll.Consumer)
			}
		}
	}
}

// losses looks in the final logs for everything that was acknowledged, or that a consumer was shown.
func (j *judge) losses() {
	for _, send := range j.Sends {
		if j.fate(send) != history.Done || !j.mustKeep(send.Partition, send.Offset) || j.kept[send.Value] {
			continue
		}
		if later := from(j.logs[send.Partition].All, send.Offset); len(later) > 0 {
			j.Add(NoHoles, send.Ended, "%s is missing from a log that goes on to offset %d", told{send}, later[len(later)-1].Offset)
		} else {
			j.Add(NoLoss, send.Ended, "%s is past the end of the log", told{send})
		}
	}
	for _, poll := range j.Polls {
		for _, r := range poll.Records {
			if !j.mustKeep(poll.Partition, r.Offset) {
				continue
			}
			if final := from(visible(j.logs[poll.Partition], poll.Committed), r.Offset); len(final) == 0 || final[0] != r {
				j.Add(NoLoss, poll.At, "%s read value %d at offset %d of %s, which is gone in the end", poll.Consumer, r.Value, r.Offset, poll.Partition)
			}
		}
	}
}

// party is a client's dealings with one partition.
type party struct {
	name      string
	partition history.Partition
}

// inOrder returns the sends in the order in which they were made.
func (j *judge) inOrder() []*history.Send {
	return slices.SortedFunc(slices.Values(j.Sends), func(a, b *history.Send) int { return cmp.Compare(a.Value, b.Value) })
}

func (j *judge) order() {
	last := map[party]*history.Send{}
	for _, send := range j.inOrder() {
		offset, placed := j.offsets[send.Value]
		if !placed {
			continue
		}
		who := party{send.Producer, send.Partition}
		if before := last[who]; before != nil && j.offsets[before.Value] >= offset {
			j.Add(Order, send.Began, "%s is at offset %d, which is not after the earlier %s", told{send}, offset, told{before})
		}
		last[who] = send
	}
}

// consumers follows each through its polls. What lies between two of its records is known from the final log.
func (j *judge) consumers() {
	last := map[party]int64{}
	for poll := range j.reads() {
		who := party{poll.Consumer, poll.Partition}
		for _, r := range poll.Records {
			before, begun := last[who]
			last[who] = r.Offset
			switch {
			case !begun:
			case r.Offset <= before:
				j.Add(NoSkips, poll.At, "%s went back from offset %d of %s to %d", poll.Consumer, before, poll.Partition, r.Offset)
			case r.Offset > before+1 && j.mustKeep(poll.Partition, before):
				if due := from(visible(j.logs[poll.Partition], poll.Committed), before+1); len(due) > 0 && due[0].Offset < r.Offset {
					j.Add(NoSkips, poll.At, "%s went from offset %d of %s to %d, past %d", poll.Consumer, before, poll.Partition, r.Offset, due[0].Offset)
				}
			}
		}
	}
}

// groups holds a group as a whole to having read everything below the offset that it has committed.
func (j *judge) groups() {
	read := map[string]map[int64]bool{}
	for _, poll := range j.Polls {
		if poll.Group == "" {
			continue
		}
		if read[poll.Group] == nil {
			read[poll.Group] = map[int64]bool{}
		}
		for _, r := range poll.Records {
			read[poll.Group][r.Value] = true
		}
	}
	for _, log := range j.Logs {
		for group, committed := range log.Groups {
			for _, r := range log.Committed {
				if send := j.sends[r.Value]; send != nil && r.Offset < committed && !read[group][r.Value] {
					j.Add(NoSkips, send.Began, "group %s has committed offset %d, and no member read %s", group, committed, told{send})
				}
			}
		}
	}
}

// keys checks the compacted logs. A key must end as its last certain write left it, or as one that followed.
func (j *judge) keys() {
	possible := map[party][]*history.Send{}
	for _, send := range j.inOrder() {
		if log := j.logs[send.Partition]; log == nil || !log.Compacted {
			continue
		}
		switch key := (party{send.Key, send.Partition}); j.fate(send) {
		case history.Done:
			possible[key] = []*history.Send{send}
		case history.Unknown:
			possible[key] = append(possible[key], send)
		case history.Failed:
		}
	}
	final := map[party]*history.Send{}
	for _, log := range j.Logs {
		for _, r := range log.Committed {
			if send := j.sends[r.Value]; log.Compacted && send != nil {
				final[party{send.Key, log.Partition}] = send
			}
		}
	}
	for key, sends := range possible {
		switch found := final[key]; {
		case found != nil && !slices.Contains(sends, found):
			j.Add(Compaction, sends[0].Began, "key %s ends with %s, and not with %s", key.name, told{found}, told{sends[0]})
		case found == nil && j.fate(sends[0]) == history.Done && !slices.ContainsFunc(sends, func(s *history.Send) bool { return s.Tombstone }):
			j.Add(Compaction, sends[0].Began, "key %s is gone, though nothing deleted %s", key.name, told{sends[0]})
		}
	}
}

// trims holds each log's start between the greatest deletion that was acknowledged and the greatest that was asked for.
func (j *judge) trims() {
	for _, log := range j.Logs {
		var asked int64
		for _, trim := range j.Trims {
			if trim.Partition != log.Partition || trim.Outcome == history.Failed {
				continue
			}
			if asked = max(asked, trim.Offset); trim.Outcome == history.Done && log.Start < trim.Offset {
				j.Add(Trimming, trim.Ended, "%s starts at offset %d, though the records before %d were deleted", log.Partition, log.Start, trim.Offset)
			}
		}
		if log.Start > asked {
			j.Add(Trimming, afterHealing, "%s starts at offset %d, though nobody asked for more than %d", log.Partition, log.Start, asked)
		}
	}
}
