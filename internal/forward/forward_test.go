package forward

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// script plays the controller of the client's own process, one answer for each try.
type script struct {
	*Client
	t     *testing.T
	tries chan *nodepb.SubmitRequest
	says  chan *nodepb.SubmitResponse
	done  chan error
}

func play(t *testing.T, scenario func(s *script)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &script{t: t, tries: make(chan *nodepb.SubmitRequest), says: make(chan *nodepb.SubmitResponse), done: make(chan error, 1)}
		s.Client = New(Config{
			Transport:   transport.New(transport.Network{}, 1, transport.Cluster{}),
			Controllers: func() []transport.Peer { return []transport.Peer{{ID: 1}} },
			Local: func(ctx context.Context, request *nodepb.SubmitRequest) *nodepb.SubmitResponse {
				s.tries <- request
				select {
				case response := <-s.says:
					return response
				case <-ctx.Done():
					return refusal(kerr.RequestTimedOut)
				}
			},
		})
		s.OnControllerChange(raftlog.Leader{ID: 1, Epoch: 5})
		scenario(s)
	})
}

func refusal(code *kerr.Error) *nodepb.SubmitResponse {
	return &nodepb.SubmitResponse{Error: nodepb.Errorf(code.Code, "%s", code.Message)}
}

func successAt(offset int64) *nodepb.SubmitResponse {
	return &nodepb.SubmitResponse{Position: &metadatapb.Position{Offset: offset}}
}

// forward begins a client's request, and returns its first try.
func (s *script) forward() *nodepb.SubmitRequest {
	go func() {
		_, err := s.Forward(s.t.Context(), nil, &nodepb.SubmitRequest{})
		s.done <- err
	}()
	return <-s.tries
}

func (s *script) publish(offset, epoch int64, manifest loader.Manifest) {
	leader := raftlog.Leader{ID: 1, Epoch: epoch}
	img := image.NewBuilder(image.Empty()).Build(image.MetadataProvenance{Position: raftlog.Position{Offset: offset}, Controller: leader})
	s.OnControllerChange(leader)
	require.NoError(s.t, s.OnMetadataUpdate(nil, img, manifest))
}

func (s *script) wantWaiting() {
	s.t.Helper()
	time.Sleep(time.Second)
	select {
	case err := <-s.done:
		s.t.Fatalf("it returned: %v", err)
	case try := <-s.tries:
		s.t.Fatalf("it tried again: %v", try)
	default:
	}
}

func TestAReplyWaitsUntilThisNodeShowsTheWrite(t *testing.T) {
	play(t, func(s *script) {
		s.forward()
		s.says <- successAt(10)
		s.publish(9, 5, loader.Manifest{})
		s.wantWaiting()
		s.publish(10, 5, loader.Manifest{})
		assert.NoError(s.t, <-s.done)
	})
}

func TestWhatWasNotAppendedIsSentAgain(t *testing.T) {
	play(t, func(s *script) {
		s.publish(10, 5, loader.Manifest{})
		assert.EqualValues(s.t, 5, s.forward().ControllerEpoch)
		moved := refusal(kerr.NotController)
		moved.LeaderId, moved.LeaderEpoch = 1, 6
		s.says <- moved
		assert.EqualValues(s.t, 6, (<-s.tries).ControllerEpoch)
		s.says <- refusal(kerr.ThrottlingQuotaExceeded)
		<-s.tries
		s.says <- refusal(kerr.PolicyViolation)
		assert.EqualError(s.t, <-s.done, "POLICY_VIOLATION")
	})
}

func TestALostRequestIsSentAgainOnlyOnceALaterEpochLacksIt(t *testing.T) {
	play(t, func(s *script) {
		s.forward()
		s.says <- refusal(kerr.RequestTimedOut)
		s.publish(10, 5, loader.Manifest{})
		s.wantWaiting()
		s.publish(12, 6, loader.Manifest{})
		assert.EqualValues(s.t, 6, (<-s.tries).ControllerEpoch)
		s.says <- successAt(12)
		assert.NoError(s.t, <-s.done)
	})
}

func TestARequestThatMayHaveCommittedIsNeverSentAgain(t *testing.T) {
	for want, news := range map[string]func(*script, *nodepb.SubmitRequest){
		"was carried out": func(s *script, try *nodepb.SubmitRequest) {
			s.publish(12, 6, loader.Manifest{Causes: []*metadatapb.Cause{{RequestId: try.RequestId}}})
		},
		"outcome is unknown": func(s *script, _ *nodepb.SubmitRequest) { s.publish(12, 6, loader.Manifest{Snapshot: true}) },
		"may yet be":         func(*script, *nodepb.SubmitRequest) {},
	} {
		play(t, func(s *script) {
			try := s.forward()
			s.says <- refusal(kerr.RequestTimedOut)
			news(s, try)
			var refused *nodepb.Error
			require.ErrorAs(s.t, <-s.done, &refused)
			assert.EqualValues(s.t, kerr.RequestTimedOut.Code, refused.Code)
			assert.Contains(s.t, refused.Message, want)
		})
	}
}

func TestACallToAFrozenControllerEndsWithItsReign(t *testing.T) {
	play(t, func(s *script) {
		s.forward() // and no answer comes
		s.publish(12, 6, loader.Manifest{})
		assert.EqualValues(s.t, 6, (<-s.tries).ControllerEpoch)
		s.says <- successAt(12)
		assert.NoError(s.t, <-s.done)
	})
}

func TestANodesOwnRequestIsSimplyRepeated(t *testing.T) {
	play(t, func(s *script) {
		go func() {
			_, err := s.Submit(s.t.Context(), &nodepb.SubmitRequest{})
			s.done <- err
		}()
		assert.Zero(s.t, (<-s.tries).ControllerEpoch)
		s.says <- refusal(kerr.RequestTimedOut)
		<-s.tries
		s.says <- successAt(12)
		assert.NoError(s.t, <-s.done)
	})
}
