package inspect

import (
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// stallLimit is how long a caller may leave a message unread while others can find no seat.
const stallLimit = 10 * time.Second

// seats bounds the number of streams of one kind.
type seats chan struct{}

func (s seats) take() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s seats) free() { <-s }

// send sends one message of a stream that has a seat. A caller may stop reading, as a pager does, for as
// long as a seat is free. After an error the handler must return, which ends the stalled send too.
func (s seats) send(stream grpc.ServerStream, message any) error {
	sent := make(chan error, 1)
	go func() { sent <- stream.SendMsg(message) }()
	for {
		select {
		case err := <-sent:
			return err
		case <-time.After(stallLimit):
			if len(s) == cap(s) {
				return status.Errorf(codes.ResourceExhausted, "nothing was read for %s, and the node has no room for other callers", stallLimit)
			}
		}
	}
}
