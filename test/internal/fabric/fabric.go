// Package fabric is a network that a test can cut and slow down. Each host is a network namespace whose only
// way out is a TUN device, and the test's process carries the packets between those devices. It needs no
// queueing discipline or packet filter in the kernel.
//
// The test's own namespace is a host too, so it must be one that the test made: see package netns.
package fabric

import (
	"encoding/binary"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// Here is the number of the host on which the test runs.
const Here = 254

const (
	// mtu is large, so that few packets need carrying.
	mtu = 60_000
	// maxDelayed bounds the packets that wait on one link. More are dropped.
	maxDelayed = 4096
)

// Rule is a fault of the links from some hosts to others.
type Rule struct {
	From, To []int
	// Delay holds each packet for so long. Without it, they are dropped.
	Delay time.Duration
	// Ports, if set, has the rule act as a firewall does: on both directions of the connections that From opens to
	// these ports of To, and on no others.
	Ports []uint16
}

// packet is who sent some bytes, and to whom.
type packet struct {
	from, to         int
	fromPort, toPort uint16
}

func (r *Rule) matches(p packet) bool {
	along := slices.Contains(r.From, p.from) && slices.Contains(r.To, p.to)
	if r.Ports == nil {
		return along
	}
	back := slices.Contains(r.From, p.to) && slices.Contains(r.To, p.from)
	return along && slices.Contains(r.Ports, p.toPort) || back && slices.Contains(r.Ports, p.fromPort)
}

// Fabric is the subnet 10.N.0.0/24. It is safe for concurrent use.
type Fabric struct {
	subnet  byte
	closed  chan struct{}
	running sync.WaitGroup

	mu    sync.Mutex
	hosts map[int]*Host
	rules map[*Rule]bool
	// lines has the packets that are held, for each link that has ever been slow.
	lines map[[2]int]chan delayed
}

type delayed struct {
	bytes []byte
	due   time.Time
}

// New makes a network that has only the test's own host. Networks that exist at once need different subnets.
func New(subnet byte) (*Fabric, error) {
	f := &Fabric{subnet: subnet, closed: make(chan struct{}), hosts: map[int]*Host{}, rules: map[*Rule]bool{}, lines: map[[2]int]chan delayed{}}
	h := &Host{Address: f.address(Here)}
	if err := h.plugIn(); err != nil {
		return nil, err
	}
	f.attach(Here, h)
	return f, nil
}

func (f *Fabric) address(number int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, f.subnet, 0, byte(number)})
}

// AddHost makes the host with a number, from 1 to 253.
func (f *Fabric) AddHost(number int) (*Host, error) {
	h := &Host{Address: f.address(number), work: make(chan func())}
	f.running.Go(func() { h.serve(f.closed) })
	if err := h.Do(h.isolate); err != nil {
		return nil, err
	}
	f.attach(number, h)
	return h, nil
}

func (f *Fabric) attach(number int, h *Host) {
	f.mu.Lock()
	f.hosts[number] = h
	f.mu.Unlock()
	f.running.Go(func() {
		buffer := make([]byte, mtu)
		for {
			n, err := h.device.Read(buffer)
			if err != nil {
				return
			}
			if p, ok := parse(buffer[:n]); ok {
				f.carry(p, buffer[:n])
			}
		}
	})
}

// parse reads the headers of a TCP packet of IPv4.
func parse(b []byte) (p packet, ok bool) {
	const version, tcp, shortestHeader = 4, 6, 20
	if len(b) < shortestHeader || b[0]>>4 != version || b[9] != tcp {
		return p, false
	}
	ports := b[min(len(b), int(b[0]&0xf)*4):]
	if len(ports) < 4 {
		return p, false
	}
	return packet{int(b[15]), int(b[19]), binary.BigEndian.Uint16(ports), binary.BigEndian.Uint16(ports[2:])}, true
}

func (f *Fabric) carry(p packet, bytes []byte) {
	switch to, line, delay := f.route(p); {
	case to == nil:
	case delay == 0 && len(line) == 0:
		_, _ = to.device.Write(bytes) // a packet may be lost
	default:
		select {
		case line <- delayed{slices.Clone(bytes), time.Now().Add(delay)}:
		default:
		}
	}
}

// route returns no host for a packet that is to be dropped.
func (f *Fabric) route(p packet) (to *Host, line chan delayed, delay time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for rule := range f.rules {
		if rule.matches(p) {
			if rule.Delay == 0 {
				return nil, nil, 0
			}
			delay += rule.Delay
		}
	}
	link := [2]int{p.from, p.to}
	if to, line = f.hosts[p.to], f.lines[link]; to != nil && line == nil && delay > 0 {
		line = make(chan delayed, maxDelayed)
		f.lines[link] = line
		f.running.Go(func() { f.release(line, to) })
	}
	return to, line, delay
}

func (f *Fabric) release(line <-chan delayed, to *Host) {
	for {
		select {
		case <-f.closed:
			return
		case held := <-line:
			select {
			case <-f.closed:
			case <-time.After(time.Until(held.due)):
				_, _ = to.device.Write(held.bytes)
			}
		}
	}
}

// Impose puts rules in force until lift is called.
func (f *Fabric) Impose(rules ...Rule) (lift func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i := range rules {
		f.rules[&rules[i]] = true
	}
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		for i := range rules {
			delete(f.rules, &rules[i])
		}
	}
}

// Close takes the network down, and ends the processes that still run on its hosts.
func (f *Fabric) Close() (err error) {
	close(f.closed)
	f.mu.Lock()
	hosts := slices.Collect(maps.Values(f.hosts))
	f.mu.Unlock()
	for _, h := range hosts {
		err = errors.Join(err, h.device.Close())
	}
	f.running.Wait()
	return err
}
