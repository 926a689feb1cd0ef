package mqtttest

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// errWire marks bytes that no server may send.
var errWire = errors.New("the server broke the wire format")

var (
	ackCodes = []byte{0, 0x10, 0x80, 0x83, 0x87, 0x90, 0x91, 0x97, 0x99}
	// serverCodes has the codes that a server may send, by version and type.
	serverCodes = map[Version]map[Type][]byte{
		V311: {CONNACK: {0, 1, 2, 3, 4, 5}, SUBACK: {0, 1, 2, 0x80}},
		V5: {
			CONNACK: {
				0, 0x80, 0x81, 0x82, 0x83, 0x84, 0x85, 0x86, 0x87, 0x88, 0x89, 0x8A, 0x8C, 0x90, 0x95, 0x97, 0x99, 0x9A, 0x9B,
				0x9C, 0x9D, 0x9F,
			},
			PUBACK: ackCodes, PUBREC: ackCodes, PUBREL: {0, 0x92}, PUBCOMP: {0, 0x92},
			SUBACK:   {0, 1, 2, 0x80, 0x83, 0x87, 0x8F, 0x91, 0x97, 0x9E, 0xA1, 0xA2},
			UNSUBACK: {0, 0x11, 0x80, 0x83, 0x87, 0x8F, 0x91},
			DISCONNECT: {
				0, 0x80, 0x81, 0x82, 0x83, 0x87, 0x89, 0x8B, 0x8C, 0x8D, 0x8E, 0x8F, 0x90, 0x93, 0x94, 0x95, 0x96, 0x97, 0x98,
				0x99, 0x9A, 0x9B, 0x9C, 0x9D, 0x9E, 0x9F, 0xA0, 0xA1, 0xA2,
			},
		},
	}
	// serverProps has the properties that a server may send, beside user properties and, except in a PUBLISH, a reason string.
	serverProps = map[Type][]PropID{
		CONNACK: {
			SessionExpiry, AssignedClientID, ServerKeepAlive, AuthMethod, AuthData, ResponseInfo, ServerReference, ReceiveMaximum,
			TopicAliasMaximum, MaximumQoS, RetainAvailable, MaximumPacketSize, WildcardsAvailable, IDsAvailable, SharedAvailable,
		},
		PUBLISH:    {PayloadFormat, MessageExpiry, ContentType, ResponseTopic, CorrelationData, SubscriptionID, TopicAlias},
		DISCONNECT: {ServerReference},
	}
	neverZero = []PropID{SubscriptionID, ReceiveMaximum, TopicAlias, MaximumPacketSize}
)

// readPacket reads a server's packet. If the stream ends between packets, the error is the stream's own.
func readPacket(r *bufio.Reader, v Version) (Packet, error) {
	first, err := r.ReadByte()
	if err != nil {
		return Packet{}, err
	}
	raw := []byte{first}
	for more := true; more && len(raw) < 5; {
		b, err := r.ReadByte()
		if err != nil {
			return Packet{}, fmt.Errorf("%w: [%s] is cut short: %w", errWire, hex(raw), err)
		}
		raw, more = append(raw, b), b >= 0x80
	}
	d := decoder{version: v, rest: raw[1:]}
	d.rest = make([]byte, d.varint())
	if _, err := io.ReadFull(r, d.rest); err != nil {
		return Packet{}, fmt.Errorf("%w: [%s] is cut short: %w", errWire, hex(raw), err)
	}
	raw = append(raw, d.rest...)
	p := d.packet(first)
	p.Bytes = raw
	if d.fault != "" {
		return p, fmt.Errorf("%w: %s, in %v", errWire, d.fault, p)
	}
	return p, nil
}

// decoder takes a packet apart, and remembers the first rule that it breaks.
type decoder struct {
	version Version
	rest    []byte
	fault   string
}

func (d *decoder) must(holds bool, format string, args ...any) {
	if !holds && d.fault == "" {
		d.fault = fmt.Sprintf(format, args...)
	}
}

func (d *decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.must(false, "a field runs past the end")
		d.rest = nil
		return make([]byte, min(n, 4))
	}
	b := d.rest[:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) short() uint16 { return binary.BigEndian.Uint16(d.take(2)) }

func (d *decoder) data() string { return string(d.take(int(d.short()))) }

func (d *decoder) text() string {
	s := d.data()
	d.must(utf8.ValidString(s) && !strings.Contains(s, "\x00"), "a string is not UTF-8, or has a null")
	return s
}

