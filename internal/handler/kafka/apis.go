package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/broker/protocol"
)

// apis is everything that is served, and so everything that ApiVersions advertises, by key.
var apis = []api{
	metadataAPI,
	apiVersionsAPI,
	createTopicsAPI,
	deleteTopicsAPI,
	describeACLsAPI,
	describeConfigsAPI,
	alterConfigsAPI,
	createPartitionsAPI,
	electLeadersAPI,
	incrementalAlterConfigsAPI,
	describeQuorumAPI,
	updateFeaturesAPI,
	describeClusterAPI,
	unregisterBrokerAPI,
	listConfigResourcesAPI,
	describeTopicPartitionsAPI,
	addRaftVoterAPI,
	removeRaftVoterAPI,
	unregisterControllerAPI,
}

// api is one kind of request.
type api struct {
	key                    kmsg.Key
	minVersion, maxVersion int16
	// layout is the request's body on the wire.
	layout field
	answer answerFunc
}

// answerFunc fills in the response to a request. What the client should hear of goes into the
// response; an error closes the connection.
type answerFunc func(ctx context.Context, c *call, request kmsg.Request, response kmsg.Response) error

// typed adapts a function that takes the request and the response of one API.
func typed[Q kmsg.Request, R kmsg.Response](answer func(context.Context, *call, Q, R) error) answerFunc {
	return func(ctx context.Context, c *call, request kmsg.Request, response kmsg.Response) error {
		return answer(ctx, c, request.(Q), response.(R))
	}
}

func (a api) serves(version int16) bool { return a.minVersion <= version && version <= a.maxVersion }

func (s *server) findAPI(key kmsg.Key) (api, bool) {
	i := slices.IndexFunc(s.apis, func(a api) bool { return a.key == key })
	if i < 0 {
		return api{}, false
	}
	return s.apis[i], true
}

// call is one request in hand.
type call struct {
	*server
	caller protocol.Caller
	// onController is set if the request came in on a controller listener.
	onController bool
	// claim must be grown before anything is built whose size the request's own does not bound.
	claim claim
}
