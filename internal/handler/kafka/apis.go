package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/security/acl"
)

// apis is everything that is served, and so everything that ApiVersions advertises, by key.
var apis = []api{
	produceAPI,
	fetchAPI,
	listOffsetsAPI,
	metadataAPI,
	offsetCommitAPI,
	offsetFetchAPI,
	findCoordinatorAPI,
	joinGroupAPI,
	heartbeatAPI,
	leaveGroupAPI,
	syncGroupAPI,
	describeGroupsAPI,
	listGroupsAPI,
	saslHandshakeAPI,
	apiVersionsAPI,
	createTopicsAPI,
	deleteTopicsAPI,
	deleteRecordsAPI,
	initProducerIDAPI,
	offsetForLeaderEpochAPI,
	addPartitionsToTxnAPI,
	addOffsetsToTxnAPI,
	endTxnAPI,
	writeTxnMarkersAPI,
	txnOffsetCommitAPI,
	describeACLsAPI,
	createACLsAPI,
	deleteACLsAPI,
	describeConfigsAPI,
	alterConfigsAPI,
	describeLogDirsAPI,
	saslAuthenticateAPI,
	createPartitionsAPI,
	createTokenAPI,
	renewTokenAPI,
	expireTokenAPI,
	describeTokensAPI,
	deleteGroupsAPI,
	electLeadersAPI,
	incrementalAlterConfigsAPI,
	alterReassignmentsAPI,
	listReassignmentsAPI,
	offsetDeleteAPI,
	describeQuotasAPI,
	alterQuotasAPI,
	describeCredentialsAPI,
	alterCredentialsAPI,
	describeQuorumAPI,
	updateFeaturesAPI,
	describeClusterAPI,
	describeProducersAPI,
	unregisterBrokerAPI,
	describeTransactionsAPI,
	listTransactionsAPI,
	consumerGroupHeartbeatAPI,
	consumerGroupDescribeAPI,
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
	// claimsAll advertises the versions from 0, as Kafka does for Produce: librdkafka compresses only then.
	claimsAll bool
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
	// access is the caller's as the request began.
	access acl.Access
	login  *login
	// replicas is set by the first locate.
	replicas records.Replicas
	// onController is set if the request came in on a controller listener.
	onController bool
	// claim must be grown before anything is built whose size the request's own does not bound.
	claim claim
	// itemsClaim is the part of it that is not the frame.
	itemsClaim int64

	began         time.Time
	correlationID uint32
	response      kmsg.Response
	// spans has the batches that the response encloses.
	spans []records.Span
	// An API may set finish, to complete the response after the connection has gone on to the next request, or
	// silent, to have none sent.
	finish func(context.Context)
	silent bool
	// last, if set, ends the connection after the response.
	last error

	// waited is the part of its time that was no work, and throttle how long its client must wait afterwards.
	waited, throttle time.Duration
}
