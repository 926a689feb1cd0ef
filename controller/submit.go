package controller

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/controller/internal/decide"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/seam"
	"github.com/balsa/balsa/proto/metadatapb"
)

const (
	// takeoverWait is how long a request waits for a node that has won an election to become active.
	takeoverWait = time.Second
	// probeTimeout bounds the look at the address of a broker whose id another process asks for.
	probeTimeout = 2 * time.Second
)

// Submit decides a request, and returns once the outcome is committed. The response is never nil,
// and the request must not change until the call has returned a response other than a timeout.
//
// Three errors say nothing about the request itself. NOT_CONTROLLER and THROTTLING_QUOTA_EXCEEDED
// (the queue is full) promise that nothing was written. After REQUEST_TIMED_OUT the outcome is unknown.
func (c *controller) Submit(ctx context.Context, request *nodepb.SubmitRequest) *nodepb.SubmitResponse {
	response := c.submit(ctx, request)
	leader := c.config.Log.Leader()
	response.LeaderId, response.LeaderEpoch = leader.ID, leader.Epoch
	return response
}

func (c *controller) submit(ctx context.Context, request *nodepb.SubmitRequest) *nodepb.SubmitResponse {
	w := c.awaitActive(ctx)
	if w == nil {
		return refusal(kerr.NotController, "node %d is not the active controller", c.config.NodeID)
	}
	if epoch := request.GetControllerEpoch(); epoch != 0 && epoch != w.epoch {
		return refusal(kerr.NotController, "the request is for controller epoch %d, and this is epoch %d", epoch, w.epoch)
	}
	switch request.GetKind().(type) {
	case *nodepb.SubmitRequest_Heartbeat:
		return w.heartbeat(ctx, request)
	case *nodepb.SubmitRequest_WorkerHeartbeat:
		return w.workerHeartbeat(ctx, request.GetWorkerHeartbeat())
	case *nodepb.SubmitRequest_RegisterBroker:
		return w.registerBroker(ctx, request.GetRegisterBroker())
	case *nodepb.SubmitRequest_ChangeQuorum:
		return w.changeQuorum(ctx, request)
	case *nodepb.SubmitRequest_UnregisterController:
		return w.unregisterController(ctx, request)
	case *nodepb.SubmitRequest_CreateTopics, *nodepb.SubmitRequest_CreatePartitions, *nodepb.SubmitRequest_DeleteTopics:
		return w.mutate(ctx, request)
	}
	return w.enqueue(ctx, func(img *image.MetadataImage) decide.Outcome { return w.decide(img, request) })
}

// awaitActive returns nil if this node does not lead. One that has just been elected is waited for,
// because a refusal would only send the caller round the quorum and back.
func (c *controller) awaitActive(ctx context.Context) *writer {
	if w := c.active.Get(); w.leads() {
		return w
	}
	if c.config.Log.Leader().ID != c.config.NodeID {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, takeoverWait)
	defer cancel()
	w, err := c.active.Await(ctx, (*writer).leads)
	if err != nil {
		return nil
	}
	return w
}

