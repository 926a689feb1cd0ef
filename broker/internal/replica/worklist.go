package replica

import (
	"iter"
	"slices"
)

// worklistBit tells a manager's worklists apart.
type worklistBit uint8

const (
	underReplicatedBit worklistBit = 1 << iota
	unsettledBit
	unsentBit
	pausedBit
	awaitedBit
	dueBit
	troubledBit
)

// worklist is a set of the partitions that need some kind of work. Membership is a bit in the partition, as
// one broker's death moves half a million in and out of several sets, which maps take seconds over.
type worklist struct {
	bit   worklistBit
	count int
	// items has each member once, and may still have some former ones. Those in it are marked as listed.
	items []*partition
}

func (w *worklist) has(p *partition) bool { return p.member&w.bit != 0 }

func (w *worklist) add(p *partition) {
	if w.has(p) {
		return
	}
	p.member |= w.bit
	w.count++
	if p.listed&w.bit == 0 {
		p.listed |= w.bit
		w.items = append(w.items, p)
	}
}

// remove gives memory back once most of the items are former members.
func (w *worklist) remove(p *partition) {
	if !w.has(p) {
		return
	}
	p.member &^= w.bit
	if w.count--; w.count <= len(w.items)/4 {
		for _, member := range w.take() {
			w.add(member)
		}
	}
}

// keep adds a partition if it belongs, and removes it if not.
func (w *worklist) keep(p *partition, belongs bool) {
	if belongs {
		w.add(p)
	} else {
		w.remove(p)
	}
}

// members returns the members in a slice of their own, so that the list may change while that is read.
func (w *worklist) members() []*partition {
	members := make([]*partition, 0, w.count)
	for _, p := range w.items {
		if w.has(p) {
			members = append(members, p)
		}
	}
	return members
}

// take empties the list, and returns its members.
func (w *worklist) take() []*partition {
	members := w.members()
	for _, p := range w.items {
		p.member &^= w.bit
		p.listed &^= w.bit
	}
	w.items, w.count = nil, 0
	return members
}

// inRequests sorts partitions, and yields as many at a time as one request may have. Sorting keeps a topic's
// partitions together, and map order out of the metadata log. It does not need the manager's lock.
func inRequests(partitions []*partition) iter.Seq[[]*partition] {
	slices.SortFunc(partitions, (*partition).compare)
	return slices.Chunk(partitions, maxPerRequest)
}
