package native

import (
	"context"
	"errors"
	"io"
	"sync"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/balsa/balsa/broker/protocol"
)

// These bound the requests that wait beside their streams, on a broker and on one stream.
const (
	maxWaiting          = 32 << 10
	maxWaitingPerStream = 8 << 10
)

// exchange is one stream of requests. They are read and begun in order, and those that must wait do so aside.
type exchange[Request, Response any] struct {
	*Server
	ctx    context.Context
	caller protocol.Caller
	stream grpc.BidiStreamingServer[Request, Response]
	aside  *errgroup.Group
	// sending is held for all the pieces of a response.
	sending sync.Mutex
}

// serve hands each request to begin. If the client ends its side, it still gets the responses.
func serve[Request, Response any](
	s *Server, stream grpc.BidiStreamingServer[Request, Response], begin func(*exchange[Request, Response], *Request) error,
) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	e := &exchange[Request, Response]{Server: s, caller: s.config.Caller(ctx), stream: stream}
	e.aside, e.ctx = errgroup.WithContext(ctx)
	e.aside.SetLimit(maxWaitingPerStream)
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return e.aside.Wait()
		}
		if err == nil {
			err = begin(e, request)
		}
		if err != nil {
			cancel()
			_ = e.aside.Wait() // which fails for that reason, if at all
			return err
		}
	}
}

// setAside reports whether there was room for another request to wait.
func (e *exchange[_, _]) setAside(finish func() error) bool {
	if !e.waiting.TryAcquire(1) {
		return false
	}
	started := e.aside.TryGo(func() error {
		defer e.waiting.Release(1)
		err := finish()
		if err != nil && e.ctx.Err() == nil { // or the client would wait for the response, and the stream for the client
			e.config.HangUp(e.ctx)
		}
		return err
	})
	if !started {
		e.waiting.Release(1)
	}
	return started
}

func (e *exchange[_, Response]) send(response *Response) error {
	e.sending.Lock()
	defer e.sending.Unlock()
	return e.stream.Send(response)
}
