package config

import (
	"fmt"
	"strconv"

	"github.com/balsa/balsa/image"
)

// MinISRWarning says so if the node's own min.insync.replicas is overruled by the cluster's, and is
// otherwise "".
func (n *Node) MinISRWarning(img *image.MetadataImage) string {
	const key = "min.insync.replicas"
	shared, _ := img.Configs().Get(image.ClusterResource(), key)
	if n.MinISR == 0 || shared.Value == strconv.Itoa(int(n.MinISR)) {
		return ""
	}
	return fmt.Sprintf("%s=%d has no effect: all nodes must agree on it, and the cluster's is %q; "+
		"change that as a cluster-wide broker setting", key, n.MinISR, shared.Value)
}

// Endpoints returns what the node advertises in its registration as a controller, or as a broker.
func (n *Node) Endpoints(controller bool) (endpoints []image.Endpoint) {
	for _, l := range n.Listeners {
		if l.Controller == controller {
			endpoints = append(endpoints, image.Endpoint{Listener: l.Name, Host: l.Host, Port: l.Port, SecurityProtocol: l.SecurityProtocol})
		}
	}
	return endpoints
}

// InterBrokerAddress returns the HOST:PORT at which other brokers dial this one.
func (n *Node) InterBrokerAddress() string {
	for _, endpoint := range n.Endpoints(false) {
		if endpoint.Listener == n.InterBrokerListener {
			return endpoint.Address()
		}
	}
	return ""
}
