package decide

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// RegisterBroker admits a start of a broker, fenced and at a new epoch. The same start may ask
// again, and keeps its epoch and flags. Alive says whether a registration may still have a process
// behind it.
func (d *Decider) RegisterBroker(
	img *image.MetadataImage, request *nodepb.RegisterBrokerRequest, alive func(image.Broker) bool,
) Outcome {
	if err := checkRegistration(img, request); err != nil {
		return refuse(err)
	}
	registration := proto.CloneOf(request.GetBroker())
	old, found := img.Cluster().Broker(registration.Id)
	restarted := old.Incarnation != metadatapb.UUIDFrom(registration.Incarnation)
	if found && restarted && alive(old) {
		endpoint, _ := old.Endpoint(old.InterBrokerListener)
		return refuse(Errorf(kerr.DuplicateBrokerRegistration,
			"another broker with id %d is running at %s; stop it, or give this one another node.id",
			old.ID, endpoint.Address()))
	}
	if out, needed := d.adoptMinISR(img, metadatapb.CauseKind_CAUSE_KIND_BROKER_REGISTERED,
		registration.Id, request.GetMinInsyncReplicas()); needed {
		return out
	}

	var out Outcome
	if restarted {
		registration.Epoch = img.Cluster().Identity().LastBrokerEpoch + 1
		registration.Fenced, registration.ShuttingDown = true, false
		if out = d.retire(img, request); out.Again {
			return out
		}
	} else {
		registration.Epoch, registration.Fenced, registration.ShuttingDown = old.Epoch, old.Fenced, old.ShuttingDown
		out.Cause = nodeCause(metadatapb.CauseKind_CAUSE_KIND_BROKER_REGISTERED, old.ID,
			"broker %d amended its registration", old.ID)
	}
	response := &nodepb.RegisterBrokerResponse{Epoch: registration.Epoch}
	if restarted {
		block, taken := nextProducerIDs(img)
		response.ProducerIds, out.Records = block, append(out.Records, taken)
	}
	record := &metadatapb.Record{Kind: &metadatapb.Record_RegisterBroker{RegisterBroker: registration}}
	if restarted || !proto.Equal(record, old.Record()) {
		out.Records = append(out.Records, record)
	}
	out.Reply = &nodepb.SubmitResponse{Kind: &nodepb.SubmitResponse_RegisterBroker{RegisterBroker: response}}
	return out
}

// retire clears the way for a new start of a broker. The last one is fenced and leaves every ISR,
// and after an unclean stop every ELR too.
//
// All of that must be in the log ahead of the new registration, because afterwards the image no
// longer shows that it is due. If it takes several steps, the request is decided again after each.
func (d *Decider) retire(img *image.MetadataImage, request *nodepb.RegisterBrokerRequest) Outcome {
	id := request.GetBroker().GetId()
	old, found := img.Cluster().Broker(id)
	kept := 0
	for _, dir := range request.GetBroker().GetDirectories() {
		if slices.Contains(old.Directories, metadatapb.UUIDFrom(dir)) {
			kept++
		}
	}
	logs, how := logsUnsynced, " after an unclean restart (its log directories changed)"
	switch recovery, recovered := img.Cluster().Recovery(); {
	case !found:
		logs, how = logsPartlyLost, ""
	case kept == 0:
		logs = logsLost
	case kept < len(old.Directories):
		logs = logsPartlyLost
	case kept < len(request.GetBroker().GetDirectories()):
	case recovered && old.Epoch == recovery.BrokerEpoch:
		how = " after the recovery of the cluster"
	case request.GetPreviousEpoch() != old.Epoch:
		how = " after an unclean restart"
	default:
		logs, how = logsIntact, " after a clean restart"
	}
	return d.evict(img, id, logs, nodeCause(metadatapb.CauseKind_CAUSE_KIND_BROKER_REGISTERED, id, "broker %d registered%s", id, how))
}

// logsFate is the worst that may have happened to a broker's logs.
type logsFate int

const (
	logsIntact logsFate = iota
	logsUnsynced
	logsPartlyLost
	logsLost
)

// evict takes one step towards a broker being fenced and in no ISR, and, unless its logs can still be
// trusted, in no ELR. Again is set if there is more to do.
func (d *Decider) evict(img *image.MetadataImage, id int32, logs logsFate, cause *metadatapb.Cause) Outcome {
	var c changes
	if old, found := img.Cluster().Broker(id); found && !old.Fenced {
		c.records = append(c.records, flagsRecord(old, fenced(old)))
		img = after(img, c.records...)
	}
	elector := d.elector(img)
	doubted := func(member int32) bool { return member == id && logs != logsIntact }
	recovery, _ := img.Cluster().Recovery()
	complete := c.sweep(allTopics(img), d.stepBytes(), func(p partition) (partition, Election) {
		next, how := elector.settle(p)
		if logs == logsUnsynced {
			next = next.vouchedFor(img, id, recovery.GivenUp)
		}
		if next = next.withoutEligible(doubted); logs >= logsPartlyLost {
			next = next.withoutRelianceOn(id, logs == logsLost)
		}
		return next, how
	})
	out := c.outcome(cause)
	out.sweeps = c.packed != nil
	// Whoever asked may give up between two steps, and then the fencing must still be finished.
	out.Again, out.Unfinished = !complete, !complete
	return out
}

