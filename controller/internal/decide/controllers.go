package decide

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// AdmitController is [Decider.RegisterController] for the members of the quorum, and refuses any other.
func (d *Decider) AdmitController(img *image.MetadataImage, request *nodepb.RegisterControllerRequest, members []*nodepb.Member) Outcome {
	id := request.GetController().GetId()
	if len(members) == 0 {
		return refuse(Errorf(kerr.NotController, "controller %d has stopped taking part in the quorum", d.NodeID))
	}
	if !slices.ContainsFunc(members, func(m *nodepb.Member) bool {
		return m.NodeId == id && bytes.Equal(m.DirectoryId, request.GetDirectoryId())
	}) {
		return refuse(Errorf(kerr.UnknownControllerID, "controller %d with directory %s is not a member of the quorum",
			id, metadatapb.UUIDFrom(request.GetDirectoryId())))
	}
	return d.RegisterController(img, request)
}

// FormerMembers returns the registered controllers that the quorum does not list. No members at all
// means that they are not known.
func FormerMembers(img *image.MetadataImage, members []*nodepb.Member) (ids []int32) {
	for controller := range img.Cluster().Controllers() {
		if len(members) > 0 && !isMember(members, controller.ID) {
			ids = append(ids, controller.ID)
		}
	}
	return ids
}

func isMember(members []*nodepb.Member, id int32) bool {
	return slices.ContainsFunc(members, func(m *nodepb.Member) bool { return m.NodeId == id })
}

// ForgetRemoved unregisters the controller that a request has taken out of the quorum, if it has.
func (d *Decider) ForgetRemoved(img *image.MetadataImage, submitted *nodepb.SubmitRequest, members []*nodepb.Member) Outcome {
	change := submitted.GetChangeQuorum()
	id := change.GetRemove().GetNodeId()
	if !slices.Contains(FormerMembers(img, members), id) {
		return Outcome{}
	}
	if change.Add != nil {
		return unregisterControllers(requestCause(submitted, "replaced controller %d with controller %d", id, change.Add.NodeId), id)
	}
	return unregisterControllers(requestCause(submitted, "removed controller %d from the quorum", id), id)
}

// ForgetFormerMembers finishes the removals that an earlier controller committed, and did not live to
// write down.
func (d *Decider) ForgetFormerMembers(img *image.MetadataImage, members []*nodepb.Member) Outcome {
	ids := FormerMembers(img, members)
	if len(ids) == 0 {
		return Outcome{}
	}
	var names []string
	for _, id := range ids {
		names = append(names, strconv.Itoa(int(id)))
	}
	return unregisterControllers(nodeCause(metadatapb.CauseKind_CAUSE_KIND_CONTROLLER_ELECTED, d.NodeID,
		"controller %d took over, and found %s removed from the quorum", d.NodeID, named("controller", names)), ids...)
}

// UnregisterController forgets a controller that is no member of the quorum.
func (d *Decider) UnregisterController(img *image.MetadataImage, submitted *nodepb.SubmitRequest, members []*nodepb.Member) Outcome {
	id := submitted.GetUnregisterController().GetControllerId()
	if _, found := img.Cluster().Controller(id); !found {
		return refuse(Errorf(kerr.ControllerIDNotRegistered, "controller %d is not registered", id))
	}
	if !slices.Contains(FormerMembers(img, members), id) {
		return refuse(Errorf(kerr.InvalidRequest, "controller %d is a member of the quorum; remove it from that, which also unregisters it", id))
	}
	return unregisterControllers(requestCause(submitted, "unregistered controller %d", id), id)
}

func unregisterControllers(cause *metadatapb.Cause, ids ...int32) Outcome {
	out := Outcome{Cause: cause}
	for _, id := range ids {
		out.Records = append(out.Records, &metadatapb.Record{Kind: &metadatapb.Record_UnregisterController{
			UnregisterController: &metadatapb.UnregisterController{Id: id},
		}})
	}
	return out
}

// CheckQuorumChange refuses what would harm a running broker: a controller under its id, or the removal of
// the controller in its process, which is where it gets its metadata from.
func CheckQuorumChange(img *image.MetadataImage, change *nodepb.ChangeQuorumRequest, members []*nodepb.Member) *nodepb.Error {
	runs := func(node *nodepb.Member) bool {
		broker, found := img.Cluster().Broker(node.GetNodeId())
		return node != nil && found && !broker.Fenced
	}
	if add := change.Add; runs(add) && !isMember(members, add.NodeId) {
		return Errorf(kerr.InvalidRequest, "id %d belongs to a running broker; give the controller its own node.id, "+
			"or restart that broker with both roles", add.NodeId)
	}
	if old := change.Remove; runs(old) && isMember(members, old.NodeId) && (change.Add == nil || change.Add.NodeId != old.NodeId) {
		return Errorf(kerr.InvalidRequest, "controller %d is also a running broker; first stop it, "+
			"or restart it with process.roles=controller", old.NodeId)
	}
	return nil
}