func (d *decoder) varint() uint32 {
	n, size := binary.Uvarint(d.rest[:min(4, len(d.rest))])
	d.must(size > 0, "a variable integer has no end")
	d.must(size == len(varint(uint32(n))), "a variable integer is longer than it need be")
	d.take(size)
	return uint32(n)
}

func (d *decoder) id() uint16 {
	id := d.short()
	d.must(id != 0, "the packet id is zero")
	return id
}

func (d *decoder) code(t Type) byte {
	code := d.take(1)[0]
	d.must(slices.Contains(serverCodes[d.version][t], code), "%#02x is no code of this packet", code)
	return code
}

func (d *decoder) packet(first byte) Packet {
	p := Packet{Type: Type(first >> 4)}
	d.must(p.Type == PUBLISH || first&15 == p.Type.flags(), "the reserved flags are wrong")
	switch p.Type {
	case CONNACK:
		d.connack(&p)
	case PUBLISH:
		d.publish(&p, first)
	case PUBACK, PUBREC, PUBREL, PUBCOMP:
		p.ID = d.id()
		d.reason(&p)
	case SUBACK, UNSUBACK:
		p.ID, p.Props = d.id(), d.props(p.Type)
		for len(d.rest) > 0 {
			p.Codes = append(p.Codes, d.code(p.Type))
		}
	case DISCONNECT:
		d.must(d.version == V5, "only MQTT 5 lets a server send this")
		d.reason(&p)
	case PINGRESP:
	default:
		// That goes for AUTH too, since this client never begins an enhanced authentication that it could go on with.
		d.must(false, "a server does not send this type")
	}
	d.must(len(d.rest) == 0, "bytes are left over")
	return p
}

func (d *decoder) connack(p *Packet) {
	flags := d.take(1)[0]
	p.SessionPresent, p.Code, p.Props = flags&1 == 1, d.code(CONNACK), d.props(CONNACK)
	d.must(flags <= 1, "reserved bits are set")
	d.must(p.Code == 0 || !p.SessionPresent, "a refusal claims a session")
}

func (d *decoder) publish(p *Packet, first byte) {
	p.Dup, p.QoS, p.Retain, p.Topic = first&8 != 0, first>>1&3, first&1 != 0, d.text()
	if p.QoS > 0 {
		p.ID = d.id()
	}
	p.Props = d.props(PUBLISH)
	p.Payload = string(d.take(len(d.rest)))
	response, _ := p.Props.Get(ResponseTopic)
	d.must(p.QoS < 3, "the QoS is 3")
	d.must(p.QoS > 0 || !p.Dup, "DUP is set at QoS 0")
	d.must(!strings.ContainsAny(p.Topic+response.Text, "+#"), "a topic has a wildcard")
	d.must(p.Topic != "" || p.Props.NumberOr(TopicAlias, 0) != 0, "there is neither a topic nor an alias")
}

// reason reads a code and properties, either of which MQTT 5 lets a packet end before.
func (d *decoder) reason(p *Packet) {
	if d.version == V5 && len(d.rest) > 0 {
		p.Code = d.code(p.Type)
		if len(d.rest) > 0 {
			p.Props = d.props(p.Type)
		}
	}
}

func (d *decoder) props(t Type) (ps Props) {
	if d.version != V5 {
		return nil
	}
	block := d.take(int(d.varint()))
	after := d.rest
	for d.rest = block; len(d.rest) > 0 && d.fault == ""; {
		p := d.prop()
		_, seen := ps.Get(p.ID)
		d.must(p.ID == UserProperty || p.ID == ReasonString && t != PUBLISH || slices.Contains(serverProps[t], p.ID),
			"property %#02x is not for this packet", p.ID)
		d.must(!seen || p.ID == UserProperty || p.ID == SubscriptionID, "property %#02x is repeated", p.ID)
		d.must(p.Number != 0 || !slices.Contains(neverZero, p.ID), "property %#02x is zero", p.ID)
		ps = append(ps, p)
	}
	d.rest = after
	return ps
}

func (d *decoder) prop() Prop {
	p := Prop{ID: PropID(d.take(1)[0])}
	switch forms[p.ID] {
	case oneBit:
		p.Number = uint32(d.take(1)[0])
		d.must(p.Number <= 1, "property %#02x is neither 0 nor 1", p.ID)
	case twoBytes:
		p.Number = uint32(d.short())
	case fourBytes:
		p.Number = binary.BigEndian.Uint32(d.take(4))
	case variable:
		p.Number = d.varint()
	case utf8Text:
		p.Text = d.text()
	case binaryData:
		p.Text = d.data()
	case textPair:
		p.Name, p.Text = d.text(), d.text()
	}
	return p
}