// UnregisterBroker forgets a broker, which stays in the lists of replicas and in any ELR. A partition
// that has no other complete replica goes on waiting for it, since that it is gone is no consent to
// losing records. If it registers again, its restart counts as unclean.
//
// A process stops when it finds itself unregistered, so one that is among the voters must be down.
func (d *Decider) UnregisterBroker(img *image.MetadataImage, submitted *nodepb.SubmitRequest, voters []int32) Outcome {
	id := submitted.GetUnregisterBroker().GetBrokerId()
	broker, found := img.Cluster().Broker(id)
	if !found {
		return refuse(Errorf(kerr.BrokerIDNotRegistered, "broker %d is not registered", id))
	}
	if !broker.Fenced && slices.Contains(voters, id) {
		return refuse(Errorf(kerr.InvalidRequest,
			"broker %d is running, and is also a controller; first stop it, or restart it with process.roles=controller", id))
	}
	out := d.evict(img, id, logsIntact, requestCause(submitted, "unregistered broker %d", id))
	if !out.Again {
		out.Records = append(out.Records, &metadatapb.Record{Kind: &metadatapb.Record_UnregisterBroker{
			UnregisterBroker: &metadatapb.UnregisterBroker{Id: id, Epoch: broker.Epoch},
		}})
	}
	return out
}

func checkRegistration(img *image.MetadataImage, request *nodepb.RegisterBrokerRequest) *nodepb.Error {
	broker := request.GetBroker()
	// A broker that is not configured with a cluster id takes the quorum's.
	if id := img.Cluster().Identity().ID; request.GetClusterId() != "" && request.GetClusterId() != id {
		return Errorf(kerr.InconsistentClusterID, "broker %d belongs to cluster %s, but this is cluster %s",
			broker.GetId(), quoted(request.GetClusterId()), quoted(id))
	}
	if err := checkNode("broker", broker.GetId(), broker.GetIncarnation()); err != nil {
		return err
	}
	if _, taken := img.Functions().Worker(broker.GetId()); taken {
		return Errorf(kerr.InvalidRegistration, "a worker has the id %d; give this broker another node.id", broker.GetId())
	}
	if recovery, _ := img.Cluster().Recovery(); recovery.Closed() {
		return Errorf(kerr.InvalidRegistration, "the cluster has been recovered, and has yet to open")
	}
	var supported []image.FeatureRange
	for _, r := range broker.GetFeatures() {
		supported = append(supported, image.FeatureRange{Name: r.GetName(), Min: r.GetMin(), Max: r.GetMax()})
	}
	for feature := range img.Features().All() {
		if r := rangeOf(supported, feature.Name); !r.Contains(feature.Level) {
			return Errorf(kerr.UnsupportedVersion, "the cluster has %s at level %d, and broker %d supports %d to %d",
				feature.Name, feature.Level, broker.GetId(), r.Min, r.Max)
		}
	}
	return checkDirectories(img, broker)
}

func checkNode(role string, id int32, incarnation []byte) *nodepb.Error {
	if id < 0 || metadatapb.UUIDFrom(incarnation).IsZero() {
		return Errorf(kerr.InvalidRegistration, "%s %d needs an id that is not negative, and an incarnation id", role, id)
	}
	return nil
}

func checkDirectories(img *image.MetadataImage, broker *metadatapb.RegisterBroker) *nodepb.Error {
	if len(broker.GetDirectories()) == 0 {
		return Errorf(kerr.InvalidRegistration, "broker %d names no log directory", broker.GetId())
	}
	directories := map[metadatapb.UUID]bool{}
	for _, field := range broker.GetDirectories() {
		id := metadatapb.UUIDFrom(field)
		if id.Reserved() || directories[id] {
			return Errorf(kerr.InvalidRegistration,
				"broker %d has a log directory with id %s, which is reserved or repeated", broker.GetId(), id)
		}
		directories[id] = true
	}
	for other := range img.Cluster().Brokers() {
		for _, id := range other.Directories {
			if other.ID != broker.GetId() && directories[id] {
				return Errorf(kerr.InvalidRegistration,
					"log directory %s of broker %d belongs to broker %d; was it copied?", id, broker.GetId(), other.ID)
			}
		}
	}
	return nil
}

// RegisterController stores a controller's endpoints and features, unless the image has them already.
func (d *Decider) RegisterController(img *image.MetadataImage, request *nodepb.RegisterControllerRequest) Outcome {
	const kind = metadatapb.CauseKind_CAUSE_KIND_CONTROLLER_REGISTERED
	id := request.GetController().GetId()
	if err := checkNode("controller", id, request.GetController().GetIncarnation()); err != nil {
		return refuse(err)
	}
	if out, needed := d.adoptMinISR(img, kind, id, request.GetMinInsyncReplicas()); needed {
		return out
	}
	record := &metadatapb.Record{Kind: &metadatapb.Record_RegisterController{
		RegisterController: proto.CloneOf(request.GetController()),
	}}
	if old, found := img.Cluster().Controller(id); found && proto.Equal(record, old.Record()) {
		return Outcome{}
	}
	return Outcome{Records: []*metadatapb.Record{record}, Cause: nodeCause(kind, id, "controller %d registered", id)}
}
