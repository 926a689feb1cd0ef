package controller

import (
	"context"

	"github.com/balsa/balsa/controller/internal/decide"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
)

// balanceLeaders gives partitions back to their preferred leaders at intervals, until the term is over. It
// queues each step as a request does, so that others get their turn between them.
func (w *writer) balanceLeaders(ctx context.Context) {
	for w.config.BalanceInterval > 0 && notify.Sleep(ctx, w.config.BalanceInterval, w.closed) == nil && !isClosed(w.closed) {
		for more := true; more; {
			moved := make(chan bool, 1)
			response := w.enqueue(ctx, func(img *image.MetadataImage) decide.Outcome {
				out := w.decider.BalanceLeaders(img)
				select {
				case moved <- len(out.Records) > 0:
				default: // it is being decided again
				}
				return out
			})
			more = response.GetError() == nil && <-moved
		}
	}
}
