package client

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

// remainder receives the messages that continue a fetch's data.
type remainder struct {
	missing int
	// room is where the missing bytes go, or nil if they are dropped.
	room []byte
}

// pieceCodec is protobuf's, and also decodes into a [remainder]. Protobuf would copy each byte twice more, and make garbage of it.
type pieceCodec struct{ encoding.CodecV2 }

func newPieceCodec() pieceCodec { return pieceCodec{encoding.GetCodecV2(proto.Name)} }

func (c pieceCodec) Unmarshal(message mem.BufferSlice, into any) error {
	rest, continues := into.(*remainder)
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
	if rest.missing -= size; rest.missing < 0 {
		return errTooMuchData
	}
	if rest.room == nil {
		return nil
	}
	_, err := io.ReadFull(r, rest.room[:size])
	rest.room = rest.room[size:]
	return err
}
