// Package rebalance plans which replicas to move so that a cluster is even, or a broker is empty.
//
// It counts replicas, not bytes. Racks come first: no move leaves a partition in fewer racks than it could have.
// Then each step takes one replica from a broker that has the most to one that has the fewest, so nothing moves
// that need not. The same image gives the same plan.
package rebalance

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/balsa/balsa/image"
)

// Move gives a partition other replicas, or the same in another order.
type Move struct {
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	From      []int32 `json:"from"`
	To        []int32 `json:"to"`
}

// Added returns the brokers that must copy the partition.
func (m Move) Added() []int32 {
	return slices.DeleteFunc(slices.Clone(m.To), func(id int32) bool { return slices.Contains(m.From, id) })
}

// plan has every partition, with To as planned so far. One that is being moved counts as arrived.
type plan struct {
	moves []*Move
	racks map[int32]string
	// targets are the brokers that can take replicas, by id.
	targets []int32
	// load counts replicas by broker, and share by broker within each topic.
	load  map[int32]int
	share map[topicShare]int
}

type topicShare struct {
	topic  string
	broker int32
}

func newPlan(img *image.MetadataImage, except int32) *plan {
	p := &plan{racks: map[int32]string{}, load: map[int32]int{}, share: map[topicShare]int{}}
	for b := range img.Cluster().Brokers() {
		if p.racks[b.ID] = b.Rack; b.Active() && b.ID != except {
			p.targets = append(p.targets, b.ID)
		}
	}
	for topic := range img.Topics().All() {
		for index, state := range topic.Partitions() {
			replicas := state.Replicas.Filter(func(id int32) bool { return !state.Removing.Contains(id) })
			p.moves = append(p.moves, &Move{topic.Name(), index, replicas.Slice(), replicas.Slice()})
			for id := range replicas.All() {
				p.load[id]++
				p.share[topicShare{topic.Name(), id}]++
			}
		}
	}
	return p
}

func (p *plan) replace(m *Move, from, to int32) {
	m.To[slices.Index(m.To, from)] = to
	p.load[from]--
	p.load[to]++
	p.share[topicShare{m.Topic, from}]--
	p.share[topicShare{m.Topic, to}]++
}

// neighbours counts a partition's replicas in a broker's rack, but for one that is to leave. A broker without a
// rack is in none.
func (p *plan) neighbours(m *Move, broker, leaving int32) (count int) {
	for _, id := range m.To {
		if id != leaving && p.racks[broker] != "" && p.racks[id] == p.racks[broker] {
			count++
		}
	}
	return count
}

// successor finds the best broker to take over a replica.
func (p *plan) successor(m *Move, leaving int32) (int32, bool) {
	candidates := slices.DeleteFunc(slices.Clone(p.targets), func(id int32) bool { return slices.Contains(m.To, id) })
	if len(candidates) == 0 {
		return 0, false
	}
	return slices.MinFunc(candidates, func(a, b int32) int {
		return cmp.Or(cmp.Compare(p.neighbours(m, a, leaving), p.neighbours(m, b, leaving)), cmp.Compare(p.load[a], p.load[b]),
			cmp.Compare(p.share[topicShare{m.Topic, a}], p.share[topicShare{m.Topic, b}]))
	}), true
}

func (p *plan) result() (moves []Move) {
	for _, m := range p.moves {
		if !slices.Equal(m.From, m.To) {
			moves = append(moves, *m)
		}
	}
	return moves
}

// Drain moves every replica off a broker, which need not be running or even registered, and nothing else.
func Drain(img *image.MetadataImage, broker int32) ([]Move, error) {
	p := newPlan(img, broker)
	if _, registered := p.racks[broker]; !registered && p.load[broker] == 0 {
		return nil, fmt.Errorf("there is no broker %d", broker)
	}
	for _, m := range p.moves {
		if !slices.Contains(m.To, broker) {
			continue
		}
		heir, found := p.successor(m, broker)
		if !found {
			return nil, fmt.Errorf("every other active broker has a replica of %s/%d already; add a broker, or give it fewer replicas", m.Topic, m.Partition)
		}
		p.replace(m, broker, heir)
	}
	return p.result(), nil
}

// Even spreads each partition over racks, and the replicas and preferred leaders over the active brokers. It
// leaves alone the replicas of the others, which may be back soon.
func Even(img *image.MetadataImage) []Move {
	p := newPlan(img, image.NoLeader)
	p.spreadOverRacks()
	p.evenOutReplicas()
	p.evenOutLeaders()
	return p.result()
}

func (p *plan) spreadOverRacks() {
	for _, m := range p.moves {
		for again := true; again; {
			again = false
			for _, id := range slices.Backward(p.byLoad(m.To)) {
				if p.neighbours(m, id, id) == 0 {
					continue
				}
				if heir, found := p.successor(m, id); found && p.neighbours(m, heir, id) < p.neighbours(m, id, id) {
					p.replace(m, id, heir)
					again = true
				}
			}
		}
	}
}

// byLoad returns those of some brokers that are targets, from the least loaded up.
func (p *plan) byLoad(brokers []int32) []int32 {
	sorted := slices.DeleteFunc(slices.Clone(brokers), func(id int32) bool { return !slices.Contains(p.targets, id) })
	slices.SortStableFunc(sorted, func(a, b int32) int { return cmp.Compare(p.load[a], p.load[b]) })
	return sorted
}

// route is a search for replicas that can go from one broker to another. One for the topics' sake takes only
// those that make their topic more even too.
type route struct {
	from, to  int32
	forTopics bool
}

// evenOutReplicas searches each route once from beginning to end in a round, and ends with a round that moves nothing.
func (p *plan) evenOutReplicas() {
	for moved := true; moved; {
		held, searched := map[int32][]*Move{}, map[route]int{}
		for _, m := range p.moves {
			for _, id := range m.To {
				held[id] = append(held[id], m)
			}
		}
		for moved = false; p.shiftOne(held, searched); {
			moved = true
		}
	}
}

func (p *plan) shiftOne(held map[int32][]*Move, searched map[route]int) bool {
	brokers := p.byLoad(p.targets)
	for _, from := range slices.Backward(brokers) {
		for _, to := range brokers {
			if p.load[from]-p.load[to] < 2 {
				break
			}
			for _, r := range []route{{from, to, true}, {from, to, false}} {
				if i := slices.IndexFunc(held[from][searched[r]:], func(m *Move) bool { return p.suits(m, r) }); i >= 0 {
					searched[r] += i
					p.replace(held[from][searched[r]], from, to)
					return true
				}
				searched[r] = len(held[from])
			}
		}
	}
	return false
}

func (p *plan) suits(m *Move, r route) bool {
	return slices.Contains(m.To, r.from) && !slices.Contains(m.To, r.to) && p.neighbours(m, r.to, r.from) <= p.neighbours(m, r.from, r.from) &&
		(!r.forTopics || p.share[topicShare{m.Topic, r.from}]-p.share[topicShare{m.Topic, r.to}] >= 2)
}

// evenOutLeaders only reorders replicas, which copies nothing.
func (p *plan) evenOutLeaders() {
	leads := map[int32]int{}
	for _, m := range p.moves {
		leads[m.To[0]]++
	}
	for again := true; again; {
		again = false
		for _, m := range p.moves {
			for i, id := range m.To {
				if first := m.To[0]; leads[first]-leads[id] >= 2 && slices.Contains(p.targets, first) && slices.Contains(p.targets, id) {
					leads[first]--
					leads[id]++
					m.To[0], m.To[i], again = id, first, true
				}
			}
		}
	}
}
