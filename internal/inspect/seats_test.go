package inspect

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
)

type unreadStream struct {
	grpc.ServerStream
	ended chan struct{}
}

func (s unreadStream) SendMsg(any) error {
	<-s.ended
	return nil
}

func TestAStalledCallerKeepsItsSeatOnlyWhileOneIsFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, stream, result := make(seats, 2), unreadStream{ended: make(chan struct{})}, make(chan error, 1)
		defer close(stream.ended)
		require.True(t, s.take())
		go func() { result <- s.send(stream, nil) }()
		time.Sleep(time.Hour)
		synctest.Wait()
		assert.Empty(t, result)

		require.True(t, s.take())
		assert.False(t, s.take())
		require.ErrorContains(t, <-result, "nothing was read for 10s")
		s.free()
		assert.True(t, s.take())
	})
}
