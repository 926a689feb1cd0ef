package kafka

import (
	"slices"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/security/acl"
)

// brokerView is a broker as a client on one listener sees it.
type brokerView struct {
	id       int32
	endpoint image.Endpoint
	rack     *string
	fenced   bool
	active   bool
}

// brokers returns, by id, the brokers that the caller can be sent to, fenced ones included. A
// controller listener has no namesake on brokers, so its callers get the inter-broker endpoints.
func (c *call) brokers(img *image.MetadataImage) (views []brokerView) {
	for broker := range img.Cluster().Brokers() {
		listener := c.caller.Listener
		if c.onController {
			listener = broker.InterBrokerListener
		}
		endpoint, found := broker.Endpoint(listener)
		if !found {
			continue
		}
		view := brokerView{id: broker.ID, endpoint: endpoint, fenced: broker.Fenced, active: broker.Active()}
		if broker.Rack != "" {
			view.rack = new(broker.Rack)
		}
		views = append(views, view)
	}
	return views
}

// adminBroker picks the broker that clients are told is the controller, and send their admin requests
// to. Any can pass those on, so the best is the one that the client has reached already.
func (c *call) adminBroker(brokers []brokerView) int32 {
	for _, suits := range []func(brokerView) bool{
		func(b brokerView) bool { return b.active && b.id == c.node.ID },
		func(b brokerView) bool { return b.active },
		func(b brokerView) bool { return !b.fenced },
	} {
		if i := slices.IndexFunc(brokers, suits); i >= 0 {
			return brokers[i].id
		}
	}
	return -1
}

// clusterOperations is what the caller may do to the cluster, as a set of bits.
func (c *call) clusterOperations() int32 {
	if !c.access.May(acl.Describe, acl.Cluster) {
		return 0
	}
	return c.access.Operations(acl.Cluster)
}
