package bench

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"
)

// The first bytes of MQTT 3.1.1's packets. That of PUBLISH has QoS 1.
const (
	mqttConnect   = 0x10
	mqttConnAck   = 0x20
	mqttPublish   = 0x32
	mqttPubAck    = 0x40
	mqttSubscribe = 0x82
	mqttSubAck    = 0x90
)

// device is a client of MQTT 3.1.1 at QoS 1, with a persistent session. It shares the machine with the server, so it
// does as little as it can: it needs no goroutine of its own, and writes only when it has run out of things to read.
type device struct {
	conn     net.Conn
	in       *bufio.Reader
	out      []byte
	body     []byte
	packetID uint16
}

func appendText(b []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint16(b, uint16(len(text))), text...)
}

// connectDevice leaves a will, and subscribes if it has a filter.
func connectDevice(address, id, filter string, bufferSize int) (*device, error) {
	conn, err := net.DialTimeout("tcp", address, patience)
	if err != nil {
		return nil, err
	}
	d := &device{conn: conn}
	d.in = bufio.NewReaderSize(d, bufferSize)
	const level, willAtQoS1, keepAliveSeconds = 4, 0x0c, 600
	body := binary.BigEndian.AppendUint16(append(appendText(nil, "MQTT"), level, willAtQoS1), keepAliveSeconds)
	d.send(mqttConnect, appendText(appendText(appendText(body, id), "status/"+id), "offline"))
	if err = errors.Join(conn.SetDeadline(time.Now().Add(patience)), d.expect(mqttConnAck, 0, 0)); err == nil && filter != "" {
		d.send(mqttSubscribe, append(appendText([]byte{0, 1}, filter), 1))
		err = d.expect(mqttSubAck, 0, 1, 1)
	}
	if err != nil {
		return nil, fmt.Errorf("connecting %s: %w", id, errors.Join(err, conn.Close()))
	}
	return d, nil
}

// Read is what fills the buffer. It first sends what is waiting.
func (d *device) Read(p []byte) (int, error) {
	if err := d.flush(); err != nil {
		return 0, err
	}
	return d.conn.Read(p)
}

func (d *device) flush() (err error) {
	if len(d.out) > 0 {
		_, err = d.conn.Write(d.out)
		d.out = d.out[:0]
	}
	return err
}

func (d *device) send(first byte, body []byte) {
	d.out = append(binary.AppendUvarint(append(d.out, first), uint64(len(body))), body...)
}

// next reads a packet, whose body lasts until the next call.
func (d *device) next() (first byte, body []byte, err error) {
	if first, err = d.in.ReadByte(); err != nil {
		return 0, nil, err
	}
	size, err := binary.ReadUvarint(d.in)
	if err != nil {
		return 0, nil, err
	}
	if size > 1<<16 {
		return 0, nil, fmt.Errorf("a packet has %d bytes", size)
	}
	d.body = slices.Grow(d.body[:0], int(size))[:size]
	_, err = io.ReadFull(d.in, d.body)
	return first, d.body, err
}

func (d *device) expect(first byte, body ...byte) error {
	gotFirst, got, err := d.next()
	if err == nil && (gotFirst != first || !slices.Equal(got, body)) {
		return fmt.Errorf("the packet %x %x came in place of %x %x", gotFirst, got, first, body)
	}
	return err
}

func (d *device) publish(topic string, payload []byte) {
	d.packetID = d.packetID%65535 + 1
	d.out = binary.AppendUvarint(append(d.out, mqttPublish), uint64(4+len(topic)+len(payload)))
	d.out = append(binary.BigEndian.AppendUint16(appendText(d.out, topic), d.packetID), payload...)
}

// stream publishes what next gives it, with so many messages in flight, until that has no more and all are acknowledged.
func (d *device) stream(window int, next func() (topic string, payload []byte, more bool)) error {
	for inFlight, more := 0, true; ; inFlight-- {
		for more && inFlight < window {
			var topic string
			var payload []byte
			if topic, payload, more = next(); more {
				d.publish(topic, payload)
				inFlight++
			}
		}
		if inFlight == 0 {
			return nil
		}
		if first, body, err := d.next(); err != nil {
			return err
		} else if first != mqttPubAck {
			return fmt.Errorf("the packet %x %x came in place of a PUBACK", first, body)
		}
	}
}

// receive acknowledges a message, and returns its payload.
func (d *device) receive() ([]byte, error) {
	first, body, err := d.next()
	if err != nil {
		return nil, err
	}
	if first != mqttPublish {
		return nil, fmt.Errorf("the packet %x %x came in place of a new message at QoS 1", first, body)
	}
	rest := body[2+binary.BigEndian.Uint16(body):]
	d.send(mqttPubAck, rest[:2])
	return rest[2:], nil
}
