package packet

import (
	"errors"
	"io"
	"slices"
)

// firstBytes is the most that is set aside for a body before any of it has come.
const firstBytes = 4 << 10

// Source is a connection with a buffer.
type Source interface {
	io.Reader
	io.ByteReader
}

// Reader reads the packets of one connection, of which only the first may and must be a CONNECT.
type Reader struct {
	From Source
	// MaxBytes bounds a whole packet.
	MaxBytes int
	// Version is 0 until a CONNECT has named one that is known, even if it was then refused. It does not change after that.
	Version Version
}

// Read returns a packet, whose bytes are the caller's. An error is an [*Error] or the source's, and is [io.EOF] only between packets.
func (r *Reader) Read() (Packet, error) {
	first, err := r.From.ReadByte()
	if err != nil {
		return nil, err
	}
	kind, flags := Type(first>>4), first&15
	switch {
	case r.Version == 0 && kind != TypeConnect:
		return nil, Errorf(ProtocolError, "the first packet is a %s, and must be a CONNECT", kind)
	case kind == 0 || kind == TypeAuth && r.Version == V3 || kind != TypePublish && kind != TypeConnect && flags != kind.flags():
		return nil, Errorf(Malformed, "no packet begins with %#02x", first)
	case r.Version != 0 && kind == TypeConnect:
		return nil, Errorf(ProtocolError, "there is a second CONNECT")
	}
	body, err := r.body(kind)
	if errors.Is(err, io.EOF) {
		return nil, io.ErrUnexpectedEOF
	} else if err != nil {
		return nil, err
	}
	f := fields{rest: body, version: r.Version}
	packet := f.packet(kind, flags)
	if kind == TypeConnect { // whose version says how it is to be refused
		r.Version = f.version
		f.refuse(flags != 0, Malformed, "its first byte has flags")
	}
	if f.refuse(len(f.rest) > 0, Malformed, "it goes on after its last field"); f.fault != nil {
		return nil, Errorf(f.fault.Reason, "a %s is refused: %s", kind, f.fault.Text)
	}
	return packet, nil
}

// body grows as the bytes come, so that a length costs a client as much as it does the server.
func (r *Reader) body(kind Type) (body []byte, _ error) {
	size, head := 0, 1
	for more := true; more; head++ {
		b, err := r.From.ReadByte()
		if err != nil {
			return nil, err
		}
		size, more = size|int(b&127)<<(7*(head-1)), b > 127
		if more && head == maxVarintBytes || b == 0 && head > 1 && r.Version == V5 {
			return nil, Errorf(Malformed, "the length of a %s is longer than it may be", kind)
		}
	}
	if head+size > r.MaxBytes {
		return nil, Errorf(TooLarge, "a %s has %d bytes, and the most is %d", kind, head+size, r.MaxBytes)
	}
	for len(body) < size {
		had, more := len(body), min(size-len(body), max(3*len(body), firstBytes))
		body = slices.Grow(body, more)[:had+more]
		if _, err := io.ReadFull(r.From, body[had:]); err != nil {
			return nil, err
		}
	}
	return body, nil
}
