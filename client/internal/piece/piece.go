// Package piece joins the messages into which a broker cuts a fetch's data.
package piece

import (
	"encoding/binary"
	"errors"
	"io"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/balsa/balsa/proto/apipb"
)

var (
	errTooMuchData = errors.New("a response has more data than it said")

	dataTag = protowire.EncodeTag(new(apipb.FetchResponse).ProtoReflect().Descriptor().Fields().ByName("data").Number(), protowire.BytesType)
)

// Remainder receives the messages that continue a fetch's data.
type Remainder struct {
	Missing int
	// Room is where the missing bytes go, or nil if they are dropped.
	Room []byte
}

type pieceCodec struct{ encoding.CodecV2 }

// Codec returns protobuf's, which also decodes into a [Remainder]. Protobuf would copy each byte twice more, and make garbage of it.
func Codec() encoding.CodecV2 { return pieceCodec{encoding.GetCodecV2(proto.Name)} }

func (c pieceCodec) Unmarshal(message mem.BufferSlice, into any) error {
	rest, continues := into.(*Remainder)
	if !continues {
		return c.CodecV2.Unmarshal(message, into)
	}
	r := message.Reader()
	defer r.Close()
	tag, _ := binary.ReadUvarint(r)
	if size, err := binary.ReadUvarint(r); err != nil || tag != dataTag || size != uint64(r.Remaining()) { // it has more than data
		var whole apipb.FetchResponse
		if err := c.CodecV2.Unmarshal(message, &whole); err != nil {
			return err
		}
		r.Reset(mem.BufferSlice{mem.SliceBuffer(whole.Data)})
	}
	size := r.Remaining()
	if rest.Missing -= size; rest.Missing < 0 {
		return errTooMuchData
	}
	if rest.Room == nil {
		return nil
	}
	_, err := io.ReadFull(r, rest.Room[:size])
	rest.Room = rest.Room[size:]
	return err
}
