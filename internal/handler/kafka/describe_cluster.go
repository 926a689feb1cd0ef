package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/security/acl"
)

var describeClusterAPI = api{
	key: kmsg.DescribeCluster, minVersion: 0, maxVersion: 2, answer: typed(describeCluster),
	layout: structure(boolField, since(1, int8Field), since(2, boolField)),
}

// The endpoint types that a client can ask for.
const (
	brokerEndpoints     = 1
	controllerEndpoints = 2
)

func describeCluster(
	_ context.Context, c *call, request *kmsg.DescribeClusterRequest, response *kmsg.DescribeClusterResponse,
) error {
	img := c.service.Image()
	var refused *nodepb.Error
	switch {
	case c.onController && request.EndpointType == controllerEndpoints && !c.access.May(acl.Describe, acl.Cluster):
		refused = c.access.Refusal(acl.Describe, acl.Cluster)
	case request.EndpointType == brokerEndpoints:
		c.listBrokers(img, request.IncludeFencedBrokers, response)
	case request.EndpointType == controllerEndpoints && c.onController:
		c.listControllers(img, response)
	case request.EndpointType == controllerEndpoints:
		refused = refusal(kerr.MismatchedEndpointType, "controllers are described only on a controller listener, "+
			"and %s is a broker's", c.caller.Listener)
	default:
		refused = refusal(kerr.UnsupportedEndpointType, "endpoint type %d is unknown: want 1 for brokers or 2 for "+
			"controllers", request.EndpointType)
	}
	if refused != nil {
		response.ErrorCode, response.ErrorMessage = errorFields(refused)
		return nil
	}
	response.EndpointType = request.EndpointType
	response.ClusterID = img.Cluster().Identity().ID
	if request.IncludeClusterAuthorizedOperations {
		response.ClusterAuthorizedOperations = c.clusterOperations()
	}
	return nil
}

func (c *call) listBrokers(img *image.MetadataImage, includeFenced bool, response *kmsg.DescribeClusterResponse) {
	brokers := c.brokers(img)
	for _, b := range brokers {
		if includeFenced || !b.fenced {
			response.Brokers = append(response.Brokers, kmsg.DescribeClusterResponseBroker{
				NodeID: b.id, Host: b.endpoint.Host, Port: b.endpoint.Port, Rack: b.rack, IsFenced: b.fenced,
			})
		}
	}
	response.ControllerID = c.adminBroker(brokers)
}

func (c *call) listControllers(img *image.MetadataImage, response *kmsg.DescribeClusterResponse) {
	for controller := range img.Cluster().Controllers() {
		for _, endpoint := range controller.Endpoints {
			if endpoint.Listener != c.caller.Listener {
				continue
			}
			response.Brokers = append(response.Brokers,
				kmsg.DescribeClusterResponseBroker{NodeID: controller.ID, Host: endpoint.Host, Port: endpoint.Port})
			if controller.ID == img.Provenance().Controller.ID {
				response.ControllerID = controller.ID
			}
		}
	}
}
