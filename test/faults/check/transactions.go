package check

import (
	"maps"
	"slices"

	"github.com/balsa/balsa/test/faults/history"
)

// isolation looks for records that their reader should not have been shown.
func (j *judge) isolation() {
	for poll := range j.reads() {
		for _, r := range poll.Records {
			send := j.sends[r.Value]
			if send == nil {
				continue
			}
			switch transaction := j.transactions[send.Transaction]; {
			case send.Outcome == history.Failed:
				j.Add(NoAbortedRead, send.Ended, "%s read %s", poll.Consumer, told{send})
			case transaction == nil || !poll.Committed:
			case poll.Transaction == transaction.ID:
				j.Add(NoDirtyRead, poll.At, "%s read its own transaction's %s", poll.Consumer, told{send})
			case transaction.Outcome == history.Failed:
				j.Add(NoAbortedRead, send.Began, "%s read %s, whose transaction aborted", poll.Consumer, told{send})
			case poll.At < transaction.Began:
				j.Add(NoDirtyRead, poll.At, "%s read %s before the commit was asked for at %.3f s", poll.Consumer, told{send}, transaction.Began.Seconds())
			}
		}
	}
}

// atomicity looks for the rest of each transaction of which read_committed has shown anything.
func (j *judge) atomicity() {
	witnesses := map[int64]*history.Send{}
	for poll := range j.reads() {
		for _, r := range poll.Records {
			if send := j.sends[r.Value]; poll.Committed && send != nil && send.Transaction != 0 {
				witnesses[send.Transaction] = send
			}
		}
	}
	for _, send := range j.Sends {
		if witness := witnesses[send.Transaction]; witness != nil && j.mustKeep(send.Partition, send.Offset) && !j.kept[send.Value] {
			j.Add(Atomicity, send.Began, "%s was read, but %s is missing", told{witness}, told{send})
		}
	}
}

// cycles follows each transaction to those whose writes it read. Writes alone may interleave in any way.
func (j *judge) cycles() {
	sources := map[int64][]int64{}
	for _, poll := range j.Polls {
		for _, r := range poll.Records {
			send := j.sends[r.Value]
			if poll.Committed && poll.Transaction != 0 && send != nil && send.Transaction != 0 && send.Transaction != poll.Transaction {
				sources[poll.Transaction] = append(sources[poll.Transaction], send.Transaction)
			}
		}
	}
	var path []int64
	onPath, cleared := map[int64]bool{}, map[int64]bool{}
	var visit func(id int64)
	visit = func(id int64) {
		if onPath[id] {
			j.Add(NoCycles, j.transactions[id].Began, "each of the transactions %v read a write of the next, and the last one of the first", path[slices.Index(path, id):])
		} else if !cleared[id] {
			path, onPath[id] = append(path, id), true
			for _, source := range sources[id] {
				visit(source)
			}
			path, onPath[id], cleared[id] = path[:len(path)-1], false, true
		}
	}
	for _, id := range slices.Sorted(maps.Keys(sources)) {
		visit(id)
	}
}

// copies holds the committed copies of each partition to being a prefix of it, each record once.
func (j *judge) copies() {
	copies, furthest := map[int64]*history.Send{}, map[history.Partition]int64{}
	for _, send := range j.Sends {
		source := j.sends[send.Source]
		if source == nil || !j.kept[send.Value] {
			continue
		}
		if other := copies[source.Value]; other != nil {
			j.Add(ExactlyOnce, send.Began, "%s was copied to %s and to %s", told{source}, told{other}, told{send})
		}
		copies[source.Value], furthest[source.Partition] = send, max(furthest[source.Partition], j.offsets[source.Value])
	}
	for _, log := range j.Logs {
		for _, r := range log.Committed {
			if send := j.sends[r.Value]; send != nil && r.Offset < furthest[log.Partition] && copies[r.Value] == nil {
				j.Add(ExactlyOnce, send.Began, "%s was not copied, though offset %d was", told{send}, furthest[log.Partition])
			}
		}
	}
}
