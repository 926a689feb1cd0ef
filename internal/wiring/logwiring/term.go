package logwiring

import (
	"context"
	"errors"

	"github.com/balsa/balsa/proto/metadatapb"
)

// ErrNotAppended is wrapped by the error of a batch that certainly is not in the log, and never
// will be. After any other error the outcome is unknown.
var ErrNotAppended = errors.New("nothing was written")

// Term is one spell of a member's leadership, and its right to write. It begins when the state
// machine has applied everything that earlier leaders committed. It serves one goroutine.
//
// After an error the holder must drop the term, with whatever it decided on top of the failed
// batch, and ask for a new one. That may have the same epoch.
type Term interface {
	// Epoch returns the Raft term.
	Epoch() int64
	// Done is closed when the member is found to lead no longer.
	Done() <-chan struct{}
	// Append commits a batch, and returns once the local state machine has applied it. It fills in
	// the controller's id and epoch. The batch is refused unless its Previous is the last batch.
	Append(ctx context.Context, batch *metadatapb.Batch) (*metadatapb.Position, error)
	// Confirm proves, by committing an entry that holds no batch, that no other leader has written
	// anything. A reply that must be current needs that, even if it wrote nothing.
	Confirm(ctx context.Context) error
}
