package forward

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/pb/nodepb"
)

func TestAChangeOfTheQuorumIsResumedUntilItsTimeIsUp(t *testing.T) {
	play(t, func(s *script) {
		ctx, cancel := context.WithTimeout(s.t.Context(), 10*time.Second)
		defer cancel()
		go func() {
			_, err := s.Forward(ctx, nil, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_ChangeQuorum{ChangeQuorum: &nodepb.ChangeQuorumRequest{}}})
			s.done <- err
		}()
		<-s.tries
		s.says <- refusal(kerr.NotController)
		assert.Zero(s.t, (<-s.tries).GetChangeQuorum().UnsettledEpoch, "nothing was done")
		s.says <- refusal(kerr.RequestTimedOut)
		last := (<-s.tries).GetChangeQuorum()
		assert.Equal(s.t, int64(5), last.UnsettledEpoch)

		time.Sleep(time.Duration(last.TimeoutMs) * time.Millisecond)
		s.says <- &nodepb.SubmitResponse{Error: nodepb.Errorf(kerr.RequestTimedOut.Code, "still catching up")}
		assert.ErrorContains(s.t, <-s.done, "still catching up")
		assert.NoError(s.t, ctx.Err())
	})
}
