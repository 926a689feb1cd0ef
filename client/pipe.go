package client

import (
	"context"
	"errors"
	"io"
	"sync"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/balsa/balsa/client/internal/piece"
	"github.com/balsa/balsa/proto/apipb"
)

// pieceBytes lets a message fit gRPC's buffers of 32 KiB. The next that it has are of a megabyte.
const pieceBytes = 32<<10 - 256

// pipe carries all of a connection's calls of one kind, in order, over one stream. Nothing that a caller does holds it up.
type pipe[Call any] struct {
	queued bell

	mu sync.Mutex
	// Calls are numbered. Those after sent are yet to be written, unless they are no longer pending.
	last, sent uint64
	pending    map[uint64]*Call
}

func newPipe[Call any]() *pipe[Call] {
	return &pipe[Call]{queued: make(bell, 1), pending: map[uint64]*Call{}}
}

// add queues a call. The connection need not be open yet.
func (p *pipe[Call]) add(call *Call) (id uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last++
	p.pending[p.last] = call
	p.queued.ring()
	return p.last
}

// forget gives a call up, and reports whether the broker may have seen it.
func (p *pipe[Call]) forget(id uint64) (sent bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.pending, id)
	return id <= p.sent
}

// next returns nil if no call is to be written.
func (p *pipe[Call]) next() (uint64, *Call) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.sent < p.last {
		if p.sent++; p.pending[p.sent] != nil {
			return p.sent, p.pending[p.sent]
		}
	}
	return 0, nil
}

// with visits a call, unless that has been forgotten, which it cannot be meanwhile.
func (p *pipe[Call]) with(id uint64, visit func(*Call)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if call := p.pending[id]; call != nil {
		visit(call)
	}
}

// carry opens a stream at a pipe's first call, and runs it until it fails.
func carry[Call, Request, Response any](
	ctx context.Context, p *pipe[Call], open func(context.Context, ...grpc.CallOption) (grpc.BidiStreamingClient[Request, Response], error),
	write func(id uint64, call *Call, send func(*Request) error) error, read func(grpc.ClientStream) error,
) error {
	select {
	case <-p.queued:
	case <-ctx.Done():
		return ctx.Err()
	}
	group, ctx := errgroup.WithContext(ctx)
	stream, err := open(ctx, grpc.ForceCodecV2(piece.Codec()))
	if err != nil {
		return translate(err)
	}
	group.Go(func() (err error) {
		for err == nil {
			err = read(stream)
		}
		return err
	})
	group.Go(func() (err error) {
		for err == nil {
			if id, call := p.next(); call != nil {
				err = write(id, call, stream.Send)
				continue
			}
			select {
			case <-p.queued:
			case <-ctx.Done():
				return nil
			}
		}
		if errors.Is(err, io.EOF) { // the reader has the cause
			return nil
		}
		return err
	})
	// Whatever ended the stream may be another caller's fault, so for this one it is never final.
	err = translate(group.Wait())
	if last, is := errors.AsType[final](err); is {
		return last.error
	}
	return err
}

// produceCall is one attempt to append a batch.
type produceCall struct {
	partition *apipb.ReplicaKey
	batch     []byte
	// answer has room for the response.
	answer chan *apipb.ProduceResponse
}

func (c *connection) carryProduces() error {
	return carry(c.ctx, c.produces, apipb.NewRecordServiceClient(c.rpc).Produce,
		func(id uint64, call *produceCall, send func(*apipb.ProduceRequest) error) (err error) {
			request := &apipb.ProduceRequest{Id: id, Partition: call.partition, Size: int32(len(call.batch))}
			for rest := call.batch; len(rest) > 0 && err == nil; request = new(apipb.ProduceRequest) {
				size := min(len(rest), pieceBytes)
				request.Data, rest = rest[:size], rest[size:]
				err = send(request)
			}
			return err
		},
		func(stream grpc.ClientStream) error {
			response := new(apipb.ProduceResponse)
			err := stream.RecvMsg(response)
			if err == nil {
				c.produces.with(response.Id, func(call *produceCall) { offer(call.answer, response) })
			}
			return err
		})
}

// offer drops what a channel has no room for, which is a broker's second answer to one call.
func offer[T any](to chan T, value T) {
	select {
	case to <- value:
	default:
	}
}

// fetchCall is one attempt to read.
type fetchCall struct {
	request *apipb.FetchRequest
	// admit says whether there is room for so many bytes. If not, they are dropped as they come, and the answer has no data.
	admit  func(size int) bool
	answer chan *apipb.FetchResponse
}

func (c *connection) carryFetches() error {
	return carry(c.ctx, c.fetches, apipb.NewRecordServiceClient(c.rpc).Fetch,
		func(id uint64, call *fetchCall, send func(*apipb.FetchRequest) error) error {
			call.request.Id = id
			return send(call.request)
		},
		c.readFetched)
}

func (c *connection) readFetched(stream grpc.ClientStream) error {
	response := new(apipb.FetchResponse)
	if err := stream.RecvMsg(response); err != nil {
		return err
	}
	size, admitted := int(response.Size), false
	if size < len(response.Data) || size > maxBatchBytes {
		return errors.New("a response has an impossible size")
	}
	c.fetches.with(response.Id, func(call *fetchCall) { admitted = size > 0 && call.admit(size) })
	rest := &piece.Remainder{Missing: size - len(response.Data)}
	if !admitted {
		response.Data = nil
	} else if rest.Missing > 0 {
		whole := make([]byte, size)
		rest.Room, response.Data = whole[copy(whole, response.Data):], whole
	}
	for rest.Missing > 0 {
		if err := stream.RecvMsg(rest); err != nil {
			return err
		}
	}
	c.fetches.with(response.Id, func(call *fetchCall) { offer(call.answer, response) })
	return nil
}
