// Package handler defines what the built-in protocol handlers, in the folders below, may ask of a
// node beyond the exported service.
package handler

import (
	"context"
	"log/slog"
	"time"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/quota"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/security/acl"
)

// Service is the [protocol.BrokerService] that a handler in the node's own process is started with.
// Errors from its own methods are of type *[nodepb.Error], and so carry Kafka's code.
//
// Whatever takes a caller, and whatever that returns, holds the caller to the ACLs. The rest is the handler's to guard.
type Service interface {
	protocol.BrokerService

	// Image returns the node's published image.
	Image() *image.MetadataImage
	// Access says what a caller may do now. A handler needs it for what it reads in the image, and to refuse in the order
	// and the form of its protocol.
	Access(caller protocol.Caller) acl.Access
	// Quota finds the quota of one of package quota's keys, and Spend counts a use against it and returns how long the
	// client must now wait.
	Quota(caller protocol.Caller, key string) quota.Account
	Spend(account quota.Account, amount float64) time.Duration
	// Tokens returns the delegation tokens that a caller may see, and TokenID that of an HMAC, or "".
	Tokens(caller protocol.Caller) ([]image.DelegationToken, error)
	TokenID(hmac []byte) string
	// LogLevel is the least that the node logs. Setting it lasts until the node stops.
	LogLevel() *slog.LevelVar
	// Submit gets a client's request to the active controller, for as long as ctx allows. Only the
	// request's Kind and MayThrottle count. When it succeeds, Image shows the outcome.
	Submit(ctx context.Context, caller protocol.Caller, request *nodepb.SubmitRequest) (*nodepb.SubmitResponse, error)
	// CreateOwnTopic is Submit for the creation of an internal topic, or of one that the node's settings name. That is the broker's own
	// act, and needs no right.
	CreateOwnTopic(ctx context.Context, caller protocol.Caller, name string) (*nodepb.SubmitResponse, error)
	// DescribeQuorum asks the active controller how far each node has got.
	DescribeQuorum(ctx context.Context, caller protocol.Caller) (*nodepb.DescribeQuorumResponse, error)
	// Replicas returns the broker's replicas, or false on a node that is only a controller. They are for one
	// goroutine at a time.
	Replicas(caller protocol.Caller) (records.Replicas, bool)
	// Groups and Transactions return the broker's coordinators, or false on a node that is only a controller.
	Groups(caller protocol.Caller) (coordination.Groups, bool)
	Transactions(caller protocol.Caller) (coordination.Transactions, bool)
	// NewProducerID returns an id that no producer has had. It waits only if the broker has run out of them.
	NewProducerID(ctx context.Context, caller protocol.Caller) (int64, error)
}

// RelayService is for a handler whose clients cannot be sent on to a leader or a coordinator, so that it must reach those for them.
// Only a broker has it, and what it adds checks no rights.
type RelayService interface {
	Service
	// Watch is Image, with a channel that is closed when there is a newer one.
	Watch() (*image.MetadataImage, <-chan struct{})
	Logs() records.Logs
	Sessions() coordination.Sessions
}

// Leaver is a handler whose connections have state to store, which they cannot once the broker has given up its partitions.
type Leaver interface {
	// Leave is called on a planned stop, before the partitions move.
	Leave(ctx context.Context) error
}
