package controller

import (
	"context"
	"time"

	"github.com/balsa/balsa/controller/internal/decide"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/seam"
)

// repeat does a chore at intervals, until the term is over. An interval of 0 is never. It takes steps until one writes
// nothing, and queues each as a request does, so that others get their turn between them.
func (w *writer) repeat(ctx context.Context, interval time.Duration, step func(*image.MetadataImage) decide.Outcome) {
	for interval > 0 && notify.Sleep(ctx, interval, w.closed) == nil && !isClosed(w.closed) {
		for more := true; more; {
			wrote := make(chan bool, 1)
			response := w.enqueue(ctx, func(img *image.MetadataImage) decide.Outcome {
				out := step(img)
				select {
				case wrote <- len(out.Records) > 0:
				default: // it is being decided again
				}
				return out
			})
			more = response.GetError() == nil && <-wrote
		}
	}
}

func (w *writer) removeExpiredTokens(img *image.MetadataImage) decide.Outcome {
	return w.decider.RemoveExpiredTokens(img, seam.Now())
}
