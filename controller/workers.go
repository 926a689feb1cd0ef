package controller

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/balsa/balsa/controller/internal/decide"
	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// asBroker lets a worker have a session and a watch, as a broker does. No two nodes share an id or an epoch.
func asBroker(w image.Worker) image.Broker {
	return image.Broker{ID: w.ID, Epoch: w.Epoch, Incarnation: w.Incarnation, Endpoints: []image.Endpoint{{Host: w.Host, Port: w.Port}}}
}

// watched yields the brokers, and then the workers.
func watched(img *image.MetadataImage) iter.Seq[image.Broker] {
	return func(yield func(image.Broker) bool) {
		for broker := range img.Cluster().Brokers() {
			if !yield(broker) {
				return
			}
		}
		for worker := range img.Functions().Workers() {
			if !yield(asBroker(worker)) {
				return
			}
		}
	}
}

// mayMoveInstances leaves out what happens to a broker that runs none, so that a move is not put down to that.
func mayMoveInstances(d *delta.MetadataDelta) bool {
	works := func(b *image.Broker) bool { return b != nil && b.Worker && b.Active() }
	functions := d.Functions()
	return len(functions.Workers) > 0 || len(functions.Functions) > 0 ||
		slices.ContainsFunc(d.Cluster().Brokers, func(c delta.Change[image.Broker]) bool { return works(c.Old) != works(c.New) })
}

// workerHeartbeat answers at once if nothing changes.
func (w *writer) workerHeartbeat(ctx context.Context, request *nodepb.WorkerHeartbeatRequest) *nodepb.SubmitResponse {
	renew := func() (registered bool) {
		worker, found := w.config.Image().Functions().Worker(request.GetWorker().GetId())
		if registered = found && worker.Incarnation == metadatapb.UUIDFrom(request.GetWorker().GetIncarnation()); registered {
			w.sessions.renew(asBroker(worker), nil)
		}
		return registered
	}
	if !request.GetLeave() && renew() {
		return &nodepb.SubmitResponse{Position: w.config.Image().Provenance().Position.Proto()}
	}
	return w.enqueue(ctx, func(img *image.MetadataImage) decide.Outcome {
		out := w.decider.WorkerHeartbeat(img, request)
		for _, record := range out.Records {
			if r := record.GetRegisterWorker(); r != nil { // its session must begin before the next round looks at it
				w.sessions.renew(image.Broker{ID: r.GetId(), Epoch: r.GetEpoch()}, nil)
			}
		}
		return out
	})
}

// dropLapsedWorkers leaves what does not fit to the next round.
func (w *writer) dropLapsedWorkers(b *batch) {
	for worker := range b.base.Functions().Workers() {
		if reason := w.sessions.lapsed(asBroker(worker)); reason != "" && w.add(b, decide.DropWorker(worker, reason)) != nil {
			return
		}
	}
}

// placeInstances leaves unplaced set if the batch has no room.
func (w *writer) placeInstances(b *batch) {
	if w.unplaced == nil {
		return
	}
	if out := w.decider.PlaceInstances(b.image, w.unplaced); len(out.Records) == 0 || !errors.Is(w.add(b, out), errBatchFull) {
		w.unplaced = nil
	}
}
