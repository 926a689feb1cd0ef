package trial

import (
	"slices"
	"time"

	"github.com/balsa/balsa/test/internal/fabric"
)

// sides returns two sets of hosts: one node and all the rest, with or without the clients; two halves, with or without
// a node that is in neither; or the ends of one link.
func (l *lane) sides() (few, many []int) {
	victim := l.aim()
	for _, n := range l.where(func(n *node) bool { return n != victim }) {
		many = append(many, int(n.ID))
	}
	l.random.Shuffle(len(many), func(i, j int) { many[i], many[j] = many[j], many[i] })
	few = []int{int(victim.ID)}
	switch half := len(many) / 2; l.random.IntN(6) {
	case 0:
		return few, append(many, fabric.Here)
	case 1:
		return append(few, many[:half]...), many[half:]
	case 2:
		return append(few, many[1:half]...), many[half:]
	case 3:
		return few, many[:1]
	default:
		return few, many
	}
}

func (l *lane) impose(what string, from, to []int, rules ...fabric.Rule) error {
	from, to = slices.Sorted(slices.Values(from)), slices.Sorted(slices.Values(to))
	l.Note("%s: from %v to %v", what, from, to)
	lift := l.network.Impose(rules...)
	l.last()
	lift()
	l.Note("the network is mended from %v to %v", from, to)
	return nil
}

func (l *lane) partition() error {
	a, b := l.sides()
	return l.impose("packets are lost both ways", a, b, fabric.Rule{From: a, To: b}, fabric.Rule{From: b, To: a})
}

func (l *lane) oneWay() error {
	from, to := l.sides()
	if l.random.IntN(2) == 0 {
		from, to = to, from
	}
	if l.random.IntN(2) == 0 {
		return l.impose("packets are lost one way", from, to, fabric.Rule{From: from, To: to})
	}
	return l.impose("a firewall stops calls", from, to, fabric.Rule{From: from, To: to, Ports: []uint16{brokerPort, controllerPort}})
}

func (l *lane) delay() error {
	a, b := l.sides()
	by := between(l.random, 5*time.Millisecond, pick(l.random, []time.Duration{50 * time.Millisecond, 600 * time.Millisecond}))
	return l.impose("packets take "+by.String()+" each way", a, b, fabric.Rule{From: a, To: b, Delay: by}, fabric.Rule{From: b, To: a, Delay: by})
}
