package controller

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/controller/internal/decide"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

// maxQueued bounds the requests that wait for the write loop. More are refused.
const maxQueued = 4096

// request is a call of Submit on its way through the write loop, which answers it at most once.
type request struct {
	// gone is closed when the caller no longer waits.
	gone   <-chan struct{}
	decide func(*image.MetadataImage) decide.Outcome
	reply  chan *nodepb.SubmitResponse
	// written is set once records of the request are, or may be, in the log.
	written bool
}

// enqueue hands a decision to the write loop, and waits for the answer.
func (w *writer) enqueue(ctx context.Context, decision func(*image.MetadataImage) decide.Outcome) *nodepb.SubmitResponse {
	r := &request{gone: ctx.Done(), decide: decision, reply: make(chan *nodepb.SubmitResponse, 1)}
	select {
	case w.queue <- r:
	default:
		return refusal(kerr.ThrottlingQuotaExceeded, "%d requests wait for the controller already; try again", maxQueued)
	}

	select {
	case response := <-r.reply:
		return response
	case <-ctx.Done():
		return refusal(kerr.RequestTimedOut,
			"the controller did not answer in time, so the outcome is unknown: %v", context.Cause(ctx))
	case <-w.closed:
	}
	// The loop has answered every request that it took, so one without an answer was never decided.
	select {
	case response := <-r.reply:
		return response
	default:
		return r.failure(errDeposed)
	}
}

// failure is the answer to a request whose term ended first.
func (r *request) failure(err error) *nodepb.SubmitResponse {
	if r.written {
		return refusal(kerr.RequestTimedOut, "the change may or may not take effect; its outcome is unknown: %v", err)
	}
	return refusal(kerr.NotController, "the controller did not write the change: %v", err)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
