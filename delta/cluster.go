package delta

import (
	"fmt"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// ClusterDelta lists the registrations that changed.
type ClusterDelta struct {
	Brokers     []Change[image.Broker]
	Controllers []Change[image.Controller]
}

// Cluster says what changed among the brokers and controllers.
func (d *MetadataDelta) Cluster() ClusterDelta {
	return ClusterDelta{
		Brokers: changes(d, d.brokers, func(img *image.MetadataImage, id int32) (image.Broker, bool) {
			return img.Cluster().Broker(id)
		}),
		Controllers: changes(d, d.controllers, func(img *image.MetadataImage, id int32) (image.Controller, bool) {
			return img.Cluster().Controller(id)
		}),
	}
}

func (d *MetadataDelta) setCluster(r *metadatapb.Cluster) error {
	// A counter below a registered epoch would repeat epochs, and would not survive a snapshot,
	// whose registrations raise it again.
	if last := d.builder.Peek().Cluster().Identity().LastBrokerEpoch; r.GetLastBrokerEpoch() < last {
		return fmt.Errorf("the last broker epoch is %d, and cannot go back to %d", last, r.GetLastBrokerEpoch())
	}
	d.builder.Put(image.ClusterIdentity{ID: r.GetClusterId(), LastBrokerEpoch: r.GetLastBrokerEpoch()})
	return nil
}

func (d *MetadataDelta) setRecovery(r *metadatapb.Recovery) {
	d.builder.Put(image.Recovery{
		ID:          metadatapb.UUIDFrom(r.GetId()),
		Offset:      r.GetOffset(),
		Source:      r.GetSource(),
		From:        raftlog.Position{Generation: r.GetFromGeneration(), Offset: r.GetFromOffset()},
		Latest:      raftlog.Position{Generation: r.GetLatestGeneration(), Offset: r.GetLatestOffset()},
		LatestID:    metadatapb.UUIDFrom(r.GetLatestId()),
		LeaderEpoch: r.GetLeaderEpoch(),
		BrokerEpoch: r.GetBrokerEpoch(),
		ProducerID:  r.GetProducerId(),
		Awaited:     image.BrokerListOf(r.GetAwaited()...),
		Rejoined:    image.BrokerListOf(r.GetRejoined()...),
		GivenUp:     image.BrokerListOf(r.GetGivenUp()...),
		Later:       image.BrokerListOf(r.GetLater()...),
		AllowOlder:  r.GetAllowOlder(),
	})
}

func (d *MetadataDelta) registerBroker(r *metadatapb.RegisterBroker) {
	broker := image.Broker{
		ID:                  r.GetId(),
		Epoch:               r.GetEpoch(),
		Incarnation:         metadatapb.UUIDFrom(r.GetIncarnation()),
		Endpoints:           endpoints(r.GetEndpoints()),
		InterBrokerListener: r.GetInterBrokerListener(),
		Rack:                r.GetRack(),
		Features:            featureRanges(r.GetFeatures()),
		Fenced:              r.GetFenced(),
		ShuttingDown:        r.GetShuttingDown(),
		Worker:              r.GetWorker(),
	}
	for _, directory := range r.GetDirectories() {
		broker.Directories = append(broker.Directories, metadatapb.UUIDFrom(directory))
	}
	for _, protocol := range r.GetProtocols() {
		broker.Protocols = append(broker.Protocols, image.Protocol{Name: protocol.GetName(), Data: protocol.GetData()})
	}
	d.brokers.add(broker.ID)
	d.builder.Put(broker)

	if identity := d.builder.Peek().Cluster().Identity(); identity.LastBrokerEpoch < broker.Epoch {
		identity.LastBrokerEpoch = broker.Epoch
		d.builder.Put(identity)
	}
}

func (d *MetadataDelta) changeBroker(r *metadatapb.ChangeBroker) error {
	broker, err := d.touchBroker(r.GetId(), r.GetEpoch())
	if err != nil {
		return err
	}
	if r.Fenced != nil {
		broker.Fenced = r.GetFenced()
	}
	if r.ShuttingDown != nil {
		broker.ShuttingDown = r.GetShuttingDown()
	}
	d.builder.Put(broker)
	return nil
}

func (d *MetadataDelta) unregisterBroker(r *metadatapb.UnregisterBroker) error {
	broker, err := d.touchBroker(r.GetId(), r.GetEpoch())
	if err != nil {
		return err
	}
	d.builder.Remove(broker)
	return nil
}

// touchBroker returns the registration that a record is about to change.
func (d *MetadataDelta) touchBroker(id int32, epoch int64) (image.Broker, error) {
	broker, found := d.builder.Peek().Cluster().Broker(id)
	if !found || broker.Epoch != epoch {
		return image.Broker{}, fmt.Errorf("broker %d is not registered at epoch %d", id, epoch)
	}
	d.brokers.add(id)
	return broker, nil
}

func (d *MetadataDelta) registerController(r *metadatapb.RegisterController) {
	d.controllers.add(r.GetId())
	d.builder.Put(image.Controller{
		ID:          r.GetId(),
		Incarnation: metadatapb.UUIDFrom(r.GetIncarnation()),
		Endpoints:   endpoints(r.GetEndpoints()),
		Features:    featureRanges(r.GetFeatures()),
	})
}

func (d *MetadataDelta) unregisterController(r *metadatapb.UnregisterController) error {
	if !d.builder.Remove(image.Controller{ID: r.GetId()}) {
		return fmt.Errorf("controller %d is not registered", r.GetId())
	}
	d.controllers.add(r.GetId())
	return nil
}

func endpoints(stored []*metadatapb.Endpoint) (out []image.Endpoint) {
	for _, e := range stored {
		out = append(out, image.Endpoint{
			Listener: e.GetListener(), Host: e.GetHost(), Port: e.GetPort(), SecurityProtocol: e.GetSecurityProtocol(),
		})
	}
	return out
}

func featureRanges(stored []*metadatapb.FeatureRange) (out []image.FeatureRange) {
	for _, r := range stored {
		out = append(out, image.FeatureRange{Name: r.GetName(), Min: r.GetMin(), Max: r.GetMax()})
	}
	return out
}