// decide routes the requests that need nothing done before they queue.
func (w *writer) decide(img *image.MetadataImage, request *nodepb.SubmitRequest) decide.Outcome {
	switch kind := request.GetKind().(type) {
	case *nodepb.SubmitRequest_RegisterController:
		return w.decider.AdmitController(img, kind.RegisterController, w.config.Log.Members())
	case *nodepb.SubmitRequest_AlterPartitions:
		return w.decider.AlterPartitions(img, request.GetNodeId(), kind.AlterPartitions)
	case *nodepb.SubmitRequest_ReportLogs:
		return w.decider.ReportLogs(img, request.GetNodeId(), kind.ReportLogs)
	case *nodepb.SubmitRequest_AllocateProducerIds:
		return w.decider.AllocateProducerIDs(img, request.GetNodeId(), kind.AllocateProducerIds)
	case *nodepb.SubmitRequest_Rejoin:
		return w.decider.Rejoin(img, request.GetNodeId(), kind.Rejoin)
	case *nodepb.SubmitRequest_GiveUp:
		return w.decider.GiveUp(img, request)
	case *nodepb.SubmitRequest_CreateTopics:
		return w.decider.CreateTopics(img, request)
	case *nodepb.SubmitRequest_DeleteTopics:
		return w.decider.DeleteTopics(img, request)
	case *nodepb.SubmitRequest_CreatePartitions:
		return w.decider.CreatePartitions(img, request)
	case *nodepb.SubmitRequest_AlterConfigs:
		return w.decider.AlterConfigs(img, request)
	case *nodepb.SubmitRequest_ElectLeaders:
		return w.decider.ElectLeaders(img, request)
	case *nodepb.SubmitRequest_Reassign:
		return w.decider.Reassign(img, request)
	case *nodepb.SubmitRequest_UpdateFeatures:
		return w.decider.UpdateFeatures(img, request, w.config.Log.Voters())
	case *nodepb.SubmitRequest_UnregisterBroker:
		return w.decider.UnregisterBroker(img, request, w.config.Log.Voters())
	case *nodepb.SubmitRequest_CreateAcls:
		return w.decider.CreateACLs(img, request)
	case *nodepb.SubmitRequest_DeleteAcls:
		return w.decider.DeleteACLs(img, request)
	case *nodepb.SubmitRequest_AlterCredentials:
		return w.decider.AlterCredentials(img, request)
	case *nodepb.SubmitRequest_AlterQuotas:
		return w.decider.AlterQuotas(img, request)
	case *nodepb.SubmitRequest_ChangeFunction:
		return w.decider.ChangeFunction(img, request)
	case *nodepb.SubmitRequest_CreateToken:
		return w.decider.CreateToken(img, request, seam.Now())
	case *nodepb.SubmitRequest_SetTokenExpiry:
		return w.decider.SetTokenExpiry(img, request, seam.Now())
	}
	return decide.Outcome{Reply: refusal(kerr.UnsupportedVersion,
		"the request is of a kind that controller %d does not know; upgrade that node", w.config.NodeID)}
}

// heartbeat renews a session before anything can wait, and answers at once if nothing changes.
// A stale epoch does queue: the broker stops on that answer, so it must be current.
func (w *writer) heartbeat(ctx context.Context, request *nodepb.SubmitRequest) *nodepb.SubmitResponse {
	heartbeat := decide.Heartbeat{HeartbeatRequest: request.GetHeartbeat(), Broker: request.GetNodeId()}
	img := w.config.Image()
	if broker, found := img.Cluster().Broker(heartbeat.Broker); found && broker.Epoch == heartbeat.GetBrokerEpoch() {
		w.sessions.renew(broker, heartbeat.GetPublished())
		heartbeat.HandedOver = w.sessions.handedOver(img, broker)
		if response := heartbeat.Steady(broker); response != nil {
			response.Position = img.Provenance().Position.Proto()
			return response
		}
	}
	return w.enqueue(ctx, func(img *image.MetadataImage) decide.Outcome { return w.decider.Heartbeat(img, heartbeat) })
}

// registerBroker first finds out whether a registration in the way is only the remains of an
// earlier start. That takes a dial, which the write loop must not wait for.
func (w *writer) registerBroker(ctx context.Context, request *nodepb.RegisterBrokerRequest) *nodepb.SubmitResponse {
	var answering metadatapb.UUID
	old, found := w.config.Image().Cluster().Broker(request.GetBroker().GetId())
	if found && old.Incarnation != metadatapb.UUIDFrom(request.GetBroker().GetIncarnation()) {
		probe, cancel := context.WithTimeout(ctx, probeTimeout)
		answering = w.config.Watcher.Incarnation(probe, old)
		cancel()
	}
	alive := func(holder image.Broker) bool {
		switch {
		case holder.Incarnation != old.Incarnation:
			return true // it has registered since the dial, so the next try must look at it
		case !answering.IsZero():
			return answering == holder.Incarnation // even if it is fenced, as it is while it starts
		}
		return w.sessions.alive(holder)
	}
	response := w.enqueue(ctx, func(img *image.MetadataImage) decide.Outcome {
		return w.decider.RegisterBroker(img, request, alive)
	})
	if response.GetError().GetCode() == int32(kerr.DuplicateBrokerRegistration.Code) {
		response.Kind = &nodepb.SubmitResponse_RegisterBroker{
			RegisterBroker: &nodepb.RegisterBrokerResponse{HolderAnswers: found && answering == old.Incarnation},
		}
	}
	return response
}

func refusal(code *kerr.Error, format string, args ...any) *nodepb.SubmitResponse {
	return &nodepb.SubmitResponse{Error: decide.Errorf(code, format, args...)}
}
