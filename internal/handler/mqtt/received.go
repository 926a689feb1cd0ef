package mqtt

import (
	"context"
	"math"

	"github.com/balsa/balsa/internal/mqtt/packet"
	"github.com/balsa/balsa/internal/records"
)

// maxReceived bounds the unreleased messages of QoS 2 from a client of 3.1.1, which cannot be told of a limit.
const maxReceived = 10_000

// remember notes a message of QoS 2 until it is released. In a session that lasts, it gets the stamp that it had before, or else a new one.
func (c *connection) remember(id uint16, entry *records.Entry) error {
	s := &c.state
	had, again := s.received[id]
	most := maxReceived
	if c.reader.Version == packet.V5 {
		most = c.server.maxInFlight
	}
	if !again && len(s.received) >= most {
		return packet.Errorf(packet.TooManyInFlight, "more than %d messages of QoS 2 have not been released", most)
	}
	next := s.nextStamp
	if !again && c.durable {
		if next.Epoch == 0 || next.Epoch == math.MaxInt16 {
			ctx, cancel := context.WithTimeout(c.ctx, clusterWait)
			defer cancel()
			producer, err := c.server.service.NewProducerID(ctx, c.caller)
			if next = (records.Stamp{Producer: producer, Epoch: 1}); err != nil {
				return c.unavailable(err)
			}
		}
		had = received{stamp: next, partition: entry.Partition}
		next.Epoch++
		c.inbound.run.mustSave = true
	}
	if had.taken, entry.Stamp = true, had.stamp; had.partition.Topic == entry.Partition.Topic { // which may have grown since
		entry.Partition = had.partition
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.received == nil {
		s.received = map[uint16]received{}
	}
	s.received[id], s.nextStamp = had, next
	return nil
}

// forget reports whether a message of QoS 2 was remembered. The client may use its id again as soon as it has the answer, so the
// session must be stored first.
func (c *connection) forget(id uint16) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, found := c.state.received[id]
	delete(c.state.received, id)
	return found
}

// release takes a PUBREL.
func (c *connection) release(id uint16) {
	r, a := c.currentRun(), answer{Ack: packet.Ack{Type: packet.TypePubcomp, ID: id}, entry: -1}
	if c.forget(id) {
		r.mustSave = true
	} else {
		a.Reason = packet.UnknownID
	}
	r.answers = append(r.answers, a)
}
