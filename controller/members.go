package controller

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/controller/internal/decide"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

const (
	// forgetTimeout bounds the unregistering of a removed controller, which does not end with its request.
	forgetTimeout = 10 * time.Second
	// maxRemovals is how many removed controllers are remembered.
	maxRemovals = 16
)

// changeQuorum has the log change its members or its leader, beside the write loop. Only the
// registration of a removed controller is the image's business.
func (w *writer) changeQuorum(ctx context.Context, request *nodepb.SubmitRequest) *nodepb.SubmitResponse {
	change, log := request.GetChangeQuorum(), w.config.Log
	if err := decide.CheckQuorumChange(w.config.Image(), change, log.Members()); err != nil {
		return &nodepb.SubmitResponse{Error: err}
	}
	if change.Add != nil && w.takesBrokersID(ctx, change.Add.NodeId) {
		return refusal(kerr.InvalidRequest, "id %d belongs to a broker that is down; give the controller its own node.id, "+
			"or start that broker with both roles at its old address, or unregister it", change.Add.NodeId)
	}
	if change.TimeoutMs > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(change.TimeoutMs)*time.Millisecond)
		defer cancel()
	}
	response := &nodepb.SubmitResponse{Error: log.ChangeQuorum(ctx, change)}
	if change.Remove != nil && slices.Contains(decide.FormerMembers(w.config.Image(), log.Members()), change.Remove.NodeId) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), forgetTimeout)
		defer cancel()
		forgotten := w.enqueue(ctx, func(img *image.MetadataImage) decide.Outcome {
			return w.decider.ForgetRemoved(img, request, log.Members())
		})
		if forgotten.Error != nil && response.Error == nil {
			return refusal(kerr.RequestTimedOut, "controller %d has left the quorum, and may still be registered: %v",
				change.Remove.NodeId, forgotten.Error)
		}
	}
	if response.Error == nil {
		if change.Remove != nil {
			w.removals.note(change.Remove.NodeId)
		}
		response.Position = w.config.Image().Provenance().Position.Proto()
		response.Kind = &nodepb.SubmitResponse_ChangeQuorum{ChangeQuorum: &nodepb.ChangeQuorumResponse{Members: log.Members()}}
	}
	return response
}

// takesBrokersID reports whether a newcomer to the quorum would keep a registered broker from starting again.
// If it is that broker, restarted with both roles, it answers at the broker's address too.
func (w *writer) takesBrokersID(ctx context.Context, id int32) bool {
	broker, registered := w.config.Image().Cluster().Broker(id)
	if !registered || slices.ContainsFunc(w.config.Log.Members(), func(m *nodepb.Member) bool { return m.NodeId == id }) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	for w.config.Watcher.Incarnation(ctx, broker).IsZero() { // it may have been started only just now
		if notify.Sleep(ctx, probeTimeout/20, nil) != nil {
			return true
		}
	}
	return false
}

// forgetFormerMembers unregisters the controllers that were removed just before this one took over.
func (w *writer) forgetFormerMembers(ctx context.Context) {
	if len(decide.FormerMembers(w.config.Image(), w.config.Log.Members())) > 0 {
		// If this fails the term is over, and the next one tries again.
		w.enqueue(ctx, func(img *image.MetadataImage) decide.Outcome {
			return w.decider.ForgetFormerMembers(img, w.config.Log.Members())
		})
	}
}

// unregisterController also succeeds, once, for a controller that its removal has unregistered already.
// Kafka's tool asks for the one after the other.
func (w *writer) unregisterController(ctx context.Context, request *nodepb.SubmitRequest) *nodepb.SubmitResponse {
	response := w.enqueue(ctx, func(img *image.MetadataImage) decide.Outcome {
		return w.decider.UnregisterController(img, request, w.config.Log.Members())
	})
	if response.GetError().GetCode() == int32(kerr.ControllerIDNotRegistered.Code) &&
		w.removals.take(request.GetUnregisterController().GetControllerId()) {
		return &nodepb.SubmitResponse{Position: w.config.Image().Provenance().Position.Proto()}
	}
	return response
}

// removals is the controllers that this one has removed last. It is safe for concurrent use.
type removals struct {
	mu  sync.Mutex
	ids []int32
}

func (r *removals) note(id int32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ids = append(r.ids[max(0, len(r.ids)+1-maxRemovals):], id)
}

func (r *removals) take(id int32) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := len(r.ids)
	r.ids = slices.DeleteFunc(r.ids, func(other int32) bool { return other == id })
	return len(r.ids) < before
}
