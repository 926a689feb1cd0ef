package image

import (
	"cmp"
	"iter"
	"net"
	"strconv"
	"strings"

	"github.com/balsa/balsa/proto/metadatapb"
)

// ClusterImage holds the cluster's identity and the registrations of its nodes.
type ClusterImage struct {
	identity    tree[ClusterIdentity]
	recovery    tree[Recovery]
	brokers     tree[Broker]
	controllers tree[Controller]
}

// Identity returns what belongs to the cluster as a whole. It is zero until the founding.
func (c *ClusterImage) Identity() ClusterIdentity {
	identity, _ := find(c.identity, ClusterIdentity{})
	return identity
}

// Broker finds a registered broker.
func (c *ClusterImage) Broker(id int32) (Broker, bool) { return find(c.brokers, Broker{ID: id}) }

// Brokers yields the registered brokers by id, fenced ones included.
func (c *ClusterImage) Brokers() iter.Seq[Broker] { return each(c.brokers) }

// Controller finds a registered controller.
func (c *ClusterImage) Controller(id int32) (Controller, bool) {
	return find(c.controllers, Controller{ID: id})
}

// Controllers yields the registered controllers by id.
func (c *ClusterImage) Controllers() iter.Seq[Controller] { return each(c.controllers) }

// ClusterIdentity is what belongs to the cluster as a whole.
type ClusterIdentity struct {
	// ID is the cluster id that clients see. Different clusters may share one.
	ID string
	// LastBrokerEpoch is the highest broker epoch ever given out.
	LastBrokerEpoch int64
}

// Record implements [Entity].
func (c ClusterIdentity) Record() *metadatapb.Record {
	return &metadatapb.Record{Kind: &metadatapb.Record_Cluster{
		Cluster: &metadatapb.Cluster{ClusterId: c.ID, LastBrokerEpoch: c.LastBrokerEpoch},
	}}
}

func (c ClusterIdentity) hash() uint64 {
	return newDigest("cluster").text(c.ID).number(c.LastBrokerEpoch).sum()
}

func (ClusterIdentity) compare(ClusterIdentity) int        { return 0 }
func (c ClusterIdentity) putInto(m *MetadataImage, e edit) { put(&m.cluster.identity, e, c) }
func (c ClusterIdentity) removeFrom(m *MetadataImage, e edit) bool {
	return remove(&m.cluster.identity, e, c)
}

// Endpoint is an address at which a node can be reached.
type Endpoint struct {
	Listener         string
	Host             string
	Port             int32
	SecurityProtocol string
}

// Address returns the endpoint as HOST:PORT.
func (e Endpoint) Address() string { return net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port))) }

// Protocol is what one of a broker's protocol handlers tells the cluster about itself.
type Protocol struct {
	Name string
	Data string
}

// Broker is the registration of one start of a broker.
type Broker struct {
	ID int32
	// Epoch is higher for each new incarnation.
	Epoch       int64
	Incarnation metadatapb.UUID
	Endpoints   []Endpoint
	// InterBrokerListener names the endpoint that other nodes dial.
	InterBrokerListener string
	// Rack is "" if the broker has none.
	Rack        string
	Features    []FeatureRange
	Directories []metadatapb.UUID
	Protocols   []Protocol
	// Fenced brokers are hidden from clients.
	Fenced       bool
	ShuttingDown bool
	// Worker says that it runs instances of functions while it is active.
	Worker bool
}

// Active reports whether the broker may lead partitions and join their in-sync sets.
func (b Broker) Active() bool { return !b.Fenced && !b.ShuttingDown }

// Endpoint finds the broker's address on a listener, whose name is compared without case.
func (b Broker) Endpoint(listener string) (Endpoint, bool) {
	for _, endpoint := range b.Endpoints {
		if strings.EqualFold(endpoint.Listener, listener) {
			return endpoint, true
		}
	}
	return Endpoint{}, false
}

