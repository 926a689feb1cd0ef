package transport

import (
	"context"
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// AwaitGone blocks until a process is known to be gone, and says how. It fails only when ctx ends.
// A zero incarnation stands for whichever this node has reached there, now or earlier.
//
// It holds an idle connection, which the kernel breaks when the process dies. A broken connection
// alone proves nothing, and neither does a refusal at an address that was never reached, which may
// simply be wrong. The two together do, and so does another incarnation at the address. A host
// that freezes or vanishes gives no verdict; timeouts must cover that.
func (t *Transport) AwaitGone(ctx context.Context, peer Peer, incarnation metadatapb.UUID) (string, error) {
	// A dying process may close its connections a moment before its port.
	pause := notify.Backoff{Min: time.Millisecond, Max: 500 * time.Millisecond}
	for {
		conn, err := t.Dial(ctx, peer, nodepb.Channel_CHANNEL_WATCH)
		if err == nil {
			answered := metadatapb.UUIDFrom(conn.Node.GetIncarnation())
			if !incarnation.IsZero() && answered != incarnation {
				_ = conn.Close()
				return "its process was restarted", nil
			}
			incarnation = answered
			since := time.Now()
			holdOpen(ctx, conn)
			if time.Since(since) > 10*time.Millisecond {
				pause.Reset()
				continue
			}
		}
		// A node that comes back with an empty directory refuses, until it has a cluster again.
		if refusal, refused := errors.AsType[*RefusedError](err); refused {
			answered := metadatapb.UUIDFrom(refusal.By.GetIncarnation())
			if !answered.IsZero() && !incarnation.IsZero() && answered != incarnation && t.mayConclude(peer.Address, incarnation) {
				return "another process has its address", nil
			}
		}
		if errors.Is(err, syscall.ECONNREFUSED) && t.mayConclude(peer.Address, incarnation) {
			return "connection refused", nil
		}
		if err := pause.Sleep(ctx, nil); err != nil {
			return "", err
		}
	}
}

// verdictsPerContact is how often a refusal counts as death before the process must be reached
// again. A heartbeat that was already on its way may cancel a true verdict, so once is too few; a
// firewall that rejects would have a live process condemned for ever, so there must be an end.
const verdictsPerContact = 2

// contact is the last process that a dial reached at one address.
type contact struct {
	incarnation metadatapb.UUID
	verdicts    int
}

func (t *Transport) noteReached(address string, incarnation metadatapb.UUID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.contacts[address] = &contact{incarnation: incarnation}
}

// HasReached reports whether this incarnation is the last that answered at an address, so that its
// death would be noticed at once.
func (t *Transport) HasReached(address string, incarnation metadatapb.UUID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	last := t.contacts[address]
	return last != nil && last.incarnation == incarnation
}

func (t *Transport) mayConclude(address string, incarnation metadatapb.UUID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	last := t.contacts[address]
	if last == nil || !incarnation.IsZero() && last.incarnation != incarnation || last.verdicts == verdictsPerContact {
		return false
	}
	last.verdicts++
	return true
}

// holdOpen keeps a watch connection until it breaks or ctx ends.
func holdOpen(ctx context.Context, conn Conn) {
	hangUp := func() { _ = conn.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	_, _ = io.CopyN(io.Discard, conn, 1)
}
