package mqtt

import (
	"sync"
	"time"

	"github.com/balsa/balsa/internal/mqtt/hub"
	"github.com/balsa/balsa/internal/mqtt/message"
	"github.com/balsa/balsa/internal/mqtt/packet"
	"github.com/balsa/balsa/internal/mqtt/retained"
	"github.com/balsa/balsa/internal/quota"
	"github.com/balsa/balsa/internal/security/acl"
)

// mostPacketBytes is about the largest that MQTT has.
const mostPacketBytes = 1<<28 - 1

// outbound is the sender's state, apart from what is stored. It needs the connection's mu.
type outbound struct {
	// open is false while nothing may be sent.
	open bool
	// blocked says that a message waits for an acknowledgement to make room.
	blocked bool
	lastID  uint16
	// resend has the ids that an earlier connection has left unacknowledged, in order.
	resend []uint16
}

// shipment is the packets of one write.
type shipment struct {
	bytes    []byte
	messages int
	// mustSave says that it has a message of QoS 2, whose id must be stored before the client sees it.
	mustSave bool
	now      time.Time
	access   acl.Access
	// readable is a log that access has been seen to allow.
	readable string
}

var shipments = sync.Pool{New: func() any { return new(shipment) }}

func (c *connection) letSend() {
	c.mu.Lock()
	c.outbound.open = true
	c.mu.Unlock()
	c.wakeSender()
}

func (c *connection) wakeSender() { c.tasks.wakeSender(c.send) }

// send goes on for as long as there is something that may be sent.
func (c *connection) send() {
	s := shipments.Get().(*shipment)
	defer shipments.Put(s)
	for full := true; full && c.ctx.Err() == nil; full = len(s.bytes) >= pieceBytes {
		*s = shipment{bytes: s.bytes[:0], now: time.Now(), access: c.server.service.Access(c.caller)}
		if err := c.ship(s); err != nil {
			c.stop(err)
		}
	}
}

func (c *connection) ship(s *shipment) error {
	if err := c.loadResends(s); err != nil {
		return err
	}
	c.mu.Lock()
	if o := &c.outbound; o.open && len(o.resend) == 0 && c.loadRetained(s) {
		c.member.Take(func(d *hub.Delivery) bool { return c.load(s, d) })
	}
	if s.messages > 0 {
		c.saveSoon()
	}
	if c.mu.Unlock(); len(s.bytes) == 0 {
		return nil
	}
	if s.mustSave {
		if err := c.save(); err != nil {
			return err
		}
	}
	if err := c.throttle(quota.FetchedBytes, len(s.bytes)); err != nil {
		return err
	}
	c.server.metrics.sent.Add(float64(s.messages))
	return c.write(s.bytes)
}

// loadRetained reports whether none are left. It needs mu.
func (c *connection) loadRetained(s *shipment) bool {
	for len(c.state.backlogs) > 0 {
		b := &c.state.backlogs[0]
		if len(b.messages) == 0 {
			b.messages = c.server.retained.Match(b.filter, b.after, b.before)
			b.more = len(b.messages) == retained.Page
		}
		subscription, _ := c.member.Subscription(b.filter)
		for ; len(b.messages) > 0; b.messages = b.messages[1:] {
			d := hub.Delivery{Message: b.messages[0], QoS: min(b.messages[0].QoS, subscription.QoS), Retain: true}
			if subscription.ID != 0 {
				d.SubscriptionIDs = []uint32{subscription.ID}
			}
			if !c.load(s, &d) {
				return false
			}
			b.after, b.messages[0] = d.Message.Topic, nil
		}
		if b.more {
			continue
		} else if c.state.backlogs = c.state.backlogs[1:]; len(c.state.backlogs) == 0 {
			c.state.backlogs = nil
		}
	}
	return true
}

// load returns false if a message must wait, and true if it is sent or never will be. It needs mu.
func (c *connection) load(s *shipment, d *hub.Delivery) bool {
	o, state := &c.outbound, &c.state
	if o.blocked = d.QoS > 0 && len(state.sent) >= c.window; o.blocked || len(s.bytes) >= pieceBytes {
		return false
	}
	p := packet.Publish{SubscriptionIDs: d.SubscriptionIDs}
	var expired bool
	if p.Message, expired = d.Message.At(s.now); expired {
		c.server.metrics.dropped.WithLabelValues("expired").Inc()
		return true
	}
	if p.QoS, p.Retain = d.QoS, d.Retain; p.QoS > 0 {
		for taken := true; taken; _, taken = state.sent[p.ID] {
			o.lastID = max(o.lastID+1, 1)
			p.ID = o.lastID
		}
	}
	if !c.add(s, d.Message, &p) || p.QoS == 0 {
		return true
	}
	state.putSent(p.ID, sent{qos: d.QoS, retain: d.Retain, subscriptionIDs: d.SubscriptionIDs, partition: d.Message.Partition, offset: d.Message.Offset})
	s.mustSave = s.mustSave || p.QoS == 2
	return true
}

// add reports whether the client may and can have a message.
func (c *connection) add(s *shipment, m *message.Message, p *packet.Publish) bool {
	if m.Log != s.readable && !s.access.May(acl.Read, acl.Topic(m.Log)) {
		c.server.metrics.dropped.WithLabelValues("denied").Inc()
		return false
	}
	before := len(s.bytes)
	if s.readable = m.Log; len(p.Payload) < c.mostBytes && m.Size < mostPacketBytes {
		s.bytes = p.Append(s.bytes, c.reader.Version)
	}
	if size := len(s.bytes) - before; size == 0 || size > c.mostBytes {
		s.bytes = s.bytes[:before]
		c.server.metrics.dropped.WithLabelValues("too_large").Inc()
		return false
	}
	s.messages++
	return true
}

// acknowledged takes a PUBACK, a PUBREC or a PUBCOMP.
func (c *connection) acknowledged(a packet.Ack) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.currentRun()
	entry, found := c.state.sent[a.ID]
	switch received := a.Type == packet.TypePubrec && a.Reason < packet.Unspecified; {
	case !found && received:
		r.answers = append(r.answers, answer{Ack: packet.Ack{Type: packet.TypePubrel, ID: a.ID, Reason: packet.UnknownID}, entry: -1})
	case !found:
	case (a.Type == packet.TypePuback) != (entry.qos == 1) || a.Type == packet.TypePubcomp && !entry.released:
		return packet.Errorf(packet.ProtocolError, "the message %d, of QoS %d, is not due a %s", a.ID, entry.qos, a.Type)
	case received:
		c.state.putSent(a.ID, sent{qos: 2, released: true})
		r.answers, r.mustSave = append(r.answers, answer{Ack: packet.Ack{Type: packet.TypePubrel, ID: a.ID}, entry: -1}), true
	default:
		delete(c.state.sent, a.ID)
		r.wake = r.wake || c.outbound.blocked
		c.saveSoon()
	}
	return nil
}
