package decide

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// WorkerHeartbeat registers a worker that is no broker, unless it is registered, or lets it go. A new start must wait until the last has been dropped.
func (d *Decider) WorkerHeartbeat(img *image.MetadataImage, request *nodepb.WorkerHeartbeatRequest) Outcome {
	r := request.GetWorker()
	if err := checkNode("worker", r.GetId(), r.GetIncarnation()); err != nil {
		return refuse(err)
	}
	worker := image.Worker{ID: r.GetId(), Incarnation: metadatapb.UUIDFrom(r.GetIncarnation()), Host: r.GetHost(), Port: r.GetPort()}
	old, found := img.Functions().Worker(worker.ID)
	_, isBroker := img.Cluster().Broker(worker.ID)
	switch same := found && old.Incarnation == worker.Incarnation; {
	case same && request.GetLeave():
		return DropWorker(old, "it is stopping")
	case same || request.GetLeave():
		return Outcome{}
	case found:
		return refuse(Errorf(kerr.DuplicateBrokerRegistration, "another worker with id %d is registered, at %s", old.ID, old.Address()))
	case isBroker:
		return refuse(Errorf(kerr.InvalidRegistration, "a broker has the id %d; give this worker another node.id", worker.ID))
	}
	identity := img.Cluster().Identity()
	identity.LastBrokerEpoch++
	worker.Epoch = identity.LastBrokerEpoch
	return Outcome{
		Records: []*metadatapb.Record{identity.Record(), worker.Record()},
		Cause:   nodeCause(metadatapb.CauseKind_CAUSE_KIND_WORKER_REGISTERED, worker.ID, "worker %d registered", worker.ID),
	}
}

// DropWorker unregisters a worker. If it is alive after all, its next heartbeat registers it again.
func DropWorker(worker image.Worker, reason string) Outcome {
	return Outcome{
		Records: []*metadatapb.Record{{Kind: &metadatapb.Record_UnregisterWorker{UnregisterWorker: &metadatapb.UnregisterWorker{Id: worker.ID}}}},
		Cause:   nodeCause(metadatapb.CauseKind_CAUSE_KIND_WORKER_DROPPED, worker.ID, "worker %d was dropped (%s)", worker.ID, reason),
	}
}
