package mqtt

import (
	"context"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/mqtt/message"
	"github.com/balsa/balsa/internal/mqtt/packet"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/topicname"
)

// loadResends adds what an earlier connection has left unacknowledged, as far as the client has room. The session has only the places of
// those messages, so they are read again.
func (c *connection) loadResends(s *shipment) error {
	for reader := (rereader{connection: c}); len(s.bytes) < pieceBytes; {
		id, entry, due := c.nextResend()
		if !due {
			break
		}
		var m *message.Message
		if !entry.released {
			var err error
			if m, err = reader.find(entry); err != nil {
				return c.unavailable(err)
			}
		}
		c.resend(s, id, m)
	}
	return nil
}

func (c *connection) nextResend() (id uint16, _ sent, due bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	o := &c.outbound
	for ; o.open && len(o.resend) > 0; o.resend = o.resend[1:] {
		entry := c.state.sent[o.resend[0]]
		if !entry.stale { // the client has answered meanwhile
			continue
		}
		inFlight := 0
		for _, other := range c.state.sent {
			if !other.stale {
				inFlight++
			}
		}
		o.blocked = !entry.released && inFlight >= c.window
		return o.resend[0], entry, !o.blocked
	}
	return 0, sent{}, false
}

// resend takes nil for a message that is gone. Under QoS 2 the client may have it all the same, and must let go of its id.
func (c *connection) resend(s *shipment, id uint16, m *message.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.state.sent[id]
	if !entry.stale {
		return
	}
	if entry.stale = false; m != nil {
		p := packet.Publish{ID: id, Duplicate: true, SubscriptionIDs: entry.subscriptionIDs}
		p.Message, _ = m.At(s.now)
		if p.QoS, p.Retain = entry.qos, entry.retain; c.add(s, m, &p) {
			c.state.sent[id] = entry
			return
		}
	}
	if entry.qos == 1 {
		delete(c.state.sent, id)
		return
	}
	s.mustSave = s.mustSave || !entry.released
	c.state.sent[id] = sent{order: entry.order, qos: 2, released: true}
	s.bytes = packet.Ack{Type: packet.TypePubrel, ID: id}.Append(s.bytes, c.reader.Version)
}

// rereader keeps its last chunk, in which the next message is likely to be.
type rereader struct {
	connection *connection
	partition  records.Partition
	chunk      records.Chunk
}

// find returns nil if the message is gone.
func (r *rereader) find(entry sent) (_ *message.Message, err error) {
	s := r.connection.server
	log := s.service.Image().Topics().ByID(entry.partition.Topic)
	if log == nil {
		return nil, nil
	} else if m := r.look(entry, log.Name()); m != nil {
		return m, nil
	}
	ctx, cancel := context.WithTimeout(r.connection.ctx, clusterWait)
	defer cancel()
	r.partition = entry.partition
	if r.chunk, err = s.service.Logs().Read(ctx, entry.partition, entry.offset); err != nil {
		return nil, err
	}
	m := r.look(entry, log.Name())
	if m == nil {
		s.metrics.gaps.Inc()
	}
	return m, nil
}

func (r *rereader) look(entry sent, log string) (m *message.Message) {
	if r.partition == entry.partition {
		_, _ = r.chunk.Each(func(record batch.Record) bool { // what cannot be read is gone
			if record.Offset == entry.offset {
				if topic, valid := message.TopicOf(record.Key); valid {
					if log == topicname.Retained {
						log = r.connection.server.routes.LogOf(topic)
					}
					m = message.FromRecord(r.partition, record, topic, log)
				}
			}
			return record.Offset < entry.offset
		})
	}
	return m
}