// Record implements [Entity].
func (b Broker) Record() *metadatapb.Record {
	record := &metadatapb.RegisterBroker{
		Id:                  b.ID,
		Epoch:               b.Epoch,
		Incarnation:         b.Incarnation.Bytes(),
		Endpoints:           endpointsProto(b.Endpoints),
		InterBrokerListener: b.InterBrokerListener,
		Rack:                b.Rack,
		Features:            featureRangesProto(b.Features),
		Fenced:              b.Fenced,
		ShuttingDown:        b.ShuttingDown,
		Worker:              b.Worker,
	}
	for _, directory := range b.Directories {
		record.Directories = append(record.Directories, directory.Bytes())
	}
	for _, protocol := range b.Protocols {
		record.Protocols = append(record.Protocols, &metadatapb.Protocol{Name: protocol.Name, Data: protocol.Data})
	}
	return &metadatapb.Record{Kind: &metadatapb.Record_RegisterBroker{RegisterBroker: record}}
}

func (b Broker) hash() uint64 {
	d := newDigest("broker").number(int64(b.ID)).number(b.Epoch).id(b.Incarnation).
		endpoints(b.Endpoints).text(b.InterBrokerListener).text(b.Rack).featureRanges(b.Features)
	d = d.number(int64(len(b.Directories)))
	for _, directory := range b.Directories {
		d = d.id(directory)
	}
	d = d.number(int64(len(b.Protocols)))
	for _, protocol := range b.Protocols {
		d = d.text(protocol.Name).text(protocol.Data)
	}
	if d = d.flag(b.Fenced).flag(b.ShuttingDown); b.Worker {
		d = d.flag(true)
	}
	return d.sum()
}

func (b Broker) compare(other Broker) int                 { return cmp.Compare(b.ID, other.ID) }
func (b Broker) putInto(m *MetadataImage, e edit)         { put(&m.cluster.brokers, e, b) }
func (b Broker) removeFrom(m *MetadataImage, e edit) bool { return remove(&m.cluster.brokers, e, b) }

// Controller is the registration of one start of a controller. Who votes is Raft's business, and
// is not in the image.
type Controller struct {
	ID          int32
	Incarnation metadatapb.UUID
	Endpoints   []Endpoint
	Features    []FeatureRange
}

// Record implements [Entity].
func (c Controller) Record() *metadatapb.Record {
	return &metadatapb.Record{Kind: &metadatapb.Record_RegisterController{
		RegisterController: &metadatapb.RegisterController{
			Id:          c.ID,
			Incarnation: c.Incarnation.Bytes(),
			Endpoints:   endpointsProto(c.Endpoints),
			Features:    featureRangesProto(c.Features),
		},
	}}
}

func (c Controller) hash() uint64 {
	return newDigest("controller").number(int64(c.ID)).id(c.Incarnation).
		endpoints(c.Endpoints).featureRanges(c.Features).sum()
}

func (c Controller) compare(other Controller) int     { return cmp.Compare(c.ID, other.ID) }
func (c Controller) putInto(m *MetadataImage, e edit) { put(&m.cluster.controllers, e, c) }
func (c Controller) removeFrom(m *MetadataImage, e edit) bool {
	return remove(&m.cluster.controllers, e, c)
}

func endpointsProto(endpoints []Endpoint) (out []*metadatapb.Endpoint) {
	for _, e := range endpoints {
		out = append(out, &metadatapb.Endpoint{
			Listener: e.Listener, Host: e.Host, Port: e.Port, SecurityProtocol: e.SecurityProtocol,
		})
	}
	return out
}

func featureRangesProto(ranges []FeatureRange) (out []*metadatapb.FeatureRange) {
	for _, r := range ranges {
		out = append(out, &metadatapb.FeatureRange{Name: r.Name, Min: r.Min, Max: r.Max})
	}
	return out
}

func (d digest) endpoints(endpoints []Endpoint) digest {
	d = d.number(int64(len(endpoints)))
	for _, e := range endpoints {
		d = d.text(e.Listener).text(e.Host).number(int64(e.Port)).text(e.SecurityProtocol)
	}
	return d
}

func (d digest) featureRanges(ranges []FeatureRange) digest {
	d = d.number(int64(len(ranges)))
	for _, r := range ranges {
		d = d.text(r.Name).number(int64(r.Min)).number(int64(r.Max))
	}
	return d
}
