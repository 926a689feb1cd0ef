package forward

import (
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/transport"
)

// BrokerPeer says where other nodes dial a broker.
func BrokerPeer(b image.Broker) transport.Peer {
	endpoint, _ := b.Endpoint(b.InterBrokerListener)
	return transport.Peer{ID: b.ID, Address: endpoint.Address()}
}
