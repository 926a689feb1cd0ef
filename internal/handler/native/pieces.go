package native

import (
	"sync"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/apipb"
)

const (
	// pieceBytes is the data of one message. gRPC stops a sender that is 64 KiB ahead, so small pieces would each cost a system call.
	pieceBytes = 512 << 10
	// smallBytes is the most that is left to gRPC's own buffers. The next size that it has is a megabyte, which it clears each time.
	smallBytes = 32<<10 - 256
)

var dataField = new(apipb.FetchResponse).ProtoReflect().Descriptor().Fields().ByName("data").Number()

// piecePool is a [mem.BufferPool] for up to pieceBytes.
type piecePool struct{ free sync.Pool }

var pieceBuffers piecePool

func (p *piecePool) Get(size int) *[]byte {
	room, _ := p.free.Get().(*[]byte)
	if room == nil {
		room = new(make([]byte, pieceBytes))
	}
	*room = (*room)[:size]
	return room
}

func (p *piecePool) Put(room *[]byte) { p.free.Put(room) }

// pieces sends what is written to it as the data of a response.
type pieces struct {
	stream apipb.RecordService_FetchServer
	// head is the response, until its first piece has gone out.
	head *apipb.FetchResponse
	// missing is how much is yet to be written, and room has what has been and is not sent.
	missing int
	room    *[]byte
}

// AvailableBuffer is as that of [bufio.Writer]: what is put there is not copied when it is written.
func (p *pieces) AvailableBuffer() []byte {
	if p.room == nil && p.small() {
		return nil
	} else if p.room == nil {
		p.room = pieceBuffers.Get(0)
	}
	return (*p.room)[len(*p.room):]
}

func (p *pieces) small() bool { return p.head != nil && p.head.Size <= smallBytes }

func (p *pieces) Write(data []byte) (int, error) {
	size := len(data)
	if p.small() && size == int(p.head.Size) {
		whole := p.head
		whole.Data, p.head = data, nil
		return size, p.stream.Send(whole)
	}
	for len(data) > 0 {
		if p.room == nil {
			p.room = pieceBuffers.Get(0)
		}
		fits := min(len(data), pieceBytes-len(*p.room))
		*p.room, data, p.missing = append(*p.room, data[:fits]...), data[fits:], p.missing-fits
		if p.missing > 0 && len(*p.room) < pieceBytes {
			continue
		}
		if err := p.flush(); err != nil {
			return 0, err
		}
	}
	return size, nil
}

// flush sends data apart from all other fields, which lets a client take it without decoding it.
func (p *pieces) flush() error {
	if p.head != nil {
		if err := p.stream.Send(p.head); err != nil {
			return err
		}
	}
	before := protowire.AppendVarint(protowire.AppendTag(nil, dataField, protowire.BytesType), uint64(len(*p.room)))
	message := transport.Encoded{mem.SliceBuffer(before), mem.NewBuffer(p.room, &pieceBuffers)}
	p.head, p.room = nil, nil
	return p.stream.SendMsg(message)
}
