package transport

import (
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
)

// Encoded is a message that is in protobuf's form already. A public server sends it without a copy, and then frees it.
type Encoded mem.BufferSlice

// passingCodec is protobuf's, and lets [Encoded] through.
type passingCodec struct{ encoding.CodecV2 }

func (c passingCodec) Marshal(message any) (mem.BufferSlice, error) {
	if encoded, is := message.(Encoded); is {
		return mem.BufferSlice(encoded), nil
	}
	return c.CodecV2.Marshal(message)
}
