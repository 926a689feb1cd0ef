// Package placement chooses the brokers that hold the replicas of new partitions.
//
// Leaders go round all the unfenced brokers. Followers go round the racks, so that no rack gets a
// second replica of a partition before every rack has one, even if that loads the brokers of a
// small rack more. A fenced broker is its rack's last choice.
package placement

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
)

// Broker is a broker that may be given replicas. Those without a rack count as one rack.
type Broker struct {
	ID     int32
	Rack   string
	Fenced bool
}

// Placer deals out the partitions of one topic. It serves one goroutine.
type Placer struct {
	factor  int
	racks   []*rack
	leaders []seat
	placed  int
}

// seat is where an unfenced broker stands: its rack, and its index in that rack's ring.
type seat struct {
	rack, index int
}

type rack struct {
	unfenced, fenced ring
}

// ring hands out its brokers in turn.
type ring struct {
	ids  []int32
	turn int
}

func (r *ring) next() int32 {
	r.turn++
	return r.ids[r.turn%len(r.ids)]
}

// New prepares to place partitions that have factor replicas each, which must be at least one.
// The same brokers in the same order, and the same random numbers, give the same placement.
func New(brokers []Broker, factor int, random *rand.Rand) (*Placer, error) {
	if factor > len(brokers) {
		return nil, fmt.Errorf("only %d broker(s) can take replicas", len(brokers))
	}
	brokers = slices.Clone(brokers)
	random.Shuffle(len(brokers), func(i, j int) { brokers[i], brokers[j] = brokers[j], brokers[i] })

	p := &Placer{factor: factor}
	byName := map[string]*rack{}
	for _, b := range brokers {
		r := byName[b.Rack]
		if r == nil {
			r = &rack{}
			byName[b.Rack] = r
			p.racks = append(p.racks, r)
		}
		if b.Fenced {
			r.fenced.ids = append(r.fenced.ids, b.ID)
		} else {
			r.unfenced.ids = append(r.unfenced.ids, b.ID)
		}
	}

	// Neighbouring partitions get leaders in different racks.
	for i, r := range p.racks {
		for index := range r.unfenced.ids {
			p.leaders = append(p.leaders, seat{i, index})
		}
	}
	if len(p.leaders) == 0 {
		return nil, errors.New("every broker is fenced")
	}
	slices.SortStableFunc(p.leaders, func(a, b seat) int { return a.index - b.index })
	start := random.IntN(len(p.leaders))
	p.leaders = slices.Concat(p.leaders[start:], p.leaders[:start])
	return p, nil
}

// Next returns the replicas of one more partition. The first is not fenced.
func (p *Placer) Next() []int32 {
	// Each lap round the leaders pairs them with other followers, so that the partitions of a
	// broker that fails do not all move to the same neighbour. The order of the racks shifts with
	// every lap, and the brokers within them once each order has had its turn.
	lap, leader := p.placed/len(p.leaders), p.leaders[p.placed%len(p.leaders)]
	if p.placed%(len(p.leaders)*max(1, len(p.racks)-1)) == 0 {
		for _, r := range p.racks {
			r.unfenced.turn++
		}
	}
	p.placed++

	replicas := make([]int32, 0, p.factor)
	for step := 0; len(replicas) < p.factor; step++ {
		r := p.racks[shifted(leader.rack, step%len(p.racks), lap, len(p.racks))]
		taken := step / len(p.racks) // from this rack, for this partition
		switch unfenced := len(r.unfenced.ids); {
		case taken < unfenced && r == p.racks[leader.rack]:
			replicas = append(replicas, r.unfenced.ids[shifted(leader.index, taken, lap, unfenced)])
		case taken < unfenced:
			replicas = append(replicas, r.unfenced.next())
		case taken < unfenced+len(r.fenced.ids):
			replicas = append(replicas, r.fenced.next())
		}
	}
	return replicas
}

// shifted returns element i of an ordering of 0 to n-1 that begins with first, and has the others
// rotated by shift.
func shifted(first, i, shift, n int) int {
	if i == 0 {
		return first
	}
	return (first + 1 + (i-1+shift)%(n-1)) % n
}
