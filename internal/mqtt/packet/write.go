package packet

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// The Append methods add a packet to some bytes. They trust that its fields are valid, and fit their lengths.

// builder appends fields.
type builder []byte

func (b *builder) u8(n byte)    { *b = append(*b, n) }
func (b *builder) u16(n uint16) { *b = binary.BigEndian.AppendUint16(*b, n) }
func (b *builder) u32(n uint32) { *b = binary.BigEndian.AppendUint32(*b, n) }
func (b *builder) text(s string) {
	*b = append(binary.BigEndian.AppendUint16(*b, uint16(len(s))), s...)
}

// property begins one.
func (b *builder) property(id property) *builder {
	b.u8(byte(id))
	return b
}

func (b *builder) textIfAny(id property, s string) {
	if s != "" {
		b.property(id).text(s)
	}
}

// measure puts, before what has been added since an offset, its length and so many bytes more.
func (b *builder) measure(since, more int) {
	var room [maxVarintBytes]byte
	*b = slices.Insert(*b, since, binary.AppendUvarint(room[:0], uint64(len(*b)-since+more))...)
}

func bit(set bool, value byte) byte {
	if set {
		return value
	}
	return 0
}

// oldRefusals are those that 3.1.1 has. Any other is that the server is unavailable.
var oldRefusals = map[Reason]byte{UnsupportedVersion: 1, BadClientID: 2, BadLogin: 4, NotAuthorized: 5}

// Append takes the version 0 for 3.1.1. That has no answer to a CONNECT which breaks the protocol.
func (c *Connack) Append(to []byte, v Version) []byte {
	b := builder(append(to, byte(TypeConnack)<<4, bit(c.SessionPresent && c.Reason == Success, 1)))
	switch {
	case v == V5:
		b.u8(byte(c.Reason))
		c.appendProperties(&b)
	case c.Reason == Malformed || c.Reason == ProtocolError || c.Reason == BadTopicName || c.Reason == TooLarge:
		return to
	default:
		b.u8(bit(c.Reason != Success, cmp.Or(oldRefusals[c.Reason], 3)))
	}
	b.measure(len(to)+1, 0)
	return b
}

func (c *Connack) appendProperties(b *builder) {
	defer b.measure(len(*b), 0)
	b.textIfAny(reasonString, c.Text)
	b.textIfAny(assignedClientID, c.AssignedClientID)
	if c.SessionExpirySeconds != nil {
		b.property(sessionExpiry).u32(*c.SessionExpirySeconds)
	}
	if c.KeepAliveSeconds != nil {
		b.property(serverKeepAlive).u16(*c.KeepAliveSeconds)
	}
	if c.AliasMaximum > 0 {
		b.property(aliasMaximum).u16(c.AliasMaximum)
	}
	if c.ReceiveMaximum > 0 {
		b.property(receiveMaximum).u16(c.ReceiveMaximum)
	}
	if c.MaximumPacketBytes > 0 {
		b.property(maximumPacketSize).u32(c.MaximumPacketBytes)
	}
	if c.NoSharedSubscriptions {
		b.property(sharedAvailable).u8(0)
	}
}

// Append leaves the properties out for 3.1.1.
func (p *Publish) Append(to []byte, v Version) []byte {
	b := builder(append(to, byte(TypePublish)<<4|bit(p.Duplicate, 8)|p.QoS<<1|bit(p.Retain, 1)))
	if b.text(p.Topic); p.QoS > 0 {
		b.u16(p.ID)
	}
	if v == V5 {
		p.appendProperties(&b)
	}
	b.measure(len(to)+1, len(p.Payload))
	return append(b, p.Payload...)
}

func (p *Publish) appendProperties(b *builder) {
	defer b.measure(len(*b), 0)
	if p.IsText {
		b.property(payloadFormat).u8(1)
	}
	if p.ExpirySeconds != nil {
		b.property(messageExpiry).u32(*p.ExpirySeconds)
	}
	if p.ContentType != nil {
		b.property(contentType).text(*p.ContentType)
	}
	b.textIfAny(responseTopic, p.ResponseTopic)
	if p.Correlation != nil {
		b.property(correlationData).text(string(p.Correlation))
	}
	if p.Alias > 0 {
		b.property(topicAlias).u16(p.Alias)
	}
	for _, id := range p.SubscriptionIDs {
		*b = binary.AppendUvarint(*b.property(subscriptionID), uint64(id))
	}
	for _, pair := range p.User {
		b.property(userProperty).text(pair.Name)
		b.text(pair.Value)
	}
}

// Append cannot tell of a failure under 3.1.1.
func (a Ack) Append(to []byte, v Version) []byte {
	first := byte(a.Type)<<4 | a.Type.flags()
	if v == V5 && a.Reason != Success {
		return append(to, first, 3, byte(a.ID>>8), byte(a.ID), byte(a.Reason))
	}
	return append(to, first, 2, byte(a.ID>>8), byte(a.ID))
}

// Append gives 3.1.1 one code for all failures, and an UNSUBACK none.
func (s *Suback) Append(to []byte, v Version) []byte {
	b := builder(append(to, byte(s.Type)<<4))
	if b.u16(s.ID); v == V5 {
		b.u8(0) // no properties
	}
	for _, reason := range s.Reasons {
		if v == V5 {
			b.u8(byte(reason))
		} else if s.Type == TypeSuback {
			b.u8(byte(min(reason, Unspecified)))
		}
	}
	b.measure(len(to)+1, 0)
	return b
}

// Append is the same in both versions.
func (Ping) Append(to []byte, _ Version) []byte { return append(to, byte(TypePingresp)<<4, 0) }

// Append adds nothing for 3.1.1, whose servers only hang up.
func (d *Disconnect) Append(to []byte, v Version) []byte {
	if v != V5 {
		return to
	}
	b := builder(append(to, byte(TypeDisconnect)<<4, byte(d.Reason)))
	b.textIfAny(reasonString, d.Text)
	b.measure(len(to)+2, 0)
	b.measure(len(to)+1, 0)
	return b
}
