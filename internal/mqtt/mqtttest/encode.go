package mqtttest

import (
	"encoding/binary"
	"slices"
)

// Frame returns a packet with any first byte and any body, and the right length between them.
func Frame(first byte, body ...[]byte) []byte {
	all := slices.Concat(body...)
	return slices.Concat([]byte{first}, varint(uint32(len(all))), all)
}

// String returns s behind its length, whether or not it is UTF-8.
func String(s string) []byte { return append(short(uint16(len(s))), s...) }

func short(n uint16) []byte { return binary.BigEndian.AppendUint16(nil, n) }

func varint(n uint32) []byte { return binary.AppendUvarint(nil, uint64(n)) }

func bit(set bool, value byte) byte {
	if set {
		return value
	}
	return 0
}

// Encode returns the properties behind their length, or nothing for 3.1.1. An unknown one has no value.
func (ps Props) Encode(v Version) []byte {
	if v != V5 {
		return nil
	}
	var b []byte
	for _, p := range ps {
		b = append(b, byte(p.ID))
		switch forms[p.ID] {
		case oneBit:
			b = append(b, byte(p.Number))
		case twoBytes:
			b = append(b, short(uint16(p.Number))...)
		case fourBytes:
			b = binary.BigEndian.AppendUint32(b, p.Number)
		case variable:
			b = append(b, varint(p.Number)...)
		case utf8Text, binaryData:
			b = append(b, String(p.Text)...)
		case textPair:
			b = slices.Concat(b, String(p.Name), String(p.Text))
		}
	}
	return append(varint(uint32(len(b))), b...)
}

// Encode returns the CONNECT. It checks nothing.
func (o Options) Encode() []byte {
	v, props := o.version(), o.Props
	if o.Expiry != 0 {
		props = append(Props{Number(SessionExpiry, o.Expiry)}, props...)
	}
	flags := bit(!o.Resume, 0x02) | bit(o.Password != "", 0x40) | bit(o.User != "", 0x80)
	payload := String(o.ClientID)
	if w := o.Will; w != nil {
		flags |= 0x04 | w.QoS<<3 | bit(w.Retain, 0x20)
		payload = slices.Concat(payload, w.Props.Encode(v), String(w.Topic), String(w.Payload))
	}
	for _, s := range []string{o.User, o.Password} {
		if s != "" {
			payload = append(payload, String(s)...)
		}
	}
	return Frame(byte(CONNECT)<<4, String("MQTT"), []byte{byte(v), flags}, short(o.KeepAlive), props.Encode(v), payload)
}

// Encode returns the packet as a client sends it. It checks nothing.
func (p Packet) Encode(v Version) []byte {
	first := byte(p.Type)<<4 | p.Type.flags()
	var reason []byte
	if v == V5 && (p.Code != 0 || len(p.Props) > 0) {
		reason = append([]byte{p.Code}, p.Props.Encode(v)...)
	}
	switch p.Type {
	case PUBLISH:
		var id []byte
		if p.QoS > 0 {
			id = short(p.ID)
		}
		first |= bit(p.Dup, 8) | p.QoS<<1 | bit(p.Retain, 1)
		return Frame(first, String(p.Topic), id, p.Props.Encode(v), []byte(p.Payload))
	case PUBACK, PUBREC, PUBREL, PUBCOMP:
		return Frame(first, short(p.ID), reason)
	case SUBSCRIBE, UNSUBSCRIBE:
		var filters []byte
		for _, f := range p.Filters {
			filters = append(filters, String(f.Filter)...)
			if p.Type == SUBSCRIBE {
				filters = append(filters, f.QoS|bit(f.NoLocal, 4)|bit(f.RetainAsPublished, 8)|f.RetainHandling<<4)
			}
		}
		return Frame(first, short(p.ID), p.Props.Encode(v), filters)
	default:
		return Frame(first, reason)
	}
}
