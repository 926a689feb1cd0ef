package transport

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/proto"
)

// A hello, and its reply, is helloMagic, a 16-bit version, a 16-bit length and a protobuf message.
// Read as the length of a Kafka request the magic is negative, so the two cannot be confused.
const (
	helloMagic      = "\xbaLSA"
	helloVersion    = 1
	helloHeaderSize = 8
	maxHelloBytes   = 1<<16 - 1
)

var errHelloVersion = errors.New("the node protocols differ; run adjacent releases")

// WriteHello sends a hello, its reply, or a channel's own first message.
func WriteHello(w io.Writer, message proto.Message) error {
	body, err := proto.Marshal(message)
	if err != nil {
		return err
	}
	if len(body) > maxHelloBytes {
		return fmt.Errorf("a hello of %d bytes is too long", len(body))
	}
	frame := binary.BigEndian.AppendUint16([]byte(helloMagic), helloVersion)
	frame = binary.BigEndian.AppendUint16(frame, uint16(len(body)))
	_, err = w.Write(append(frame, body...))
	return err
}

// ReadHello reads no more than one such message.
func ReadHello(r io.Reader, message proto.Message) error {
	var header [helloHeaderSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return fmt.Errorf("no answer to the hello: %w", err)
	}
	if string(header[:4]) != helloMagic {
		return errors.New("what answers there is not a balsa node")
	}
	body := make([]byte, binary.BigEndian.Uint16(header[6:]))
	if _, err := io.ReadFull(r, body); err != nil {
		return fmt.Errorf("the hello was cut short: %w", err)
	}
	if version := binary.BigEndian.Uint16(header[4:]); version != helloVersion {
		return fmt.Errorf("got version %d, want %d: %w", version, helloVersion, errHelloVersion)
	}
	return proto.Unmarshal(body, message)
}
